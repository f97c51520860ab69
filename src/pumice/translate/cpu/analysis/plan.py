"""The second tier's view of a unit: each trace as one graph, under the facts that reach it."""

from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise

from pumice.semantics.ssa import ACCESSES, Exit
from pumice.semantics.state import split_mode
from pumice.translate.cpu.analysis.addresses import is_direct
from pumice.translate.cpu.analysis.blocks import Evaluator
from pumice.translate.cpu.analysis.facts import Facts, id_ramps
from pumice.translate.cpu.analysis.lane_loops import LaneLoop, find_lane_loop
from pumice.translate.cpu.analysis.loops import Loops, LoopTrace
from pumice.translate.cpu.analysis.pairs import possible_pairs
from pumice.translate.cpu.analysis.ramps import lanewise_work
from pumice.translate.cpu.analysis.specialize import Specialized
from pumice.translate.cpu.analysis.traces import Traces
from pumice.translate.dataflow import predecessors, solve
from pumice.translate.flow import Block, Unit
from pumice.translate.liveness import EVERYTHING
from pumice.translate.requests import Assumptions, Layout

_HEAVY_ROUND = 40  # lanewise nodes, beside which a loop's own work no longer matters


@dataclass
class Body:
    """A trace."""

    last: Block
    evaluation: Specialized
    after: Facts
    successors: list[int]  # without a branch that the facts rule out
    length: int  # in instructions
    rounds: int = 1  # of its loop


def _is_worth_having(loop: Body) -> bool:
    """Not if its time would go to gathers anyway, or to the arithmetic of unrolled rounds."""
    nodes = loop.evaluation.nodes()
    if any(node.op in ACCESSES and not is_direct(node) for node in nodes):
        return False
    return loop.rounds <= 1 or lanewise_work(nodes) < _HEAVY_ROUND * loop.rounds


class Plan:
    """The facts at the head of each trace, and the bodies of those that have been seen to run."""

    def __init__(
        self, unit: Unit, layout: Layout, assumed: Assumptions, slice_width: int = 8
    ) -> None:
        self.unit = unit
        self._evaluator = Evaluator(unit, assumed.failed, slice_width)
        self.liveness, self._failures = self._evaluator.liveness, self._evaluator.failures
        self.bodies: dict[int, Body] = {}
        self.loop_bodies: dict[int, Body] = {}
        self.lane_loops: dict[int, tuple[LaneLoop, Body]] = {}
        self._assumed = assumed
        self._before = predecessors({block.index: block.successors for block in unit.blocks})
        self._lane_loop = cache(partial(find_lane_loop, unit, self.liveness))
        self._traces = Traces(unit, assumed)
        self._pairs = possible_pairs(unit, assumed.seen)
        self._loops = Loops(unit, assumed, self._traces, bool(self._failures.edges)).traces

        mode = split_mode(unit.source.mode)
        first = self._entering(unit.entry, Facts(mode, id_ramps(layout)))
        returns = {index: self._entering(index, Facts(mode)) for index in unit.return_points}
        self.facts = solve({unit.entry: first} | returns, self._transfer, Facts.join)
        self.has_barrier = any(body.last.exit is Exit.BARRIER for body in self.bodies.values())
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
        bodies = [self._evaluate(self.unit.blocks[index], facts)]
        self.bodies[index] = bodies[0]
        self.loop_bodies.pop(index, None)
        if index in self._loops and (body := self._evaluate_loop(self._loops[index], facts)):
            bodies.append(body)
            self.loop_bodies[index] = body
        self.lane_loops.pop(index, None)
        if self._may_gather(index) and (loop := self._lane_loop(index)):
            bodies.append(self._before_lanes(loop, facts))
            self.lane_loops[index] = loop, bodies[-1]
        flows: dict[int, Facts] = {}
        for body in bodies:
            for successor in body.successors:
                after = self._entering(successor, body.after)
                flows[successor] = flows[successor].join(after) if successor in flows else after
        return flows

    def _may_gather(self, index: int) -> bool:
        """Whether a loop may start there, in which lanes are missing and lie apart."""
        if len(self._before[index]) < 2 or index not in self._assumed.divergent:
            return False
        effects = self.bodies[index].evaluation.graph.effects
        return not any(node.op in ACCESSES and node.detail.affine for node in effects)

    def _before_lanes(self, loop: LaneLoop, facts: Facts) -> Body:
        """The code that puts each register's lanes in its memory, and the facts after the loop."""
        evaluation = Specialized(self.unit.machine.wave_size, facts)
        evaluation.weaken(Facts(), EVERYTHING)
        ramps = {n: ramp for n, ramp in facts.ramps.items() if not ramp.stored}
        after = Facts(facts.constants, ramps).restrict(EVERYTHING.without(loop.written))
        return Body(loop.last, evaluation, after, [loop.end], 0)

    def _entering(self, index: int, facts: Facts) -> Facts:
        facts = facts.restrict(self.liveness.at_entry[index])
        return Facts(facts.constants) if self.unit.blocks[index].is_indirect else facts

    def _evaluate(self, block: Block, facts: Facts) -> Body:
        evaluation, trace = self._start(facts), []
        while True:
            trace.append(block)
            successors = self._evaluator.add(block, evaluation, self._assumed)
            if not (onward := self._traces.onward(trace, successors)):
                return self._finish(trace, evaluation, successors)
            if len(successors) > 1:
                evaluation.expect_branch(is_taken=onward.index == block.target)
            block = onward

    def _evaluate_loop(self, trace: LoopTrace, facts: Facts) -> Body | None:
        """Nothing, if the facts rule it out or it would gain little."""
        evaluation = self._start(facts)
        # An access whose guards fail for some waves costs those no more than the ordinary trace.
        failed = self._assumed.failed - self._failures.loads
        if not trace.rounds:  # and only the waves at an edge need their clamps and divisions
            failed -= self._failures.edges
        assumed = self._assumed._replace(divergent=trace.divergent, failed=failed)
        for block, onward in pairwise(trace.blocks):
            if onward.index not in (successors := self._evaluator.add(block, evaluation, assumed)):
                return None
            if len(successors) > 1:
                evaluation.expect_branch(is_taken=onward.index == block.target)
        successors = self._evaluator.add(trace.blocks[-1], evaluation, assumed)
        body = replace(self._finish(trace.blocks, evaluation, successors), rounds=trace.rounds)
        return body if _is_worth_having(body) else None

    def _start(self, facts: Facts) -> Specialized:
        return self._evaluator.prepare(Specialized(self.unit.machine.wave_size, facts))

    def _finish(self, trace: list[Block], evaluation: Specialized, successors: list[int]) -> Body:
        if (last := trace[-1]).is_indirect:
            after = evaluation.finish_indirect()
        else:
            after = evaluation.finish(self.liveness.at_end(last), self._pairs)
        length = sum(len(block.instructions) for block in trace)
        return Body(last, evaluation, after, successors, length)
