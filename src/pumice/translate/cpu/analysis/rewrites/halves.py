"""Lanes of 64-bit integers, worked on as the two registers that they come from and go to.

Interleaving the halves and taking them apart again would cost more than the arithmetic.
"""

from pumice.semantics.graph import Graph
from pumice.semantics.ssa import Node, Op, Type, leaves

_JOINED = Op.PAIR, Op.ZEXT, Op.SEXT


def half_of(graph: Graph, half: Op, type: Type, _: None, node: Node) -> Node | None:
    """A rewrite of LOW and HIGH, where they need no 64-bit lanes."""
    if node.op is Op.PART:
        return graph.make(Op.PART, type, *node.args, detail=node.detail + (half is Op.HIGH))
    if not node.varying or node.op not in (Op.ADD, Op.SHL, Op.SEXT) or not _comes_apart(node):
        return None

    def make(op: Op, *args: Node) -> Node:
        return graph.make(op, Type.I32, *args)

    if node.op is Op.SEXT:
        sign = make(Op.ASHR, node.args[0], graph.const(Type.I32, 31))
        return sign if half is Op.HIGH else node.args[0]
    if node.op is Op.SHL:
        whole, by = node.args
        halves = make(Op.LOW, whole), make(Op.HIGH, whole)
        joined = graph.intern(Op.PAIR, Type.I64, halves)
        return None if whole.op is Op.PAIR else make(half, graph.make(Op.SHL, Type.I64, joined, by))
    total = make(Op.ADD, *(make(half, arg) for arg in node.args))
    if half is Op.LOW:
        return total
    lows = (make(Op.LOW, arg) for arg in node.args)
    carry = graph.make(Op.CARRY, Type.BOOL, *lows, graph.const(Type.BOOL, 0))
    return make(Op.ADD, total, make(Op.ZEXT, carry))


def _comes_apart(node: Node) -> bool:
    return all(map(_has_halves, leaves(node, _terms)))


def _terms(node: Node) -> tuple[Node, ...] | None:
    is_sum = node.op is Op.ADD or (node.op is Op.SHL and node.args[1].op is Op.CONST)
    return node.args if node.varying and is_sum else None


def _has_halves(node: Node) -> bool:
    if not node.varying or node.op in (Op.RAMP, Op.PART):
        return True
    if node.op is Op.MUL:  # the host has the upper half of a product of two words
        return all(arg.op is Op.ZEXT or (arg.constant or 1 << 32) < 1 << 32 for arg in node.args)
    return node.op in _JOINED and node.args[0].type is Type.I32
