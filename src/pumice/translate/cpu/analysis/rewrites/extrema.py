"""Minima and maxima of numbers that cannot be signalling NaNs, as those of compilers never are.

`a < b ? a : b` is one instruction of any host. It is the card's if `b` is a constant, but for zero.
"""

import math
import struct

from pumice.semantics.graph import Graph
from pumice.semantics.ssa import QUIETING, Node, Op, Type
from pumice.semantics.values import Value, select

EXTREMA = "minimum", "maximum", "median"


class Extrema:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._quiet: set[Node] = set()

    def shorter(self, function: str, *operands: Node) -> Node | None:
        """The last operand of a minimum or maximum says whether NaNs may signal."""
        result = None
        if function == "median":
            result = self._between(*operands)
        elif operands[0] is operands[1] and operands[2].constant == 1:
            value = Value(self._graph, operands[0])
            result = select(value.is_nan, value + value, value).node
        elif operands[2].constant == 0 or all(map(self._is_quiet, operands[:2])):
            a, b = sorted(operands[:2], key=lambda each: each.op is Op.CONST)
            result = self._bounded(a, b, function == "maximum")
        if result:
            self._quiet.add(result)
        return result

    def _is_quiet(self, node: Node) -> bool:
        if node.op is Op.NAMED:  # those are left only where NaNs signal
            return node.detail in EXTREMA
        return node.op in QUIETING or node in self._quiet or not math.isnan(_number(node))

    def _between(self, value: Node, low: Node, high: Node) -> Node | None:
        if not (self._is_quiet(value) and _number(low) < _number(high)):
            return None
        raised = self._bounded(value, low, is_lower=True)
        return raised and self._bounded(raised, high, is_lower=False)

    def _bounded(self, value: Node, bound: Node, is_lower: bool) -> Node | None:
        limit = _number(bound)
        if math.isnan(limit) or (not limit and (math.copysign(1, limit) > 0) != is_lower):
            return None
        a, b = Value(self._graph, value), Value(self._graph, bound)
        return select(a > b if is_lower else a < b, a, b).node


def _number(node: Node) -> float:
    """A NaN, unless it is a constant."""
    if node.op is not Op.CONST:
        return math.nan
    layout = "<f" if node.type is Type.F32 else "<d"
    return float(*struct.unpack(layout, node.detail.to_bytes(struct.calcsize(layout), "little")))
