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


def sum_on(grid: Value, terms: Iterable[Value], rounding: Op = Op.FLOOR) -> Value:
    """The exact sum of the terms, each of which has first been rounded to the grid."""
    format = grid.carrier
    grid = largest(grid, grid.like(_FINEST[format]))
    inverse = (grid.like(2.0**format.bias).bits - grid.bits).view(format)
    return total((term * inverse).apply(rounding) for term in terms) * grid
