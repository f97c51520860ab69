"""Guards on ranges of memory. Those at constant distances from one address share one check."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from pumice.semantics.ssa import Node, Op
from pumice.translate.cpu.analysis.ramps import split_constant
from pumice.translate.cpu.frame import Frame
from pumice.translate.cpu.memory.pages import require_mapped
from pumice.translate.llvm import Typed, integer

RANGES = frozenset({Op.MAPPED, Op.IN_SCRATCH, Op.IN_LDS})
_NEAR = 1 << 16  # ranges within this of one address are taken to lie in one allocation


class _Group(NamedTuple):
    op: Op
    must_be_allocated: bool
    origin: Node | None  # none for address zero


class RangeChecks:
    def __init__(
        self, frame: Frame, scalar: Callable[[Node], Typed], nodes: Iterable[Node]
    ) -> None:
        self._frame = frame
        self._scalar = scalar
        self._unchecked: dict[_Group, tuple[int, int]] = {}
        for node in nodes:
            if node.op in RANGES and (near := _near_range(node)):
                group, first, last = near
                least, most = self._unchecked.get(group, (first, last))
                self._unchecked[group] = min(least, first), max(most, last)

    def guard(self, node: Node, failure: Callable[[], str]) -> None:
        """`failure` gives a label."""
        if not (near := _near_range(node)):
            first, extent = map(self._scalar, node.args)
        elif span := self._unchecked.pop(group := near[0], None):
            origin = self._scalar(group.origin) if group.origin else integer(0, "i64")
            first = self._frame.ir.op("add", origin, span[0])
            extent = integer(span[1] - span[0], "i64")
        else:
            return
        if node.op is Op.MAPPED:
            require_mapped(self._frame, first, extent, node.detail, failure())
        else:
            size = "lds_size" if node.op is Op.IN_LDS else "scratch_size"
            _require_within(self._frame, size, first, extent, failure())


def _require_within(frame: Frame, field: str, first: Typed, extent: Typed, failure: str) -> None:
    ir = frame.ir
    size = ir.cast("zext", ir.load("i32", frame.field(field), align=4), "i64")
    is_below = ir.op("icmp slt", ir.op("add", first, extent), size)
    ir.require(ir.op("and", ir.op("icmp sge", first, 0), is_below), failure)


def _near_range(node: Node) -> tuple[_Group, int, int] | None:
    """With how far from the group's origin the first and the last byte are."""
    (origin, first), extent = split_constant(node.args[0]), node.args[1].constant
    if extent is None or abs(first) + extent > _NEAR:
        return None
    return _Group(node.op, node.detail, origin), first, first + extent
