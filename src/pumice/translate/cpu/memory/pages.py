"""Looking a range of addresses up in the table of `native/memory/pages.c`."""

from pumice.native import abi
from pumice.translate.cpu.frame import Frame
from pumice.translate.llvm import Typed, integer

_MOST_PAGES = 64  # one vector of entries; the routines check a longer range


def are_mapped(frame: Frame, first: Typed, extent: Typed, must_be_allocated: bool) -> Typed:
    """Whether the GPU may touch the bytes from `first` to `first + extent`."""
    ir = frame.ir

    def holes(address: Typed, count: int) -> Typed:
        beyond = integer(1 << abi.ADDRESS_BITS - abi.PAGE_BITS, "i64")
        page = ir.call("llvm.umin.i64", "i64", ir.op("lshr", address, abi.PAGE_BITS), beyond)
        uses = ir.load("i8", ir.at(ir.load("ptr", frame.field("pages"), align=8), page), count)
        uses = ir.op("and", uses, abi.PAGE_IS_SHARED - 1) if must_be_allocated else uses
        return ir.op("icmp eq", uses, 0)

    if extent.name.isdigit() and int(extent.name) <= abi.PAGE:
        missing = holes(first, 0)
        if int(extent.name):
            missing = ir.op("or", missing, holes(ir.op("add", first, extent), 0))
        return ir.op("icmp eq", missing, 0)
    bits = ir.let("i64", f"bitcast {holes(first, _MOST_PAGES)} to i64")
    run = ir.call("llvm.cttz.i64", "i64", bits, integer(0, "i1"))
    last = ir.op("add", ir.op("and", first, abi.PAGE - 1), extent)
    return ir.op("icmp ult", ir.op("lshr", last, abi.PAGE_BITS), run)
