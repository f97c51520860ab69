"""Doubles that stay whole between traces, where a card has their halves in two registers.

In such a *pair*, the first register's slice holds the first half of that slice's lanes, as 64 bits
each, and the second register's holds the rest. `native/code/facts.c` converts for the first tier.
"""

from collections import Counter
from collections.abc import Iterable
from functools import cache

from pumice.isa.instruction import Form
from pumice.semantics.ssa import Op, Type
from pumice.translate.flow import Unit
from pumice.translate.requests import Machine
from pumice.translate.template import Use, template, use_of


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
