"""The guard that a range of addresses is mapped, by the runs of `native/memory/runs.c`."""

from collections.abc import Sequence
from ctypes import sizeof

from pumice.native import abi
from pumice.translate.cpu.frame import Frame
from pumice.translate.llvm import Function, Typed, integer

_FAR = 1 << 32  # no sum of strides below this overflows


def next_slot(frame: Frame, must_be_allocated: bool) -> Typed:
    slot = must_be_allocated * abi.RUN_SLOTS + next(frame.page_checks) % abi.RUN_SLOTS
    return frame.ir.at(frame.ir.load("ptr", frame.field("runs"), align=8), sizeof(abi.Run) * slot)


def bounds(frame: Frame, run: Typed) -> list[Typed]:
    """A slot that has been emptied keeps its start, and its end is zero."""
    fields = abi.Run.start, abi.Run.end
    return [frame.ir.load("i64", frame.ir.at(run, each.offset), align=8) for each in fields]


def find_run(ir: Function, run: Typed, first: Typed, extent: Typed) -> Typed:
    """The call is rare, so it leaves the caller's registers alone."""
    return ir.call("pumice_run_refill", "i8", run, first, extent, convention="preserve_mostcc")


def require_mapped(
    frame: Frame, first: Typed, extent: Typed, must_be_allocated: bool, failure: str
) -> None:
    ir, run = frame.ir, next_slot(frame, must_be_allocated)
    start, end = bounds(frame, run)
    is_inside = ir.op(
        "and", ir.op("icmp sge", first, start), ir.op("icmp slt", first, ir.op("sub", end, extent))
    )
    missed, passed = ir.fresh("missed"), ir.fresh("mapped")
    ir.branch(is_inside, passed, missed, likely=True)
    ir.begin(missed)
    is_found = find_run(ir, run, first, extent)
    ir.branch(ir.op("icmp ne", is_found, 0), passed, failure, likely=True)
    ir.begin(passed)


def require_ramp(
    frame: Frame, start: Typed, strides: Sequence[int | Typed], size: int, failure: str
) -> None:
    """That all lanes lie in one run of allocated pages, so that the inactive ones can be read."""
    ir, near = frame.ir, [each for each in strides if isinstance(each, int) and abs(each) < _FAR]
    first = ir.op("add", start, sum(each for each in near if each < 0))
    extent = integer(sum(map(abs, near)) + size - 1, "i64")
    for each in (each for each in strides if each not in near):
        stride = integer(each, "i64") if isinstance(each, int) else each
        ir.require(ir.op("icmp ult", stride, _FAR), failure)
        extent = ir.op("add", extent, stride)
    require_mapped(frame, first, extent, True, failure)
