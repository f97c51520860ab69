"""The second tier's view of a unit: each trace as one graph, under the facts that reach it."""

from collections import Counter
from dataclasses import dataclass

from pumice.native import abi
from pumice.semantics.ssa import ONES, Exit, Op, Type
from pumice.semantics.state import ROUNDING, split_mode
from pumice.semantics.values import Value
from pumice.translate.cpu.analysis.clamps import may_clamp
from pumice.translate.cpu.analysis.facts import Facts, Ramp
from pumice.translate.cpu.analysis.pairs import possible_pairs
from pumice.translate.cpu.analysis.specialize import Specialized
from pumice.translate.cpu.analysis.tallies import tally
from pumice.translate.cpu.analysis.traces import Traces
from pumice.translate.cpu.matrices.packing import packed_template
from pumice.translate.dataflow import solve
from pumice.translate.flow import Block, Unit
from pumice.translate.liveness import EVERYTHING, Liveness
from pumice.translate.requests import Assumptions, Layout

_FAILURES_PER_BLOCK = 4  # after that many a block has no guards, rather than learn one at a time


@dataclass
class Body:
    """A trace."""

    last: Block
    evaluation: Specialized
    after: Facts
    successors: list[int]  # without a branch that the facts rule out


class Plan:
    """The facts at the head of each trace, and the bodies of those that have been seen to run."""

    def __init__(self, unit: Unit, layout: Layout, assumed: Assumptions) -> None:
        self.unit = unit
        self.liveness = Liveness(unit)
        self.bodies: dict[int, Body] = {}
        self._assumed = assumed
        self._traces = Traces(unit, assumed)
        self._pairs = possible_pairs(unit, assumed.seen)
        owners = {
            block.first + n: (block, instruction)
            for block in unit.blocks
            for n, instruction in enumerate(block.instructions)
        }
        clamps = {number for number in assumed.failed if may_clamp(owners[number][1].form)}
        self._failures = Counter(owners[number][0].index for number in assumed.failed - clamps)
        # A hint that is wrong once, such as "this buffer is scratch", is wrong all over the unit.
        # So is the guess that waves lie away from the edges.
        self._trusts_hints = not any(
            Op.LIKELY in unit.template(owners[n][1]).ops for n in assumed.failed
        )
        self._skips_clamps = not clamps

        mode = split_mode(unit.source.mode)
        ids = {n: Ramp(tuple(s & ONES[Type.I32] for s in each)) for n, each in enumerate(layout)}
        first = self._entering(unit.entry, Facts(mode, ids))
        returns = {index: self._entering(index, Facts(mode)) for index in unit.return_points}
        self.facts = solve({unit.entry: first} | returns, self._transfer, Facts.join)
        # Whether a new wave needs no more than its ids' bases: no loop has weakened the entry.
        self.starts_plainly = (
            bool(layout)
            and self.facts[unit.entry] == first
            and not unit.blocks[unit.entry].is_indirect
        )

    def edge(self, body: Body, successor: int | None) -> Specialized:
        """The code between a body and a successor, or a jump out of the unit."""
        evaluation = Specialized(self.unit.machine.wave_size, body.after)
        if successor is None:
            evaluation.weaken(Facts(), EVERYTHING)
        else:
            evaluation.weaken(self.facts[successor], self.liveness.at_entry[successor])
        return evaluation

    def _transfer(self, index: int, facts: Facts) -> dict[int, Facts]:
        if index not in self._assumed.seen:
            return {}
        body = self.bodies[index] = self._evaluate(self.unit.blocks[index], facts)
        return {each: self._entering(each, body.after) for each in body.successors}

    def _entering(self, index: int, facts: Facts) -> Facts:
        facts = facts.restrict(self.liveness.at_entry[index])
        return Facts(facts.constants) if self.unit.blocks[index].is_indirect else facts

    def _evaluate(self, block: Block, facts: Facts) -> Body:
        evaluation = Specialized(self.unit.machine.wave_size, facts)
        evaluation.trusts_hints = self._trusts_hints
        evaluation.floats.rounds_to_nearest = (ROUNDING, 0) in self.unit.fixed_mode
        trace = []
        while True:
            trace.append(block)
            successors = self._add(block, evaluation)
            evaluation.end_block(self.liveness.at_end(block), self.liveness.widens(block))
            if not (onward := self._traces.onward(trace, successors)):
                break
            if len(successors) > 1:
                evaluation.expect_branch(is_taken=onward.index == block.target)
            block = onward
        if block.is_indirect:
            return Body(block, evaluation, evaluation.finish_indirect(), successors)
        after = evaluation.finish(self.liveness.at_end(block), self._pairs)
        return Body(block, evaluation, after, successors)

    def _add(self, block: Block, evaluation: Specialized) -> list[int]:
        """Gives the block's successors, without one that the facts rule out."""
        unit, assumed = self.unit, self._assumed
        evaluation.start_block(guards_exec=block.index not in assumed.divergent)
        before = evaluation.exec()
        may_guard = self._failures[block.index] < _FAILURES_PER_BLOCK
        skips_clamps = self._skips_clamps and before.constant == ONES[before.type]
        for number, instruction in enumerate(block.instructions, block.first):
            evaluation.clamps.are_skipped = skips_clamps and may_clamp(instruction.form)
            has_guards = may_guard and number not in assumed.failed
            evaluation.graph.guard_site = number if has_guards else None
            place = instruction.place(unit.source.entry)
            meaning = packed_template(unit.machine, instruction.form, unit.fixed_mode)
            evaluation.run(meaning, instruction.operands, place)
        if unit.source.tallies:
            tally(evaluation, block, before, unit.source.tallies)
        if assumed.stress:
            bits = Value(evaluation.graph, evaluation.scalar(evaluation.number(abi.STRESS_BITS)))
            roll = bits * (0x9E3779B1 * (2 * block.index + 1)) >> 28
            evaluation.require(roll.ne(0).node, abi.NO_GUARD)
        if block.exit is Exit.BRANCH and evaluation.condition and len(block.successors) == 2:
            taken = evaluation.condition.constant
            return block.successors if taken is None else [block.successors[taken]]
        return [] if block.exit is Exit.CALL else block.successors
