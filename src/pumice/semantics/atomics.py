"""The atomics that a back end has no operation for, and makes in a compare-and-swap loop."""

from collections.abc import Callable

from pumice.semantics.mode import from_half, to_half
from pumice.semantics.ssa import Atomic
from pumice.semantics.values import Value, halves, pair, select

TWO_OPERANDS = (Atomic.COMPARE_SWAP, Atomic.FCOMPARE_SWAP, Atomic.MASKED_OR, Atomic.WRAP)


def _real(bits: Value) -> Value:
    return bits.view(bits.carrier)


def _extremum(old: Value, new: Value, is_better: Value, of_equals: Value) -> Value:
    """Equal numbers differ only if they are zeros, of which the negative one is less."""
    best = select(is_better | _real(old).is_nan, new, old)
    return select(_real(old).eq(_real(new)), of_equals, best)


def _add_bfloats(a: Value, b: Value) -> Value:
    total = _real(a << 16) + _real(b << 16)
    return select(total.is_nan, total.bits, total.bits + 0x7FFF + total.bits.field(16, 1)) >> 16


def _in_halves(add: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    return lambda old, data: halves(add(old, data), add(old >> 16, data >> 16))


def _arrive(old: Value, count: Value) -> Value:
    """The low dword has a phase above 29 bits of missing arrivals. When those go below zero they
    borrow from the phase, and start again from the number in the high dword."""
    state, pending = old.low - count.low, (1 << 29) - 1
    return pair(select(state.bit(28), state & ~pending | old.high & 0xFFFF, state), old.high)


# The new value, from the old one and the data.
COMPOSITES: dict[Atomic, Callable[..., Value]] = {
    Atomic.REVERSE_SUB: lambda old, data: data - old,
    Atomic.CLAMPED_SUB: lambda old, data: old - old.min(data),
    Atomic.CONDITIONAL_SUB: lambda old, data: select(old >= data, old - data, old),
    Atomic.WRAP: lambda old, data, step: select(old >= data, old - data, old + step),
    Atomic.MASKED_OR: lambda old, cleared, added: old & ~cleared | added,
    Atomic.INCREMENT: lambda old, data: select(old >= data, 0, old + 1),
    Atomic.DECREMENT: lambda old, data: select(old.eq(0) | (old > data), data, old - 1),
    Atomic.FMIN: lambda old, x: _extremum(old, x, _real(x) < _real(old), old | x),
    Atomic.FMAX: lambda old, x: _extremum(old, x, _real(x) > _real(old), old & x),
    Atomic.FCOMPARE_SWAP: lambda old, x, expected: select(_real(old).eq(_real(expected)), x, old),
    Atomic.PACKED_HALF_ADD: _in_halves(lambda a, b: to_half(from_half(a) + from_half(b))),
    Atomic.PACKED_BFLOAT_ADD: _in_halves(_add_bfloats),
    Atomic.ARRIVE: _arrive,
}
