"""The guard that a range of addresses is mapped, by the runs of `native/memory/runs.c`."""

from collections.abc import Callable, Iterable
from ctypes import sizeof

from pumice.isa.instruction import signed
from pumice.native import abi
from pumice.semantics.ssa import Node, Op
from pumice.translate.cpu.frame import Frame
from pumice.translate.llvm import Function, Typed, integer

_NEAR = 1 << 16  # ranges within this of one address are taken to lie in one allocation


def next_slot(frame: Frame, must_be_allocated: bool) -> Typed:
    slot = must_be_allocated * abi.RUN_SLOTS + next(frame.page_checks) % abi.RUN_SLOTS
    return frame.ir.at(frame.ir.load("ptr", frame.field("runs"), align=8), sizeof(abi.Run) * slot)


def bounds(frame: Frame, run: Typed) -> list[Typed]:
    fields = abi.Run.start, abi.Run.end
    return [frame.ir.load("i64", frame.ir.at(run, each.offset), align=8) for each in fields]


def find_run(ir: Function, run: Typed, first: Typed, extent: Typed) -> Typed:
    """The call is rare, so it leaves the caller's registers alone."""
    return ir.call("pumice_run_refill", "i8", run, first, extent, convention="preserve_mostcc")


class PageChecks:
    """Ranges at constant distances from one address share one check."""

    def __init__(
        self, frame: Frame, scalar: Callable[[Node], Typed], nodes: Iterable[Node]
    ) -> None:
        self._frame = frame
        self._scalar = scalar
        self._unchecked: dict[tuple[Node, bool], tuple[int, int]] = {}
        for node in nodes:
            if node.op is Op.MAPPED and (near := _near_range(node)):
                origin, first, last = near
                least, most = self._unchecked.get((origin, node.detail), (first, last))
                self._unchecked[origin, node.detail] = min(least, first), max(most, last)

    def guard(self, mapped: Node, failure: str) -> None:
        near = _near_range(mapped)
        if near is None:
            first, extent = map(self._scalar, mapped.args)
            self._check(first, extent, mapped.detail, failure)
        elif span := self._unchecked.pop((near[0], mapped.detail), None):
            first = self._frame.ir.op("add", self._scalar(near[0]), span[0])
            self._check(first, integer(span[1] - span[0], "i64"), mapped.detail, failure)

    def _check(self, first: Typed, extent: Typed, must_be_allocated: bool, failure: str) -> None:
        ir, run = self._frame.ir, next_slot(self._frame, must_be_allocated)
        start, end = bounds(self._frame, run)
        is_inside = ir.op(
            "and",
            ir.op("icmp sge", first, start),
            ir.op("icmp slt", first, ir.op("sub", end, extent)),
        )
        missed, passed = ir.fresh("missed"), ir.fresh("mapped")
        ir.branch(is_inside, passed, missed, likely=True)
        ir.begin(missed)
        is_found = find_run(ir, run, first, extent)
        ir.branch(ir.op("icmp ne", is_found, 0), passed, failure, likely=True)
        ir.begin(passed)


def _near_range(mapped: Node) -> tuple[Node, int, int] | None:
    """An address, and how far from it the first and the last byte are."""
    origin, extent, first = mapped.args[0], mapped.args[1].constant, 0
    if origin.op is Op.ADD and origin.args[1].op is Op.CONST:
        origin, first = origin.args[0], signed(origin.args[1].detail, 64)
    if extent is None or abs(first) + extent > _NEAR:
        return None
    return origin, first, first + extent
