"""Recognising the eleven instructions that compilers emit for a correctly rounded quotient.

A back end has that as one instruction. Each step is checked, so any other use of them stays.
"""

from itertools import permutations

from pumice.semantics.graph import Graph
from pumice.semantics.ssa import Node, Op, Type
from pumice.semantics.values import F32, F64

_ONE = {each.type: each.one for each in (F32, F64)}


class Divisions:
    """The steps that a block has taken, when it rounds to nearest."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._steps: dict[tuple[str, Node], tuple[Node, ...]] = {}

    def step(self, name: str, result: Node, inputs: tuple[Node, ...]) -> Node:
        self._steps[name, result] = inputs
        if name == "fixup" and self._is_quotient(*inputs):
            _, denominator, numerator = inputs
            return self._graph.make(Op.FDIV, result.type, numerator, denominator)
        return result

    def _is_quotient(self, quotient: Node, denominator: Node, numerator: Node) -> bool:
        if ("fmas", quotient) not in self._steps:
            return False
        *factors, estimate, is_scaled = self._steps["fmas", quotient]
        for remainder, reciprocal in permutations(factors):
            below, above = _residual(remainder, estimate)
            if below is None or above is None:
                continue
            return (
                self._steps.get(("scale", below))
                == (denominator, denominator, numerator, is_scaled)
                and self._steps.get(("scale", above))
                == (numerator, denominator, numerator, is_scaled)
                and self._is_refined(reciprocal, below, 1 if below.type is Type.F32 else 2)
                and _is_estimate(estimate, reciprocal, below, above)
            )
        return False

    def _is_refined(self, reciprocal: Node, x: Node, rounds: int) -> bool:
        """By Newton's method: r + r (1 - x r)."""
        if not rounds:
            inputs = self._steps.get(("rcp", _unflushed(reciprocal)))
            return inputs is not None and x in (inputs[0], _unflushed(inputs[0]))
        if reciprocal.op is not Op.FMA:
            return False
        earlier = reciprocal.args[2]
        factor, one = _residual(_other_factor(reciprocal, earlier), earlier)
        is_newton = factor is x and one is not None and one.constant == _ONE[x.type]
        return is_newton and self._is_refined(earlier, x, rounds - 1)


def _is_estimate(estimate: Node, reciprocal: Node, below: Node, above: Node) -> bool:
    """The numerator times the reciprocal, which in single precision is corrected once."""
    if estimate.type is Type.F32:
        if estimate.op is not Op.FMA:
            return False
        if _residual(_other_factor(estimate, reciprocal), estimate.args[2]) != (below, above):
            return False
        estimate = estimate.args[2]
    return estimate.op is Op.FMUL and _other_factor(estimate, reciprocal) is above


def _residual(node: Node | None, estimate: Node) -> tuple[Node | None, Node | None]:
    """The x and y of y - x estimate."""
    if node is None or node.op is not Op.FMA:
        return None, None
    negated = _other_factor(node, estimate)
    return negated.args[0] if negated and negated.op is Op.FNEG else None, node.args[2]


def _other_factor(product: Node, factor: Node) -> Node | None:
    a, b = product.args[:2]
    return b if a is factor else a if b is factor else None


def _unflushed(node: Node) -> Node:
    """`v_rcp_f32` flushes its operand and its result."""
    return node.args[2] if node.op is Op.SELECT and node.type is Type.F32 else node
