"""Which registers' values can still matter, at the edges of each block.

A vector write leaves the inactive lanes alone, so a VGPR has two answers: one for the lanes that
are active at that point and one for the others. Most temporaries are dead in the others, and
compiled code then need not merge them.
"""

from operator import neg
from typing import NamedTuple

from pumice.isa.instruction import EXEC
from pumice.semantics.graph import Graph
from pumice.semantics.ssa import GWS_EXITS, Exit, Lanes, Op
from pumice.semantics.state import TARGET
from pumice.translate.dataflow import predecessors, solve
from pumice.translate.evaluation import Evaluation
from pumice.translate.flow import Block, Unit


class Live(NamedTuple):
    """Sets of registers, one bit each."""

    scalars: int = 0
    active: int = 0
    inactive: int = 0

    def has_vector(self, register: int) -> bool:
        return bool((self.active | self.inactive) >> register & 1)

    def union(self, other: "Live") -> "Live":
        return Live(*(mine | theirs for mine, theirs in zip(self, other, strict=True)))

    def without(self, other: "Live") -> "Live":
        return Live(*(mine & ~theirs for mine, theirs in zip(self, other, strict=True)))


EVERYTHING = Live(-1, -1, -1)


class Liveness:
    def __init__(self, unit: Unit) -> None:
        self._widens = [block.writes_exec and not _narrows(unit, block) for block in unit.blocks]
        self.at_entry = [Live()] * len(unit.blocks)
        summaries = [_summarize(unit, block) for block in unit.blocks]
        before = predecessors({block.index: block.successors for block in unit.blocks})

        def transfer(index: int, after: Live) -> dict[int, Live]:
            read, written = summaries[index]
            live = self._under_old_exec(unit.blocks[index], after)
            self.at_entry[index] = live.without(written).union(read)
            return dict.fromkeys(before[index], self.at_entry[index])

        starts = {block.index: _used_by_exit(block) for block in unit.blocks}
        self._after = solve(starts, transfer, Live.union, rank=neg)

    def widens(self, block: Block) -> bool:
        """Whether the block may end by activating a lane."""
        return self._widens[block.index]

    def at_end(self, block: Block) -> Live:
        """After the block, but in terms of the EXEC that it ran under."""
        return self._under_old_exec(block, self._after[block.index])

    def _under_old_exec(self, block: Block, live: Live) -> Live:
        if not block.writes_exec:
            return live
        either = live.active | live.inactive
        return Live(live.scalars, either, either if self.widens(block) else live.inactive)


def _used_by_exit(block: Block) -> Live:
    if block.exit in (Exit.JUMP, Exit.CALL):
        return EVERYTHING
    return Live(scalars=3 << TARGET if block.exit in GWS_EXITS else 0)


def _summarize(unit: Unit, block: Block) -> tuple[Live, Live]:
    """What the block reads before writing it, and what it overwrites."""
    read, written = [3 << EXEC, 0, 0], [0, 0, 0]
    for instruction in block.instructions:
        template = unit.template(instruction)
        if template.indirect:
            return EVERYTHING, Live()
        for use in template.uses:
            bit = 1 << use.number(instruction.operands)
            for part in (0,) if use.lanes is None else (1, 2) if use.lanes is Lanes.ALL else (1,):
                if use.op in (Op.WRITE_SCALAR, Op.WRITE_VECTOR):
                    written[part] |= bit
                else:
                    read[part] |= bit & ~written[part]
    return Live(*read), Live(*written)


def _narrows(unit: Unit, block: Block) -> bool:
    """Whether the last instruction sets EXEC to the old EXEC and something."""
    evaluation = Evaluation(Graph(), unit.machine.wave_size)
    old, last = evaluation.exec(), block.instructions[-1]
    evaluation.run(unit.template(last), last.operands)
    new = evaluation.exec()
    return new.op is Op.AND and old in new.args
