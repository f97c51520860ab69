"""The GPUs that KFD offers, and those that the environment leaves to a program."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pumice.doctor.causes import Certainty
from pumice.doctor.host import Host, Note
from pumice.isa.targets import DEFAULT_TARGET, TARGETS, Feature, Target
from pumice.runtime.thunk.topology import read_nodes, target_name

_NO_ATOMICS = 0b1100
_OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
_FILTERS = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
_OTHER_VARIABLES = re.compile(
    r"(HSA|HIP|ROCM|ROCR|ROCBLAS|OCL_ICD|AMD_(LOG|SERIALIZE|COMGR)|GPU_(DEVICE|MAX|FORCE))_\w+"
    r"|LD_(PRELOAD|LIBRARY_PATH)"
)
# Strix Halo is an APU too, but one that people mean to compute on.
_SMALL_GPUS = re.compile(r"gfx(90[29c]|103[3567]|1103|115[023])")


def _target(name: str) -> Target:
    """Also for a chip that Pumice cannot be."""
    return TARGETS.get(name) or replace(TARGETS[DEFAULT_TARGET], name=name, features=Feature.NONE)


def same_family(first: str, second: str) -> bool:
    shared = set(_target(first).generic_names) & set(_target(second).generic_names)
    return first == second or bool(shared)


@dataclass(frozen=True)
class Gpu:
    node: int
    chip: str  # its true target, or nothing if the kernel is too old to say
    override: str  # the target that the environment has it claim
    properties: dict[str, int]
    has_sramecc: bool
    has_atomics: bool
    wants_xnack: bool

    def __str__(self) -> str:
        return f"{self.chip or 'the GPU'} (node {self.node})"

    @property
    def name(self) -> str:
        """The target that the runtime takes it for."""
        return self.override or self.chip

    @property
    def render_node(self) -> str:
        return f"/dev/dri/renderD{self.properties.get('drm_render_minor', 0)}"

    @property
    def is_integrated(self) -> bool:
        return bool(_SMALL_GPUS.fullmatch(self.chip))

    @property
    def has_xnack(self) -> bool:
        """KFD turns it on for no later generation."""
        return self.chip.startswith("gfx9")

    @property
    def target(self) -> Target:
        usual = _target(self.name)
        return replace(
            usual,
            xnack=self.wants_xnack and self.has_xnack and Feature.XNACK in usual.features,
            sramecc=self.has_sramecc and Feature.SRAMECC in usual.features,
        )

    def runs(self, target_id: str) -> bool:
        """Whether an APU retries faults depends on the kernel's version, so either code may do."""
        either = self.target.is_apu and replace(self.target, xnack=True).runs(target_id)
        return either or self.target.runs(target_id)


def has_hidden_nodes(host: Host) -> bool:
    """A cgroup that keeps a GPU from a container or a batch job also makes its node unreadable."""
    return not all(node.properties for node in read_nodes(host.root))


def _parse_override(value: str) -> str:
    match = re.fullmatch(r"\s*(\d{1,2})\.(\d{1,3})\.(\d{1,3})", value, re.ASCII)
    return target_name(*map(int, match.groups())) if match else ""


def read_gpus(host: Host) -> list[Gpu]:
    gpus, environment = [], host.environment
    for node in (each for each in read_nodes(host.root) if each.is_gpu):
        device_id = node.properties.get("device_id")
        by_id = (name for name, each in TARGETS.items() if each.device_id == device_id)
        override = environment.get(f"{_OVERRIDE}_{node.number}", environment.get(_OVERRIDE, ""))
        gpu = Gpu(
            node.number,
            node.target or next(by_id, ""),
            _parse_override(override),
            node.properties,
            node.has_sramecc,
            has_atomics=not node.read("io_links/0").get("flags", 0) & _NO_ATOMICS,
            wants_xnack=environment.get("HSA_XNACK") == "1",
        )
        gpus.append(gpu)
    return gpus


def check_topology(gpus: list[Gpu]) -> Iterator[Note]:
    if not gpus:
        yield Note("KFD lists no GPU")
    for gpu in gpus:
        device_id = gpu.properties.get("device_id", 0)
        kind = "integrated" if gpu.is_integrated else f"device {device_id:04x}"
        yield Note(f"{gpu}, {kind}, at {gpu.render_node}")
        if not gpu.has_atomics and not gpu.target.is_apu:
            text = f"{gpu} has no PCIe atomics, which RCCL, printf and assert in kernels need"
            yield Note(text, "no-pcie-atomics", Certainty.POSSIBLE)


def _select(gpus: list[Gpu], value: str) -> list[Gpu]:
    """Both runtimes stop at the first entry that names no GPU."""
    chosen: list[Gpu] = []
    for entry in (each.strip().lower() for each in value.split(",")):
        named = [
            gpu
            for index, gpu in enumerate(gpus)
            if entry == str(index)
            or (entry[4:] and f"gpu-{gpu.properties.get('unique_id', 0):016x}".startswith(entry))
        ]
        if not named:
            break
        chosen += [gpu for gpu in named[:1] if gpu not in chosen]
    return chosen


def _filters(host: Host) -> list[str]:
    """ROCr's, even if it is empty, and then the first of HIP's that is not."""
    rocr, *hip = _FILTERS
    return [rocr] * (rocr in host.environment) + [*filter(host.environment.get, hip)][:1]


def visible(host: Host, gpus: list[Gpu]) -> list[Gpu]:
    for variable in _filters(host):
        gpus = _select(gpus, host.environment[variable])
    return gpus


def overrides(host: Host) -> list[str]:
    """The variables that are about this machine's GPUs, and would mislead on another."""
    names = (*_FILTERS, "GPU_DEVICE_ORDINAL", _OVERRIDE)
    return [name for name in host.environment if name.startswith(names)]


def check_environment(host: Host, gpus: list[Gpu]) -> Iterator[Note]:
    environment = host.environment
    names = sorted(
        each for each in environment if _OTHER_VARIABLES.fullmatch(each) or each in _FILTERS
    )
    yield from (Note(f"{name}={environment[name]}") for name in names)
    if not names:
        yield Note("no variable of ROCm's is set")
    yield from _check_filters(host, gpus)
    chosen = visible(host, gpus)
    for name in names:
        if name.startswith(_OVERRIDE) and not _parse_override(environment[name]):
            text = f"{name}={environment[name]} is not of the form 10.3.0, so ROCr does not start"
            yield Note(text, "wrong-gfx-override")
    for gpu in chosen:
        if gpu.override and gpu.chip and not same_family(gpu.chip, gpu.override):
            text = f"{_OVERRIDE} makes {gpu} claim to be {gpu.override}, of another family"
            is_default = gpu is chosen[0] or not gpu.is_integrated
            certainty = Certainty.CERTAIN if is_default else Certainty.POSSIBLE
            yield Note(text, "wrong-gfx-override", certainty)
        if gpu.wants_xnack and gpu.chip and not gpu.has_xnack:
            yield Note(f"HSA_XNACK=1, but {gpu} has no XNACK", "xnack-mismatch", Certainty.POSSIBLE)
    cards = [index for index, gpu in enumerate(chosen) if not gpu.is_integrated]
    if cards and cards[0]:
        text = f"device 0 is the integrated {chosen[0]}; {chosen[cards[0]]} is device {cards[0]}"
        yield Note(text, "igpu-selected", Certainty.LIKELY)


def _check_filters(host: Host, gpus: list[Gpu]) -> Iterator[Note]:
    after = ""
    for variable in _filters(host):
        if not gpus:
            return
        value = host.environment[variable]
        chosen = _select(gpus, value)
        of = f"the {len(gpus)} GPU{'s' * (len(gpus) > 1)}{after}, numbered from 0"
        if not chosen:
            yield Note(f"{variable}={value} names none of {of}", "visible-devices")
        elif len(chosen) < len(set(filter(None, value.split(",")))):
            text = f"{variable}={value} names only {len(chosen)} of {of}"
            yield Note(text, "visible-devices", Certainty.LIKELY if after else Certainty.POSSIBLE)
        gpus, after = chosen, f" that {variable}={value} leaves"
