"""Whether the host's bf16 instructions, which flush denormals, will meet or make none.

They will not if every product and every sum is a multiple of the least normal number.
"""

from collections.abc import Iterable, Sequence
from functools import reduce

from pumice.translate.cpu.matrices.steps import as_elements
from pumice.translate.llvm import Function, Typed

_INFINITIES = {"f16": 0x7C00, "bf16": 0x7F80}
_LEAST_BFLOAT = 127 - 56 << 7  # whose last bit is worth 2 ** -63
_LEAST_SUM = 127 - 103 << 23


def are_ordinary_factors(ir: Function, dwords: Sequence[Typed], format: str) -> Typed:
    """They must also be finite, since they may be split, or be multiplied with padding."""
    sizes = [ir.op("and", as_elements(ir, each, "i16"), 0x7FFF) for each in dwords]
    are_finite = _all(ir, ir.op("icmp ult", _extreme(ir, "umax", sizes), _INFINITIES[format]))
    if format == "f16":
        return are_finite
    return ir.op("and", are_finite, _are_zero_or_from(ir, sizes, _LEAST_BFLOAT))


def are_ordinary_sums(ir: Function, rows: Iterable[Typed]) -> Typed:
    return _are_zero_or_from(ir, (ir.op("and", each, 0x7FFFFFFF) for each in rows), _LEAST_SUM)


def _are_zero_or_from(ir: Function, sizes: Iterable[Typed], least: int) -> Typed:
    wrapped = (ir.op("sub", each, 1) for each in sizes)
    return _all(ir, ir.op("icmp uge", _extreme(ir, "umin", wrapped), least - 1))


def _extreme(ir: Function, name: str, vectors: Iterable[Typed]) -> Typed:
    def of_two(a: Typed, b: Typed) -> Typed:
        return ir.call(f"llvm.{name}.v{a.lanes}{a.element}", a.element, a, b, lanes=a.lanes)

    return reduce(of_two, vectors)


def _all(ir: Function, conditions: Typed) -> Typed:
    bits = f"i{conditions.lanes}"
    return ir.op("icmp eq", ir.let(bits, f"bitcast {conditions} to {bits}"), -1)
