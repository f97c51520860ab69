"""Evaluating a trace from the facts at its head, with guards, to the facts at its end."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from pumice.isa.instruction import EXEC, VCC
from pumice.native import abi
from pumice.semantics.ssa import ONES, Lanes, Node, Op, Type
from pumice.semantics.values import Value
from pumice.translate.cpu.analysis.addresses import AddressGraph
from pumice.translate.cpu.analysis.all_lanes import AllLanes
from pumice.translate.cpu.analysis.facts import Facts, Ramp
from pumice.translate.cpu.analysis.pairs import are_one_value, join_whole, piece_of
from pumice.translate.cpu.analysis.ramps import is_affine
from pumice.translate.cpu.analysis.rewrites import shorts
from pumice.translate.cpu.analysis.rewrites.clamps import Clamps
from pumice.translate.cpu.analysis.rewrites.floats import Floats
from pumice.translate.cpu.analysis.rewrites.halves import half_of
from pumice.translate.cpu.analysis.rewrites.rows import Rows
from pumice.translate.evaluation import Evaluation
from pumice.translate.liveness import Live


class Specialized(Evaluation):
    """An evaluation that starts from facts and ends with new ones."""

    graph: AddressGraph
    new_graph = AddressGraph

    def __init__(self, wave_size: int, facts: Facts) -> None:
        super().__init__(self.new_graph(wave_size), wave_size)
        self.facts = facts.copy()
        self.trusts_hints = True
        self.range_site: int | None = None  # for the guards of `inside`, if it may guess
        self.rows = Rows(self.graph)
        self.clamps = Clamps(self.graph)
        self.floats = Floats(self.graph)
        shorts.add_rewrites(self.graph)
        self.graph.add_rewrite(partial(join_whole, self.graph), Op.PAIR)
        self.graph.add_rewrite(piece_of, Op.PIECE)
        self.graph.add_rewrite(partial(half_of, self.graph), Op.LOW, Op.HIGH)

    def initial_scalar(self, number: Node) -> Node:
        if number.constant in self.facts.constants:
            return self.number(self.facts.constants[number.detail])
        return super().initial_scalar(number)

    def initial_vector(self, number: Node, lanes: Lanes) -> Node:
        if number.op is not Op.CONST:
            return super().initial_vector(number, lanes)
        for half, op in enumerate((Op.LOW, Op.HIGH)):
            if number.detail - half in self.facts.pairs:
                return self.graph.make(op, Type.I32, self._read_pair(number.detail - half))
        ramp = self.facts.ramps.get(number.detail)
        if ramp is None or (ramp.stored and lanes is Lanes.ALL):
            return super().initial_vector(number, lanes)
        homes = abi.ramp_registers(number.detail)
        base, *strides = (
            self.initial_scalar(self.number(home)) if known is None else self.number(known)
            for home, known in zip(homes, (ramp.constant, *ramp.strides), strict=False)
        )
        return self.graph.ramp(base, strides)

    def _read_pair(self, register: int) -> Node:
        numbers = self.number(register), self.number(register + 1)
        pieces = (self.graph.make(Op.READ_VECTOR, Type.I32, number) for number in numbers)
        return self.graph.make(Op.JOIN, Type.I64, *pieces)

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

    def inside(self, condition: Node) -> Node:
        if self.range_site is None or not condition.varying:
            return condition
        test = AllLanes(self.graph).are(condition, True)
        if test is None or test.node.constant == 0:
            return condition
        self.require(test.node, self.range_site)
        return self.graph.const(Type.BOOL, 1)

    def named(self, function: str, result: Node, *operands: Node) -> Node:
        return self.floats.named(function, result, operands)

    def estimate(self, function: str, result: Node, argument: Node) -> Node:
        return self.floats.estimate(function, result, argument)

    def start_block(self, guards_exec: bool) -> None:
        self.condition = None
        if guards_exec and self.exec().op is not Op.CONST:
            self.require(Value(self.graph, self.exec()).eq(-1).node, abi.EXEC_GUARD)
            for half in range(EXEC, EXEC + self.wave_size // 32):
                if self.number(half) in self.scalars:
                    self.scalars[self.number(half)] = self.number(-1)
                else:
                    self.facts.constants[half] = ONES[Type.I32]
        self.graph.exec = self.exec()
        if self.graph.exec.constant == ONES[self.graph.exec.type]:
            self.whole = dict(self.active)
            ramps = self.facts.ramps.items()
            self.facts.ramps = {n: ramp._replace(stored=False) for n, ramp in ramps}

    def end_block(self, live: Live, widens: bool) -> None:
        """Forget the inactive lanes that are dead, and what holds only until more are active."""
        for number, active in self.active.items():
            if number.op is Op.CONST and not live.inactive >> number.detail & 1:
                self.whole[number] = active
        if widens:
            self.active = dict(self.whole)
            self.facts.ramps = {n: ramp for n, ramp in self.facts.ramps.items() if not ramp.stored}

    def expect_branch(self, is_taken: bool) -> None:
        assert self.condition
        condition = Value(self.graph, self.condition)
        self.require((condition if is_taken else ~condition).node, abi.NO_GUARD)

    def finish_indirect(self) -> Facts:
        """Commit everything, and give the constants that cannot have been written."""
        self.commit_all()
        written = {number.constant for number in self.scalars}
        kept, safe = self.facts.constants.items(), VCC if None in written else 0
        return Facts({n: v for n, v in kept if safe <= n < abi.PROBES and n not in written})

    def finish(self, live: Live, possible_pairs: Collection[int]) -> Facts:
        """Commit what is live, ramps as their base and strides, and give the facts that follow."""
        after = self.facts.copy()
        for number, value in self.scalars.items():
            after.constants.pop(number.detail, None)
            if live.scalars >> number.detail & 1:
                self.commit(Op.WRITE_SCALAR, number, value)
                if value.op is Op.CONST:
                    after.constants[number.detail] = value.detail
        written = {number.detail for number in self.active}
        broken = {n for n in self.facts.pairs if not written.isdisjoint((n, n + 1))}
        changed = written | broken | {n + 1 for n in broken}
        after.ramps = {n: ramp for n, ramp in after.ramps.items() if n not in changed}
        values = {n: self._lanes_of(n, live) for n in sorted(changed) if live.has_vector(n)}
        made = {
            n
            for n in possible_pairs
            if n in values and n + 1 in values and are_one_value(values[n], values[n + 1])
        }
        for register in sorted(made):
            self._commit_pair(register, values.pop(register), values.pop(register + 1))
        for register, value in values.items():
            active = self.vector(self.number(register), Lanes.ACTIVE)
            is_kept = is_affine(active) and not self._multiplies_strides(register, active)
            if not is_affine(value) or not is_kept:
                self.commit(Op.WRITE_VECTOR, self.number(register), value)
            if is_kept:
                after.ramps[register] = self._keep_ramp(register, value, active)
        return replace(after, pairs=after.pairs - broken | made)

    def _multiplies_strides(self, register: int, ramp: Node) -> bool:
        """As a random number generator's loop does. Its lanes are quicker than its strides."""
        stride = self.graph.parts(ramp)[1]
        own = self.initial_scalar(self.number(abi.ramp_registers(register)[1]))
        return stride.op is Op.MUL and own in stride.args

    def _lanes_of(self, register: int, live: Live) -> Node:
        lanes = Lanes.ALL if live.inactive >> register & 1 else Lanes.ACTIVE
        return self.vector(self.number(register), lanes)

    def _commit_pair(self, register: int, low: Node, high: Node) -> None:
        whole = self.graph.make(Op.PAIR, Type.I64, low, high)
        for n in range(2):
            piece = self.graph.make(Op.PIECE, Type.I32, whole, detail=n)
            self.commit(Op.WRITE_VECTOR, self.number(register + n), piece)

    def _keep_ramp(self, register: int, value: Node, active: Node) -> Ramp:
        ramp = value if is_affine(value) else active
        parts = self.graph.parts(ramp)
        homes = abi.ramp_registers(register)
        for index, (home, part) in enumerate(zip(homes, parts, strict=False)):
            if index == 0 or part.op is not Op.CONST:
                self.commit(Op.WRITE_SCALAR, self.number(home), part)
        strides = tuple(stride.constant for stride in parts[1:])
        return Ramp(strides, not is_affine(value), parts[0].constant)

    def weaken(self, wanted: Facts, live: Live) -> None:
        """Bring the wave record from this evaluation's facts to those that a successor has."""

        def whole(register: int) -> Node:
            return self.vector(self.number(register), Lanes.ALL)

        joined = wanted.pairs - self.facts.pairs
        stale = {n + half for n in self.facts.pairs - wanted.pairs for half in range(2)}
        for register, ramp in self.facts.ramps.items():
            goal = wanted.ramps.get(register)
            if not ramp.stored and (goal is None or goal.stored):
                stale.add(register)
            homes, goals = abi.ramp_registers(register)[1:], goal.strides if goal else ()
            for home, have, want in zip(homes, ramp.strides, goals, strict=False):
                if have is not None and want is None:
                    self.commit(Op.WRITE_SCALAR, self.number(home), self.number(have))
        for register in sorted(joined):
            self._commit_pair(register, whole(register), whole(register + 1))
            stale -= {register, register + 1}
        for register in filter(live.has_vector, sorted(stale)):
            self.commit(Op.WRITE_VECTOR, self.number(register), whole(register))
