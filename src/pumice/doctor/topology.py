"""The GPUs that KFD offers, and those that the environment leaves to a program."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePath

from pumice.doctor.causes import Certainty
from pumice.doctor.host import Host, Note
from pumice.isa.targets import DEFAULT_TARGET, TARGETS, Feature, Target

_NODES = ("/sys/devices/virtual/kfd/kfd/topology/nodes", "/sys/class/kfd/kfd/topology/nodes")
_SRAMECC, _NO_ATOMICS = 1 << 26, 0b1100
_OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
_FILTERS = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
_OTHER_VARIABLES = re.compile(
    r"(HSA|HIP|ROCM|ROCR|ROCBLAS|OCL_ICD|AMD_(LOG|SERIALIZE|COMGR)|GPU_(DEVICE|MAX|FORCE))_\w+"
    r"|LD_(PRELOAD|LIBRARY_PATH)"
)
# Strix Halo is an APU too, but one that people mean to compute on.
_SMALL_GPUS = re.compile(r"gfx(90[29c]|103[3567]|1103|115[023])")


def _name(major: int, minor: int, stepping: int) -> str:
    return f"gfx{major}{minor:x}{stepping:x}"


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
            sramecc=bool(self.properties.get("capability", 0) & _SRAMECC)
            and Feature.SRAMECC in usual.features,
        )

    def runs(self, target_id: str) -> bool:
        """Whether an APU retries faults depends on the kernel's version, so either code may do."""
        either = self.target.is_apu and replace(self.target, xnack=True).runs(target_id)
        return either or self.target.runs(target_id)


def _properties(host: Host, directory: str) -> dict[str, int]:
    lines = re.findall(r"^(\w+) (\d{1,20})$", host.read(f"{directory}/properties"), re.MULTILINE)
    return {name: int(value) for name, value in lines}


def _nodes(host: Host) -> dict[int, str]:
    paths = next(filter(None, (host.glob(each, "*") for each in _NODES)), [])
    return {int(name): path for path in paths if (name := PurePath(path).name).isdecimal()}


def has_hidden_nodes(host: Host) -> bool:
    """A cgroup that keeps a GPU from a container or a batch job also makes its node unreadable."""
    return not all(_properties(host, path) for path in _nodes(host).values())


def _parse_override(value: str) -> str:
    match = re.fullmatch(r"\s*(\d{1,2})\.(\d{1,3})\.(\d{1,3})", value, re.ASCII)
    return _name(*map(int, match.groups())) if match else ""


def read_gpus(host: Host) -> list[Gpu]:
    gpus, environment = [], host.environment
    for node, path in sorted(_nodes(host).items()):
        if not (properties := _properties(host, path)).get("simd_count"):
            continue
        version = properties.get("gfx_target_version", 0)
        by_id = (
            name for name, each in TARGETS.items() if each.device_id == properties.get("device_id")
        )
        chip = (
            _name(version // 10000, version // 100 % 100, version % 100)
            if version
            else next(by_id, "")
        )
        override = environment.get(f"{_OVERRIDE}_{node}", environment.get(_OVERRIDE, ""))
        flags = _properties(host, f"{path}/io_links/0").get("flags", 0)
        wants_xnack = environment.get("HSA_XNACK") == "1"
        gpus.append(
            Gpu(
                node,
                chip,
                _parse_override(override),
                properties,
                not flags & _NO_ATOMICS,
                wants_xnack,
            )
        )
    return gpus


def check_topology(gpus: list[Gpu]) -> Iterator[Note]:
    if not gpus:
        yield Note("KFD lists no GPU")
    for gpu in gpus:
        kind = (
            "integrated"
            if gpu.is_integrated
            else f"device {gpu.properties.get('device_id', 0):04x}"
        )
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
            yield Note(
                text, "wrong-gfx-override", Certainty.CERTAIN if is_default else Certainty.POSSIBLE
            )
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
