"""A 64-bit sum, put together again from the two 32-bit additions that the ISA makes of it."""

from collections.abc import Callable, Sequence
from itertools import permutations

from pumice.semantics.graph import Graph
from pumice.semantics.ssa import Node, Op, Type


def whole_sum(
    graph: Graph, lows: Sequence[Node], highs: Node, are_halves: Callable[[Node, Node], bool]
) -> Node:
    """The sum whose upper half is `highs` plus the carry out of the two `lows`.

    Either pairing of the terms is right. The better one joins the halves of known values.
    """
    terms = highs.args if highs.op is Op.ADD else (highs, graph.const(Type.I32, 0))
    best = max(permutations(terms), key=lambda order: sum(map(are_halves, lows, order)))
    wholes = (graph.make(Op.PAIR, Type.I64, *halves) for halves in zip(lows, best, strict=True))
    return graph.make(Op.ADD, Type.I64, *wholes)
