"""Traces: blocks that follow each other, compiled as one so that values stay in host registers.

A trace is what deoptimizes as a whole. So its stores wait until its end, and a block may join it
only if no load would then miss one of them.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from pumice.isa.instruction import Form
from pumice.semantics.ssa import Exit, Op, Space
from pumice.translate.flow import Block, Unit
from pumice.translate.requests import Assumptions, Machine
from pumice.translate.template import template

_LONGEST = 512  # instructions; LLVM's time grows faster than that
_BY_EXEC = {"s_cbranch_execz": False, "s_cbranch_execnz": True}  # whether a full EXEC takes it
_GLOBAL = frozenset({Space.GLOBAL})
_FLAT = frozenset({Space.GLOBAL, Space.LDS, Space.PRIVATE})


class _Effects(NamedTuple):
    loads: frozenset[Space]
    stores: frozenset[Space]
    keeps_place: bool  # nothing may move past it


@cache
def _effects(machine: Machine, form: Form) -> _Effects:
    meaning = template(machine, form)

    def spaces(op: Op) -> frozenset[Space]:
        named = frozenset(node.detail.space for node in meaning.nodes if node.op is op)
        return _FLAT if Space.FLAT in named else named

    is_ordered = not meaning.ops.isdisjoint((Op.ATOMIC, Op.ROUTINE, Op.CLOCK))
    is_fence = any(node.op is Op.FENCE and not node.detail for node in meaning.nodes)
    return _Effects(spaces(Op.LOAD), spaces(Op.STORE), is_ordered or is_fence or meaning.indirect)


class Traces:
    def __init__(self, unit: Unit, assumed: Assumptions) -> None:
        self._unit = unit
        self._assumed = assumed
        self._effects = {index: self._summarize(unit.blocks[index]) for index in assumed.seen}
        self._ways_in = Counter([unit.entry, *unit.return_points])
        for index in assumed.seen:
            self._ways_in.update(self._expected_successors(unit.blocks[index]))

    def onward(self, trace: Sequence[Block], successors: Sequence[int]) -> Block | None:
        """The block that can join a trace, given where that may go. Others have never run."""
        seen = [index for index in successors if index in self._assumed.seen]
        if len(seen) != 1:
            return None
        block = self._unit.blocks[seen[0]]
        if self._ways_in[block.index] > 1 or block.index <= trace[-1].index:
            return None
        if sum(len(each.instructions) for each in (*trace, block)) > _LONGEST:
            return None
        return block if self._may_join(trace, block, self._assumed.divergent) else None

    def count(self, blocks: Sequence[Block]) -> int:
        """About how many traces a wave passes on its way through these."""
        pairs = pairwise(blocks)
        return 1 + sum(self.onward([one], one.successors) is not other for one, other in pairs)

    def can_be_one(self, blocks: Sequence[Block], divergent: Collection[int]) -> bool:
        return all(self._may_join(blocks[:n], blocks[n], divergent) for n in range(1, len(blocks)))

    def _may_join(self, trace: Sequence[Block], block: Block, divergent: Collection[int]) -> bool:
        if trace[-1].exit not in (Exit.NEXT, Exit.BRANCH) or block.awaits_others:
            return False
        return all(self._may_follow(each, block, block.index in divergent) for each in trace)

    def _may_follow(self, earlier: Block, later: Block, is_divergent: bool) -> bool:
        first, second = self._effects[earlier.index], self._effects[later.index]
        if first.keeps_place or second.keeps_place or first.stores & second.loads:
            return False
        if first.stores and self._unit.machine.hook:  # a tool sees accesses in their order
            return False
        # A load whose lanes an earlier one chooses must stay behind that, and no guard holds it.
        return not (earlier.writes_exec and is_divergent and second.loads & _GLOBAL)

    def _summarize(self, block: Block) -> _Effects:
        forms = {instruction.form for instruction in block.instructions}
        loads, stores, keep = zip(*(_effects(self._unit.machine, f) for f in forms), strict=True)
        return _Effects(frozenset().union(*loads), frozenset().union(*stores), any(keep))

    def _expected_successors(self, block: Block) -> list[int]:
        is_taken = _BY_EXEC.get(block.instructions[-1].form.name)
        if is_taken is None or block.index in self._assumed.divergent:
            return block.successors
        return [block.successors[is_taken]]
