"""Numbers of 16 bits, which the card's code packs into registers only to take them out again."""

from functools import partial

from pumice.semantics.mode import from_half
from pumice.semantics.ssa import Node, Op, Type
from pumice.semantics.values import Value
from pumice.translate.cpu.analysis.ramps import RampGraph

_LOW, _HIGH, _QUIET = 0xFFFF, 0xFFFF0000, 0x200


def add_rewrites(graph: RampGraph) -> None:
    for rewrite, op in (
        (_from_half, Op.FROM_HALF),
        (_to_half, Op.TO_HALF),
        (_mask, Op.AND),
        (_upper_half, Op.LSHR),
        (_skip_quieting, Op.SELECT),
    ):
        graph.add_rewrite(partial(rewrite, graph), op)


def _possible_bits(node: Node) -> int:
    """Those of a dword that may be set, by a glance."""
    by = node.args[1].constant if len(node.args) == 2 else None
    if node.op is Op.TO_HALF:
        return _LOW
    if node.op is Op.AND and by is not None:
        return by
    if node.op in (Op.SHL, Op.LSHR) and by == 16:
        return _HIGH if node.op is Op.SHL else _LOW
    return _LOW | _HIGH if node.constant is None else node.constant


def _only(node: Node, wanted: int) -> Node:
    """Something that is the same in the wanted half. A ramp keeps its mask, which has no guard."""
    if node.op is Op.AND and (node.args[1].constant or 0) & wanted == wanted:
        return node if node.args[0].op is Op.RAMP else _only(node.args[0], wanted)
    for one, other in (node.args, node.args[::-1]) if node.op is Op.OR else ():
        if not _possible_bits(other) & wanted:
            return _only(one, wanted)
    return node


def _from_half(graph: RampGraph, op: Op, type: Type, _: None, bits: Node) -> Node:
    return graph.fold(op, type, _only(bits, _LOW))


def _to_half(graph: RampGraph, op: Op, type: Type, _: None, value: Node) -> Node | None:
    is_half = value.op is Op.FROM_HALF and value.args[0].op is Op.TO_HALF
    return value.args[0] if is_half else None


def _mask(graph: RampGraph, op: Op, type: Type, _: None, bits: Node, mask: Node) -> Node | None:
    if type is not Type.I32 or mask.constant not in (_LOW, _HIGH):
        return None
    half = _only(bits, mask.detail)
    if half.op is Op.RAMP and mask.detail == _HIGH:  # what a register held before, and mostly dead
        return graph.intern(op, type, (half, mask))
    return graph.fold(op, type, half, mask) if _possible_bits(half) & ~mask.detail else half


def _upper_half(graph: RampGraph, op: Op, type: Type, _: None, bits: Node, by: Node) -> Node | None:
    if type is not Type.I32 or by.constant != 16:
        return None
    half = _only(bits, _HIGH)
    if half.op is Op.SHL and half.args[1] is by:
        return (Value(graph, half.args[0]) & _LOW).node
    return graph.fold(op, type, half, by)


def _skip_quieting(graph: RampGraph, op: Op, type: Type, _: None, *args: Node) -> Node | None:
    """A NaN that has just been converted is quiet already."""
    condition, quieted, half = args
    if half.op is not Op.TO_HALF or quieted.op is not Op.OR:
        return None
    bits = Value(graph, half)
    is_same = condition is from_half(bits).is_nan.node and quieted is (bits | _QUIET).node
    return half if is_same else None
