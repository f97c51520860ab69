"""Where a wave that runs on alone could overwrite LDS that another has yet to load.

On a card a workgroup's waves advance together, so a store that follows a load rarely overtakes
another wave's load even with no barrier between, and shipped libraries rely on that. A wave
therefore lets the others catch up before the first such store after a barrier. Pausing at every
one would cost a tiled matrix product, which interleaves dozens, much of its speed. Nor does it
pause within an update in place, such as a reduction's `s[i] += s[i + n]`.
"""

from collections.abc import Sequence, Set
from functools import cache
from operator import or_
from typing import NamedTuple

from pumice.isa.instruction import Form, Instruction
from pumice.semantics.ssa import Op, Space, needed_by
from pumice.translate.dataflow import solve
from pumice.translate.requests import Machine
from pumice.translate.template import Use, template, use_of

_MAY_BE_LDS = {Space.LDS, Space.FLAT}  # clang reaches a volatile variable by a flat address


class Accesses(NamedTuple):
    """An instruction's accesses to LDS, each as the VGPRs that its address comes from."""

    loads: Set[frozenset[int]]
    stores: Set[frozenset[int]]


class Summary(NamedTuple):
    """What a block does with LDS. A store is its last instruction."""

    successors: list[int]
    loads: Set[frozenset[int]]
    stores: Set[frozenset[int]]
    ends_at_barrier: bool

    def overtakes(self, has_loaded: bool) -> bool:
        is_in_place = self.stores <= self.loads
        return bool(self.stores and (has_loaded or (self.loads and not is_in_place)))


def accesses(machine: Machine, instruction: Instruction) -> Accesses:
    found: dict[Op, set[frozenset[int]]] = {Op.LOAD: set(), Op.STORE: set()}
    for op, uses in _address_uses(machine, instruction.form):
        found[op].add(frozenset(use.number(instruction.operands) for use in uses))
    return Accesses(*found.values())


@cache
def _address_uses(machine: Machine, form: Form) -> list[tuple[Op, list[Use]]]:
    found: list[tuple[Op, list[Use]]] = []
    for node in template(machine._replace(hook=""), form).nodes:
        if node.op in (Op.LOAD, Op.STORE) and node.detail.space in _MAY_BE_LDS:
            uses = (use_of(n) for n in needed_by(node.args[2:4]) if n.op is Op.READ_VECTOR)
            found.append((node.op, [use for use in uses if use]))
    return found


def overtaking_stores(blocks: Sequence[Summary], entry: int) -> set[int]:
    """The blocks that end with one."""

    def has_loaded(index: int, before: bool) -> dict[int, bool]:
        block = blocks[index]
        after = (before or bool(block.loads)) and not block.ends_at_barrier
        return dict.fromkeys(block.successors, after)

    def is_unpaused(index: int, before: bool) -> dict[int, bool]:
        block = blocks[index]
        after = (before and index not in stores) or block.ends_at_barrier
        return dict.fromkeys(block.successors, after)

    loaded = solve({entry: False}, has_loaded, or_).items()
    stores = {index for index, before in loaded if blocks[index].overtakes(before)}
    unpaused = solve({entry: True}, is_unpaused, or_)
    return {index for index in stores if unpaused[index]}
