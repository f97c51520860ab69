"""AMD's GPUs on the PCI bus: their BARs, the atomics along their paths, and the IOMMU."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath

from pumice.doctor.causes import Certainty
from pumice.doctor.host import Host, Note
from pumice.doctor.topology import Gpu, has_hidden_nodes

_DEVICES = "/sys/bus/pci/devices"
AMD, NVIDIA = 0x1002, 0x10DE
_DISPLAY, _ACCELERATOR = 0x03, 0x12
_ADDRESS = re.compile(r"([0-9a-f]{4,5}):([0-9a-f]{2}):[0-9a-f]{2}\.\d")
# GCN 1 and the smaller chips of GCN 2 and 3, by device id. The radeon driver has all older ones.
_BEFORE_KFD = (
    *(range(0x6600, 0x6670), range(0x6780, 0x67A0), range(0x6800, 0x6840)),
    *(range(0x6900, 0x6910), range(0x9830, 0x98E5)),
)
_CAPABILITY_LIST, _EXPRESS = 0x34, 0x10
_CAPABILITIES_2, _CONTROL_2 = 0x24, 0x28
_ROOT_PORT, _UPSTREAM_PORT, _DOWNSTREAM_PORT = 4, 5, 6
_ROUTES_ATOMICS, _COMPLETES_ATOMICS, _BLOCKS_ATOMICS = 0x40, 0x180, 0x80


@dataclass(frozen=True)
class Card:
    path: str
    device_id: int
    driver: str

    def __str__(self) -> str:
        return f"{PurePath(self.path).name} [1002:{self.device_id:04x}]"

    @property
    def is_too_old(self) -> bool:
        return self.driver == "radeon" or any(self.device_id in each for each in _BEFORE_KFD)

    def holds(self, gpu: Gpu) -> bool:
        address = _ADDRESS.fullmatch(PurePath(self.path).name)
        place = gpu.properties.get("domain", 0), gpu.properties.get("location_id", 0) >> 8
        return address is not None and place == (int(address[1], 16), int(address[2], 16))


def read_cards(host: Host, vendor: int = AMD) -> list[Card]:
    cards = []
    for path in host.glob(_DEVICES, "*"):
        kind, link = (host.number(f"{path}/class") or 0) >> 16, f"{path}/driver"
        if host.number(f"{path}/vendor") == vendor and kind in (_DISPLAY, _ACCELERATOR):
            driver = PurePath(host.resolve(link)).name if host.file(link).is_symlink() else ""
            cards.append(Card(path, host.number(f"{path}/device") or 0, driver))
    return cards


def check_cards(host: Host, cards: list[Card], gpus: list[Gpu]) -> Iterator[Note]:
    if host.is_wsl and host.exists("/dev/dxg"):
        yield Note("this is WSL, where Windows drives the GPU through /dev/dxg")
    elif not cards and not gpus:
        if host.is_wsl:
            yield Note("this is WSL, and Windows offers no GPU: there is no /dev/dxg", "no-amd-gpu")
        elif host.exists("/dev/kfd") or (host.container and not host.glob(_DEVICES, "*")):
            text = "no AMD GPU can be seen on the PCI bus from here"
            yield Note(text, "no-amd-gpu", Certainty.LIKELY)
        else:
            yield Note("no display or accelerator device has AMD's vendor id, 1002", "no-amd-gpu")
    elif not cards:
        yield Note("no AMD GPU can be seen on the PCI bus from here, though KFD has one")
    for card in cards:
        yield Note(f"{card}, " + (f"driven by {card.driver}" if card.driver else "with no driver"))
        gpu = next(filter(card.holds, gpus), None)
        if card.is_too_old:
            has_newer = gpus or not all(each.is_too_old for each in cards)
            cause = "" if has_newer else "gpu-unsupported-by-kfd"
            yield Note(f"{card} is older than any GPU that KFD supports", cause)
            continue
        if not (gpu and gpu.target.is_apu):
            yield from _check_bar(host, card)
        alike = [each for each in gpus if each.properties.get("device_id") == card.device_id]
        is_counted = len(alike) >= sum(each.device_id == card.device_id for each in cards)
        if card.driver == "amdgpu" and not gpu and not is_counted and not has_hidden_nodes(host):
            yield from _explain_absence(host, card, bool(gpus))
    yield from _check_iommu(host, cards, gpus)


def _check_bar(host: Host, card: Card) -> Iterator[Note]:
    match = re.match(r"(0x[0-9a-f]+) (0x[0-9a-f]+)", host.read(f"{card.path}/resource"))
    if not match:
        return
    start, end = int(match[1], 16), int(match[2], 16)
    size, vram = end - start + 1, host.number(f"{card.path}/mem_info_vram_total") or 0
    if not start and not card.driver:
        yield Note(f"{card} was given no address for its BAR 0", "small-bar")
    elif start and size < vram and vram != host.number(f"{card.path}/mem_info_vis_vram_total"):
        text = f"{card} has a BAR of {size >> 20} MiB for {vram >> 20} MiB of VRAM"
        yield Note(text, "small-bar", Certainty.POSSIBLE)  # most programs do without


def _express(config: bytes) -> bytes:
    """A device's PCI Express capability. Only root is shown that much of its configuration."""
    link = _CAPABILITY_LIST
    for _ in range(48):
        offset = int.from_bytes(config[link : link + 1]) & ~3
        if not offset or config[offset : offset + 1] == bytes([_EXPRESS]):
            return config[offset:] if offset else b""
        link = offset + 1
    return b""


def _atomics_obstacle(host: Host, card: Card) -> str | None:
    """By the rules of Linux's pci_enable_atomic_ops_to_root. None if that cannot be told."""
    parents = PurePath(host.resolve(card.path)).parents
    bridges = [each for each in parents if _ADDRESS.fullmatch(each.name)]
    for bridge in bridges:
        express = _express(host.read_bytes(f"{bridge}/config"))
        if len(express) <= _CONTROL_2:
            return None
        kind = express[2] >> 4
        able = int.from_bytes(express[_CAPABILITIES_2 : _CAPABILITIES_2 + 4], "little")
        if kind == _ROOT_PORT and able & _COMPLETES_ATOMICS != _COMPLETES_ATOMICS:
            return f"its root port {bridge.name} does not complete atomics"
        if kind in (_UPSTREAM_PORT, _DOWNSTREAM_PORT) and not able & _ROUTES_ATOMICS:
            return f"the switch port {bridge.name} does not route atomics"
        if kind == _UPSTREAM_PORT and express[_CONTROL_2] & _BLOCKS_ATOMICS:
            return f"the switch port {bridge.name} blocks atomics"
    return "" if bridges else None


def _explain_absence(host: Host, card: Card, has_others: bool) -> Iterator[Note]:
    text = f"amdgpu drives {card}, but KFD does not list it"
    obstacle = _atomics_obstacle(host, card)
    usual = Certainty.POSSIBLE if has_others else Certainty.LIKELY
    if obstacle:
        yield Note(f"{text}: {obstacle}", "no-pcie-atomics")
        return
    if obstacle is None:
        yield Note(f"{text}; only root can see if its path has atomics", "no-pcie-atomics", usual)
    yield Note(text, "gpu-unsupported-by-kfd", usual)


def _check_iommu(host: Host, cards: list[Card], gpus: list[Gpu]) -> Iterator[Note]:
    """Translation gets in the way of transfers between GPUs."""
    if not cards or not host.glob("/sys/class/iommu", "*"):
        return
    domains = {host.read(f"{card.path}/iommu_group/type") for card in cards} - {""}
    if domains == {"identity"} or (not domains and "iommu=pt" in host.kernel_options):
        yield Note("the IOMMU passes the GPU's accesses through")
    elif (count := sum(not gpu.is_integrated for gpu in gpus)) > 1:
        text = f"the IOMMU translates addresses between {count} GPUs, as iommu=pt is not in force"
        yield Note(text, "iommu", Certainty.POSSIBLE)
    else:
        yield Note("the IOMMU translates the GPU's addresses")
