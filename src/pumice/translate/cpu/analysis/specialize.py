"""The second tier's view of a unit: each block as one graph, under the facts that reach it."""

from collections import Counter
from dataclasses import dataclass

from pumice.isa.instruction import EXEC, VCC
from pumice.native import abi
from pumice.semantics.ssa import ONES, Exit, Lanes, Node, Op, Type
from pumice.semantics.state import ROUNDING, split_mode
from pumice.semantics.values import Value
from pumice.translate.cpu.analysis.addresses import AddressGraph
from pumice.translate.cpu.analysis.facts import Facts, Ramp
from pumice.translate.cpu.analysis.ramps import is_affine
from pumice.translate.dataflow import solve
from pumice.translate.division import Divisions
from pumice.translate.evaluation import Evaluation
from pumice.translate.flow import Block, Unit
from pumice.translate.liveness import EVERYTHING, Live, Liveness
from pumice.translate.requests import Assumptions, Layout

_FAILURES_PER_BLOCK = 4  # after that many a block has no guards, rather than learn one at a time


class Specialized(Evaluation):
    """An evaluation that starts from facts and ends with new ones."""

    graph: AddressGraph

    def __init__(self, wave_size: int, facts: Facts) -> None:
        super().__init__(AddressGraph(wave_size), wave_size)
        self.facts = Facts(dict(facts.constants), dict(facts.ramps))
        self.trusts_hints = True
        self.rounds_to_nearest = False
        self._divisions = Divisions(self.graph)

    def initial_scalar(self, number: Node) -> Node:
        if number.constant in self.facts.constants:
            return self.number(self.facts.constants[number.detail])
        return super().initial_scalar(number)

    def initial_vector(self, number: Node, lanes: Lanes) -> Node:
        ramp = self.facts.ramps.get(number.detail) if number.op is Op.CONST else None
        if ramp is None or (ramp.stored and lanes is Lanes.ALL):
            return super().initial_vector(number, lanes)
        homes = abi.ramp_registers(number.detail)
        base, *strides = (
            self.initial_scalar(self.number(home)) if known is None else self.number(known)
            for home, known in zip(homes, (None, *ramp.strides), strict=False)
        )
        return self.graph.ramp(base, strides)

    def require(self, condition: Node, guard_site: int) -> None:
        self.graph.make(Op.REQUIRE, Type.VOID, condition, detail=guard_site)

    def likely(self, condition: Node) -> Node:
        if condition.op is Op.CONST or self.graph.guard_site is None or not self.trusts_hints:
            return condition
        self.require(condition, self.graph.guard_site)
        return self.graph.const(Type.BOOL, 1)

    def shortcut(self, condition: Node) -> Node:
        hint = self.likely(condition)
        return hint if hint.op is Op.CONST else super().shortcut(condition)

    def named(self, function: str, result: Node, *operands: Node) -> Node:
        if not self.rounds_to_nearest:
            return result
        if function == "ldexp":
            return self.graph.make(Op.LDEXP, result.type, *operands)
        return self._divisions.step(function, result, operands)

    def estimate(self, function: str, result: Node, argument: Node) -> Node:
        return self.named(function, result, argument)

    def start(self, guards_exec: bool) -> None:
        if guards_exec and self.exec().op is not Op.CONST:
            self.require(Value(self.graph, self.exec()).eq(-1).node, abi.EXEC_GUARD)
            for half in range(self.wave_size // 32):
                self.facts.constants[EXEC + half] = ONES[Type.I32]
        self.graph.exec = self.exec()
        if self.graph.exec.constant == ONES[self.graph.exec.type]:
            ramps = self.facts.ramps.items()
            self.facts.ramps = {n: ramp._replace(stored=False) for n, ramp in ramps}

    def finish(self, live: Live, widens: bool, indirect: bool) -> Facts:
        """Commit what is live, ramps as their base and strides, and give the facts that follow."""
        after = Facts(dict(self.facts.constants), dict(self.facts.ramps))
        if indirect:
            self.commit_all()
            written = {number.constant for number in self.scalars}
            kept = after.constants.items()
            safe = VCC if None in written else 0
            return Facts({n: v for n, v in kept if safe <= n < abi.PROBES and n not in written})
        for number, value in self.scalars.items():
            after.constants.pop(number.detail, None)
            if live.scalars >> number.detail & 1:
                self.commit(Op.WRITE_SCALAR, number, value)
                if value.op is Op.CONST:
                    after.constants[number.detail] = value.detail
        for number, active in self.active.items():
            register = number.detail
            after.ramps.pop(register, None)
            if (live.active | live.inactive) >> register & 1:
                value = self.whole[number] if live.inactive >> register & 1 else active
                if not is_affine(value):
                    self.commit(Op.WRITE_VECTOR, number, value)
                if is_affine(value) or is_affine(active):
                    after.ramps[register] = self._keep_ramp(register, value, active)
        if widens:
            after.ramps = {n: ramp for n, ramp in after.ramps.items() if not ramp.stored}
        return after

    def _keep_ramp(self, register: int, value: Node, active: Node) -> Ramp:
        parts = self.graph.parts(value if is_affine(value) else active)
        homes = abi.ramp_registers(register)
        for index, (home, part) in enumerate(zip(homes, parts, strict=False)):
            if index == 0 or part.op is not Op.CONST:
                self.commit(Op.WRITE_SCALAR, self.number(home), part)
        return Ramp(tuple(stride.constant for stride in parts[1:]), stored=not is_affine(value))

    def weaken(self, wanted: Facts, live: Live) -> None:
        """Bring the wave record from this evaluation's facts to fewer or vaguer ones."""
        for register, ramp in self.facts.ramps.items():
            if not (live.active | live.inactive) >> register & 1:
                continue
            number, goal = self.number(register), wanted.ramps.get(register)
            if not ramp.stored and (goal is None or goal.stored):
                self.commit(Op.WRITE_VECTOR, number, self.vector(number, Lanes.ALL))
            homes, goals = abi.ramp_registers(register)[1:], goal.strides if goal else ()
            for home, have, want in zip(homes, ramp.strides, goals, strict=False):
                if have is not None and want is None:
                    self.commit(Op.WRITE_SCALAR, self.number(home), self.number(have))


@dataclass
class Body:
    evaluation: Specialized
    after: Facts
    successors: list[int]  # without a branch that the facts rule out


class Plan:
    """The facts at each block that compiled code can reach, and the bodies of those it has seen."""

    def __init__(self, unit: Unit, layout: Layout, assumed: Assumptions) -> None:
        self.unit = unit
        self.liveness = Liveness(unit)
        self.bodies: dict[int, Body] = {}
        self._assumed = assumed
        owners = {
            block.first + n: (block, instruction)
            for block in unit.blocks
            for n, instruction in enumerate(block.instructions)
        }
        self._failures = Counter(owners[number][0].index for number in assumed.failed)
        # A hint that is wrong once, such as "this buffer is scratch", is wrong all over the unit.
        self._trusts_hints = not any(
            Op.LIKELY in unit.template(owners[n][1]).ops for n in assumed.failed
        )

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
        unit, assumed = self.unit, self._assumed
        evaluation = Specialized(unit.machine.wave_size, facts)
        evaluation.trusts_hints = self._trusts_hints
        evaluation.rounds_to_nearest = (ROUNDING, 0) in unit.fixed_mode
        evaluation.start(guards_exec=block.index not in assumed.divergent)
        may_guard = self._failures[block.index] < _FAILURES_PER_BLOCK
        for number, instruction in enumerate(block.instructions, block.first):
            has_guards = may_guard and number not in assumed.failed
            evaluation.graph.guard_site = number if has_guards else None
            place = instruction.place(unit.source.entry)
            evaluation.run(unit.template(instruction), instruction.operands, place)
        if assumed.stress:
            bits = Value(evaluation.graph, evaluation.scalar(evaluation.number(abi.STRESS_BITS)))
            roll = bits * (0x9E3779B1 * (2 * block.index + 1)) >> 28
            evaluation.require(roll.ne(0).node, abi.NO_GUARD)
        live, widens = self.liveness.at_end(block), self.liveness.widens(block)
        after = evaluation.finish(live, widens, block.is_indirect)
        successors = [] if block.exit is Exit.CALL else block.successors
        if block.exit is Exit.BRANCH and evaluation.condition and len(successors) == 2:
            taken = evaluation.condition.constant
            successors = successors if taken is None else [successors[taken]]
        return Body(evaluation, after, successors)
