"""Doubles that stay whole between traces, where a card has their halves in two registers.

In such a *pair*, the first register's slice holds the first half of that slice's lanes, as 64 bits
each, and the second register's holds the rest. `native/code/facts.c` converts for the first tier.
"""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import starmap

from pumice.isa.instruction import Form
from pumice.semantics.graph import Graph
from pumice.semantics.ssa import Node, Op, Space, Type, leaves
from pumice.translate.flow import Unit
from pumice.translate.requests import Machine
from pumice.translate.template import Use, template, use_of

_ALIGNED_DWORDS = (0, 1), (2, 3)


@cache
def _doubles_read(machine: Machine, form: Form) -> list[Use]:
    nodes = template(machine, form).nodes
    if all(node.type is not Type.F64 for node in nodes):
        return []
    lows = (node.args[0] for node in nodes if node.op is Op.PAIR)
    return [use for low in lows if low.op is Op.READ_VECTOR and (use := use_of(low))]


def possible_pairs(unit: Unit, blocks: Iterable[int]) -> frozenset[int]:
    """The first register of each. Of two that overlap, the one that is read more often."""
    reads = Counter(
        use.number(instruction.operands)
        for index in sorted(blocks)
        for instruction in unit.blocks[index].instructions
        for use in _doubles_read(unit.machine, instruction.form)
    )
    chosen: set[int] = set()
    for register, _ in reads.most_common():
        if chosen.isdisjoint((register - 1, register + 1)):
            chosen.add(register)
    return frozenset(chosen)


def join_whole(graph: Graph, op: Op, type: Type, _: None, low: Node, high: Node) -> Node | None:
    """A rewrite of PAIR, for lanes that can be loaded or chosen as 64 bits each."""
    if _is_loaded_whole(low, high):
        return graph.intern(Op.PART, type, low.args, low.detail)
    if low.op is not Op.SELECT or not are_one_value(low, high):
        return None
    sides = zip(low.args[1:], high.args[1:], strict=True)
    return graph.make(Op.SELECT, type, low.args[0], *(graph.make(op, type, *x) for x in sides))


def piece_of(op: Op, type: Type, number: int, whole: Node) -> Node | None:
    """A rewrite of PIECE."""
    return whole.args[number] if whole.op is Op.JOIN else None


def are_one_value(low: Node, high: Node) -> bool:
    """Whether these come from 64-bit lanes, which are cheaper to keep than to take apart."""
    return any(starmap(_are_halves, leaves((low, high), _choices)))


def _choices(halves: tuple[Node, Node]) -> Iterable[tuple[Node, Node]] | None:
    low, high = halves
    is_choice = (low.op, high.op) == (Op.SELECT, Op.SELECT) and low.args[0] is high.args[0]
    return zip(low.args[1:], high.args[1:], strict=True) if is_choice else None


def _are_halves(low: Node, high: Node) -> bool:
    if (low.op, high.op) == (Op.LOW, Op.HIGH) and low.args == high.args:
        return low.varying and low.args[0].op in (Op.BITCAST, Op.JOIN, Op.SELECT, Op.ELEMENT)
    return low.varying and _is_loaded_whole(low, high)


def _is_loaded_whole(low: Node, high: Node) -> bool:
    """Whether the lanes can be read from the load as 64 bits each."""
    if (low.op, high.op) != (Op.PART, Op.PART) or low.args != high.args:
        return False
    load, access = low.args[0], low.args[0].detail
    if not low.varying:
        return bool(access.scalar and high.detail == low.detail + 1)
    is_aligned = not access.size % 8 and (low.detail, high.detail) in _ALIGNED_DWORDS
    if access.space is Space.PRIVATE or not is_aligned:
        return False
    address = load.args[2 if access.space is Space.LDS else 1]
    strides = address.args[1:] if address.op is Op.RAMP else ()
    return not any((stride.constant or 0) % 8 for stride in strides)
