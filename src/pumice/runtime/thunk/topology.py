"""The nodes that KFD lists in sysfs. HSA calls each that is a GPU an agent."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

_NODES = ("sys/devices/virtual/kfd/kfd/topology/nodes", "sys/class/kfd/kfd/topology/nodes")
_PROPERTY = re.compile(r"^(\w+) (\d{1,20})$", re.MULTILINE)
_SRAMECC = 1 << 26  # among the capabilities


@dataclass(frozen=True)
class Agent:
    gpu_id: int
    target: str
    has_sramecc: bool
    render_minor: int
    wave_size: int
    compute_units: int
    simds: int
    resident_waves: int
    lds_size: int
    vram_size: int
    megahertz: int
    memory_megahertz: int
    memory_width: int  # in bits
    save_area_size: int  # for a queue's waves, when the card is taken from it
    control_stack_size: int


@dataclass(frozen=True)
class Node:
    """What cannot be read counts as empty: a cgroup that withholds a GPU does that to its node."""

    path: Path

    def read(self, directory: str) -> dict[str, int]:
        """The properties of a part, such as a bank of memory or a link."""
        text = ""
        with suppress(OSError):
            text = (self.path / directory / "properties").read_text(errors="replace")
        return {name: int(value) for name, value in _PROPERTY.findall(text)}

    @cached_property
    def properties(self) -> dict[str, int]:
        return self.read(".")

    @property
    def number(self) -> int:
        return int(self.path.name)

    @property
    def is_gpu(self) -> bool:
        return bool(self.properties.get("simd_count"))

    @property
    def target(self) -> str:
        """Nothing if the kernel is too old to say."""
        version = self.properties.get("gfx_target_version", 0)
        return target_name(version // 10000, version // 100 % 100, version % 100) if version else ""

    @property
    def has_sramecc(self) -> bool:
        return bool(self.properties.get("capability", 0) & _SRAMECC)


def target_name(major: int, minor: int, stepping: int) -> str:
    return f"gfx{major}{minor:x}{stepping:x}"


def read_nodes(root: Path) -> list[Node]:
    for directory in _NODES:
        with suppress(OSError):
            paths = [each for each in (root / directory).iterdir() if each.name.isdecimal()]
            return sorted(map(Node, paths), key=lambda node: node.number)
    return []


def find_agents(root: Path) -> list[Agent]:
    return [_agent(node) for node in read_nodes(root) if node.is_gpu]


def _agent(node: Node) -> Agent:
    properties, memory = node.properties, node.read("mem_banks/0")
    return Agent(
        gpu_id=int((node.path / "gpu_id").read_text()),
        target=node.target,
        has_sramecc=node.has_sramecc,
        render_minor=properties["drm_render_minor"],
        wave_size=properties["wave_front_size"],
        compute_units=properties["simd_count"] // properties["simd_per_cu"],
        simds=properties["simd_count"],
        resident_waves=properties["simd_count"] * properties["max_waves_per_simd"],
        lds_size=properties["lds_size_in_kb"] << 10,
        vram_size=memory["size_in_bytes"],
        megahertz=properties.get("max_engine_clk_fcompute", 0),
        memory_megahertz=memory.get("mem_clk_max", 0),
        memory_width=memory.get("width", 0),
        save_area_size=properties.get("cwsr_size", 0),
        control_stack_size=properties.get("ctl_stack_size", 0),
    )
