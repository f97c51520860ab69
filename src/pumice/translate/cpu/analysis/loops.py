"""Loop traces: the usual way round a loop, once or several times, as one trace.

It is a second copy of that code, and may assume more than the first. When one of its guards fails,
the wave takes the loop's ordinary traces until it leaves the loop. One wave's end leads to the
next one's start, so the usual way through a short kernel is such a round too.
"""

from math import prod
from typing import NamedTuple

from pumice.semantics.ssa import Exit
from pumice.translate.cpu.analysis.traces import Traces
from pumice.translate.dataflow import predecessors
from pumice.translate.flow import Block, Unit
from pumice.translate.requests import Assumptions

_LONGEST_WITH_EDGES, _LONGEST_ROUND, _LONGEST_UNROLLED = 640, 320, 128  # instructions
_ROUNDS = 4, 2, 1
_LIKELY = 0.7  # the least share of waves that get through a loop trace
_EVEN = 0.5  # likewise for a single round of a loop, where a wave fails only once
_FEW_TRACES = 2  # a round of no more than these gains little from being one
_HOT = 8  # a loop must have one in this many of the unit's instructions that ran


class LoopTrace(NamedTuple):
    blocks: list[Block]
    rounds: int  # none, if it goes through the kernel
    divergent: frozenset[int]  # those where it does not assume a full EXEC


class _Step(NamedTuple):
    chance: float
    is_forward: bool
    to: int


class Loops:
    def __init__(self, unit: Unit, assumed: Assumptions, traces: Traces, has_edges: bool) -> None:
        """A kernel `has_edges` if some waves have needed a clamp, or lay in two rows."""
        self.traces: dict[int, LoopTrace] = {}  # by the first block
        if not assumed.runs or unit.machine.hook:
            return
        self._blocks, self._assumed, self._ordinary = unit.blocks, assumed, traces
        self._entry, self._has_edges = unit.entry, has_edges
        self._before = predecessors({block.index: block.successors for block in unit.blocks})
        self._steps = {index: self._usual_step(unit.blocks[index]) for index in assumed.seen}
        visited: set[int] = set()
        total = self._work([unit.blocks[index] for index in assumed.seen])
        for index in sorted(assumed.seen):
            steps = self._cycle(index, visited)
            blocks = [unit.blocks[step.to] for step in steps]
            is_hot = self._work(blocks) * _HOT >= total or assumed.stress
            if steps and is_hot and (trace := self._trace(blocks, steps)):
                self.traces[blocks[0].index] = trace

    def _work(self, blocks: list[Block]) -> int:
        return sum(self._assumed.runs[each.index] * len(each.instructions) for each in blocks)

    def _usual_step(self, block: Block) -> _Step | None:
        """Only blocks are counted, so a branch's chance is the least that their counts allow."""
        if block.exit is Exit.END:
            return _Step(-1, False, self._entry) if self._entry in self._assumed.seen else None
        runs = self._assumed.runs

        def step(to: int) -> _Step:
            not_elsewhere = runs[block.index] - sum(runs[n] for n in block.successors if n != to)
            only_from_here = runs[to] - sum(runs[n] for n in self._before[to] if n != block.index)
            chance = max(not_elsewhere, only_from_here, 0) / max(runs[block.index], 1)
            return _Step(min(chance, 1), to > block.index, to)

        return max((step(to) for to in block.successors if to in self._assumed.seen), default=None)

    def _cycle(self, index: int, visited: set[int]) -> list[_Step]:
        """The new cycle that the usual steps lead into, if any, from its least certain step on."""
        path: dict[int, _Step] = {}
        while index not in visited and (step := self._steps[index]):
            visited.add(index)
            path[index], index = step, step.to
        if index not in path:
            return []
        steps = list(path.values())[list(path).index(index) :]
        first = steps.index(min(steps))
        return steps[first:] + steps[:first]

    def _trace(self, blocks: list[Block], steps: list[_Step]) -> LoopTrace | None:
        runs, partial = self._assumed.runs, self._assumed.partial
        indices = (block.index for block in blocks)
        divergent = frozenset(n for n in indices if partial[n] > (1 - _LIKELY) * runs[n])
        length = sum(len(block.instructions) for block in blocks)
        ends = blocks[-1].exit is Exit.END
        for rounds in (1,) if ends else _ROUNDS:
            if rounds > 1:
                pays = rounds * length <= _LONGEST_UNROLLED
            elif ends and self._has_edges:
                pays = length <= _LONGEST_WITH_EDGES
            else:
                is_split = self._ordinary.count(blocks) > (1 if ends else _FEW_TRACES)
                pays = length <= _LONGEST_ROUND and is_split
            chance = prod(step.chance for step in (rounds * steps)[1:])
            least = _EVEN if rounds == 1 and not ends else _LIKELY
            is_likely = chance >= least or self._assumed.stress
            if pays and is_likely and self._ordinary.can_be_one(rounds * blocks, divergent):
                return LoopTrace(rounds * blocks, 0 if ends else rounds, divergent)
        return None
