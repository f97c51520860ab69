"""A machine, looked at layer by layer from the bus up."""

from collections.abc import Iterable

from pumice.doctor import clients, devices, kernel, libraries, pci, topology
from pumice.doctor.causes import Finding, rank
from pumice.doctor.host import Host, Note
from pumice.doctor.loader import Loader

Layers = dict[str, list[Note]]


class Machine:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.loader = Loader(host)
        self._cards = pci.read_cards(host)
        self._gpus = topology.read_gpus(host)
        # The thunk passes over a GPU whose render node it cannot open.
        usable = [gpu for gpu in self._gpus if devices.may_open(host, gpu.render_node)]
        self.offered = usable or self._gpus
        self.visible = topology.visible(host, self.offered)
        self.has_gpu = bool(self._cards or self._gpus) or host.exists("/dev/dxg")

    def system(self) -> Layers:
        """What is the same for every program."""
        host, cards, gpus = self.host, self._cards, self._gpus
        return layers(
            pci=pci.check_cards(host, cards, gpus),
            kernel=kernel.check_module(host, cards, gpus),
            container=devices.check_container(host),
            devices=devices.check_devices(host, gpus, bool(cards)),
            topology=topology.check_topology(gpus),
            environment=topology.check_environment(host, self.offered),
        )

    def examine(self) -> Layers:
        host, loader = self.host, self.loader
        return self.system() | layers(
            libraries=libraries.check_installation(host, loader, self.visible, self.has_gpu),
            opencl=clients.check_opencl(host, loader),
            compiler=clients.check_compiler(host),
            python=clients.check_pytorch(host, loader, host.which("python3"), self.has_gpu),
        )


def layers(**checks: Iterable[Note]) -> Layers:
    notes = {name: list(dict.fromkeys(check)) for name, check in checks.items()}
    return {name: each for name, each in notes.items() if each}


def findings(seen: Layers) -> list[Finding]:
    """Of equals, the lower layer's comes first; but a failed build is why a module is missing."""
    found = (note.finding() for notes in seen.values() for note in notes if note.cause)
    return rank(sorted(found, key=lambda each: each.cause.id != "dkms-build-failed"))
