"""Addresses that are a uniform base plus a scaled index, as that of `x[i]` is.

The card's code makes 64 bits for each lane, in two halves with a carry. A gather from the index
needs neither half, and has a shorter test of its range.
"""

from functools import reduce
from operator import add
from typing import NamedTuple

from pumice.semantics.graph import Graph
from pumice.semantics.ssa import Node, Op, Scale, Type
from pumice.semantics.values import I32, U32, Value, pair

_LARGEST_SHIFT = 8
_DEPTH = 8  # of the sums that are taken apart; one that keeps doubling a value would take for ever


class Indexed(NamedTuple):
    base: Node
    position: Node  # the index
    scale: Scale


def as_indexed(graph: Graph, low: Node, high: Node) -> Indexed | None:
    """From an address's halves."""
    zero = Value(graph, graph.const(Type.I32, 0))
    base, terms = pair(zero, zero), _terms(high)
    while carry := next((term for term in terms if _adds_uniform(graph, term, low)), None):
        uniform, low = sorted(carry.args[0].args[:2], key=lambda addend: addend.varying)
        base += pair(Value(graph, uniform), zero)
        terms.remove(carry)
    upper = (Value(graph, term) for term in terms if not term.varying)
    base += pair(zero, reduce(add, upper, zero))
    varying = [term for term in terms if term.varying]
    if not varying:
        return Indexed(base.node, low, Scale())
    readings = [(low, 0)]
    if low.op is Op.SHL and 0 < (low.args[1].constant or 0) <= _LARGEST_SHIFT:
        readings.append((low.args[0], low.args[1].detail))
    for index, shift in readings:
        for is_signed, shifted_out in _upper_halves(Value(graph, index), shift):
            if varying == [shifted_out.node]:
                return Indexed(base.node, index, Scale(shift, is_signed))
    return None


def _terms(total: Node, depth: int = _DEPTH) -> list[Node]:
    if total.op is not Op.ADD or not total.varying or not depth:
        return [total]
    return [term for addend in total.args for term in _terms(addend, depth - 1)]


def _adds_uniform(graph: Graph, term: Node, low: Node) -> bool:
    """Whether the term is the carry out of `low`, and that the sum of lanes and a uniform value."""
    if term.op is not Op.ZEXT or term.args[0].op is not Op.CARRY:
        return False
    a, b, carry = term.args[0].args
    is_plain = carry.constant == 0 and a.type is Type.I32 and a.varying != b.varying
    return is_plain and low in (graph.make(Op.ADD, a.type, *each) for each in ((a, b), (b, a)))


def _upper_halves(index: Value, shift: int) -> list[tuple[bool, Value]]:
    """The ways in which compilers get those bits of a shifted index, signed or not."""
    sign = index.view(I32) >> 31
    if not shift:
        return [(True, sign)]
    above = index.view(U32) >> 32 - shift
    return [(False, above), (True, above | sign << shift), (True, index.view(I32) >> 32 - shift)]
