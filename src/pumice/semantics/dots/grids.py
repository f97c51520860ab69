"""Fixed-point arithmetic on floats: a grid is the power of two that a sum is a multiple of."""

import math
from collections.abc import Iterable
from functools import reduce
from operator import add

from pumice.semantics.ssa import Op
from pumice.semantics.values import F32, F64, Value, select

_FINEST = {F32: 2.0**-80, F64: 2.0**-800}  # below every term of that type that is not zero


def total(terms: Iterable[Value]) -> Value:
    return reduce(add, terms)


def largest(*values: Value) -> Value:
    return reduce(lambda a, b: select(a > b, a, b), values)


def binade(value: Value, least: float = 0) -> Value:
    """The largest power of two that is not above a value's size, or `least` if that is more."""
    power = (value.bits & value.like(math.inf).bits).view(value.carrier)
    return largest(power, value.like(least)) if least else power


def usable(grid: Value) -> Value:
    """That of terms which are all zero is zero, and has no inverse."""
    return largest(grid, grid.like(_FINEST[grid.carrier]))


def units(grid: Value, term: Value, rounding: Op) -> Value:
    """The term as a whole number of steps of a usable grid."""
    inverse = (grid.like(2.0**grid.carrier.bias).bits - grid.bits).view(grid.carrier)
    return (term * inverse).apply(rounding)


def sum_on(grid: Value, terms: Iterable[Value], rounding: Op = Op.FLOOR) -> Value:
    """The sum of the terms, each of which has first been rounded to the grid."""
    grid = usable(grid)
    return total(units(grid, term, rounding) for term in terms) * grid
