"""Where a wave that runs on alone could overwrite LDS that another has yet to load.

On a card a workgroup's waves advance together, so a store that follows a load rarely overtakes
another wave's load even with no barrier between, and shipped libraries rely on that. A wave
therefore lets the others catch up before the first such store after a barrier. Pausing at every
one would cost a tiled matrix product, which interleaves dozens, much of its speed. Nor does it
pause within an update in place, such as a reduction's `s[i] += s[i + n]`.
"""

from collections.abc import Mapping, Set
from functools import cache
from typing import NamedTuple

from pumice.isa.instruction import Form, Instruction
from pumice.semantics.ssa import Op, Space, needed_by
from pumice.translate.dataflow import reach
from pumice.translate.requests import Machine
from pumice.translate.template import Use, template, use_of

_MAY_BE_LDS = {Space.LDS, Space.FLAT}  # clang reaches a volatile variable by a flat address


class Accesses(NamedTuple):
    """An instruction's accesses to LDS, each as the VGPRs that its address comes from."""

    loads: Set[frozenset[int]]
    stores: Set[frozenset[int]]


_NO_ACCESSES = Accesses(frozenset(), frozenset())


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
    if not (addresses := _address_uses(machine, instruction.form)):
        return _NO_ACCESSES
    found: dict[Op, set[frozenset[int]]] = {Op.LOAD: set(), Op.STORE: set()}
    for op, uses in addresses:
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


def overtaking_stores(blocks: Mapping[int, Summary], entry: int) -> set[int]:
    """The blocks that end with one."""

    def without_barrier(key: int) -> list[int]:
        return [] if blocks[key].ends_at_barrier else blocks[key].successors

    def without_pause(key: int) -> list[int]:
        return [] if key in stores else blocks[key].successors

    loads = [key for key, block in blocks.items() if block.loads]
    loaded = reach((to for key in loads for to in without_barrier(key)), without_barrier)
    stores = {key for key, b in blocks.items() if b.stores and b.overtakes(key in loaded)}
    after_barriers = (to for b in blocks.values() if b.ends_at_barrier for to in b.successors)
    return stores and stores & reach([entry, *after_barriers], without_pause)
