"""A profile: counts for each kernel, and for each of its lines."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from pumice.binary.lines import Line
from pumice.binary.metadata import KernelMetadata
from pumice.counting.flops import KINDS
from pumice.inspection.occupancy import Occupancy
from pumice.isa.targets import Target

CLASSES = "scalar branch scalar_memory vector matrix vector_memory lds other".split()  # noqa: SIM905
# The fields of a `Traffic`, in its order.
TRAFFIC = (
    *("bytes_loaded", "bytes_stored", "coalesced_bytes", "cache_line_bytes"),
    *("lds_bytes_loaded", "lds_bytes_stored", "scratch_bytes_loaded", "scratch_bytes_stored"),
    *("scalar_bytes_loaded", "bank_conflicts", "atomics"),
)
_SUMS = *TRAFFIC, "active_lanes", "lanes", "branches", "divergent_branches"


def _share(part: float, whole: float) -> float | None:
    return round(part / whole, 4) if whole else None


@dataclass
class Counts:
    target: Target
    sums: Counter[str] = field(default_factory=Counter)  # with the classes and the kinds of FLOP

    def __getitem__(self, name: str) -> int:
        return self.sums[name]

    @property
    def instructions(self) -> int:
        return sum(map(self.__getitem__, CLASSES))

    @property
    def flops(self) -> dict[str, int]:
        return {kind: self[f"{kind}_flops"] for kind in KINDS}

    @property
    def global_bytes(self) -> int:
        return self["bytes_loaded"] + self["bytes_stored"]

    @property
    def scratch_bytes(self) -> int:
        return self["scratch_bytes_loaded"] + self["scratch_bytes_stored"]

    @property
    def coalescing(self) -> float | None:
        return _share(self["coalesced_bytes"], self["cache_line_bytes"])

    @property
    def lane_occupancy(self) -> float | None:
        return _share(self["active_lanes"], self["lanes"])

    @property
    def flops_per_byte(self) -> float | None:
        return _share(sum(self.flops.values()), self.global_bytes)

    @property
    def cost(self) -> int:
        """One for each instruction, cache line, bank conflict and atomic. It only ranks."""
        lines = (self["cache_line_bytes"] + self.scratch_bytes) // self.target.cache_line
        return self.instructions + lines + self["bank_conflicts"] + self["atomics"]

    def as_json(self) -> dict[str, Any]:
        return {
            "cost": self.cost,
            "instructions": self.instructions,
            "instructions_by_class": {name: self[name] for name in CLASSES},
            **{name: self[name] for name in _SUMS},
            "coalescing": self.coalescing,
            "lane_occupancy": self.lane_occupancy,
            "flops": sum(self.flops.values()),
            "flops_by_kind": self.flops,
        }


@dataclass
class Kernel:
    """All that have one name, on one target. Its resources are those of the most waves."""

    name: str
    counts: Counts
    metadata: KernelMetadata  # with the workgroup's size and LDS as they were launched
    occupancy: Occupancy | None
    launches: int = 0
    waves: int = 0
    lines: dict[Line, Counts] = field(default_factory=dict)

    @property
    def target(self) -> Target:
        return self.counts.target

    def costliest(self) -> list[tuple[Line, Counts]]:
        return sorted(self.lines.items(), key=lambda each: (-each[1].cost, each[0]))


@dataclass
class Profile:
    kernels: list[Kernel]  # the costliest first
    sources: dict[str, list[str]]  # each file's lines, if it was found

    def text_of(self, line: Line) -> str:
        return "".join(self.sources[line.file][line.number - 1 : line.number])
