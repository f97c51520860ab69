"""The GPUs that KFD lists in sysfs. HSA calls each an agent."""

from dataclasses import dataclass
from pathlib import Path

_SRAMECC = 1 << 26  # among the capabilities


@dataclass(frozen=True)
class Agent:
    gpu_id: int
    target: str
    has_sramecc: bool
    render_minor: int
    wave_size: int
    resident_waves: int
    lds_size: int
    vram_size: int
    save_area_size: int  # for a queue's waves, when the card is taken from it
    control_stack_size: int


def find_agents(root: Path) -> list[Agent]:
    nodes = sorted(
        (root / "sys/devices/virtual/kfd/kfd/topology/nodes").iterdir(),
        key=lambda path: int(path.name),
    )
    return [
        _agent(node, gpu_id) for node in nodes if (gpu_id := int((node / "gpu_id").read_text()))
    ]


def _properties(directory: Path) -> dict[str, int]:
    lines = (directory / "properties").read_text().splitlines()
    return {name: int(value) for name, value in map(str.split, lines)}


def _agent(node: Path, gpu_id: int) -> Agent:
    properties = _properties(node)
    version = properties["gfx_target_version"]
    return Agent(
        gpu_id,
        target=f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}",
        has_sramecc=bool(properties["capability"] & _SRAMECC),
        render_minor=properties["drm_render_minor"],
        wave_size=properties["wave_front_size"],
        resident_waves=properties["simd_count"] * properties["max_waves_per_simd"],
        lds_size=properties["lds_size_in_kb"] << 10,
        vram_size=_properties(node / "mem_banks/0")["size_in_bytes"],
        save_area_size=properties.get("cwsr_size", 0),
        control_stack_size=properties.get("ctl_stack_size", 0),
    )
