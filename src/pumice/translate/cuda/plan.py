"""Each region as one graph, under the facts that reach it."""

from collections.abc import Callable
from typing import NamedTuple

from pumice.isa.instruction import Instruction
from pumice.semantics.ssa import Exit, Lanes, Node, Op, Type, WaitCounter, needed_by
from pumice.semantics.state import TARGET
from pumice.translate.cuda import abi
from pumice.translate.cuda.demand import Demand, Demands, Results, members
from pumice.translate.cuda.graph import Fence, Site, ThreadGraph, without_constant
from pumice.translate.cuda.program import Program, Region
from pumice.translate.cuda.registers import DirectEvaluation
from pumice.translate.cuda.traits import UNBOUNDED, Traits
from pumice.translate.division import Divisions
from pumice.translate.template import Template

_MOST_ZEROS = 10  # for the widest access, from a stack pointer that counts a whole wave's bytes
_MOST_BUFFERS = 4  # a number that grows past this in a loop is taken to go on growing


class Register(NamedTuple):
    number: int
    is_vector: bool = False

    @classmethod
    def read_by(cls, node: Node) -> "Register":
        return cls(node.args[0].detail, node.op is Op.READ_VECTOR)


class Known(NamedTuple):
    """A constant, or one half of the sum of a constant and a number in the launch."""

    constant: int
    operand: int | None = None
    half: Op = Op.LOW

    def node(self, graph: ThreadGraph) -> Node:
        whole = graph.const(Type.I64, self.constant)
        if self.operand is not None:
            whole = graph.make(Op.ADD, Type.I64, graph.operand(self.operand), whole)
        return graph.make(self.half, Type.I32, whole)


class Fact(NamedTuple):
    """Of a vector register, it holds in the lanes that matter. A mask is kept as each thread's own
    bit, and any other scalar as a word."""

    traits: Traits = Traits()
    known: Known | None = None

    @classmethod
    def of(cls, graph: ThreadGraph, node: Node) -> "Fact":
        traits = graph.traits[node]
        return cls(traits._replace(zeros=min(traits.zeros, _MOST_ZEROS)), _known(node))

    def join(self, other: "Fact") -> "Fact":
        traits = self.traits.either(other.traits)
        if traits.most > max(self.traits.most, _MOST_BUFFERS) and not self.known:
            traits = traits._replace(most=UNBOUNDED)
        return Fact(traits, self.known if self.known == other.known else None)

    def as_word(self) -> "Fact":
        return self._replace(traits=self.traits._replace(is_mask=False))


Facts = dict[Register, Fact]
_NOTHING = Fact()


def _known(node: Node) -> Known | None:
    if node.op is Op.CONST:
        return Known(node.detail)
    half, constant = without_constant(node)
    if half.op is Op.HIGH and not constant:
        whole, constant = without_constant(half.args[0])
    elif half.op is Op.LOW:
        whole = half.args[0]
        constant -= constant >> 31 << 32
    else:
        return None
    return Known(constant, whole.detail, half.op) if whole.op is Op.OPERAND else None


def _join(old: Facts, new: Facts) -> Facts:
    joined = ((n, old.get(n, _NOTHING).join(new.get(n, _NOTHING))) for n in old.keys() | new.keys())
    return {register: fact for register, fact in joined if fact != _NOTHING}


def _widened(before: Facts, after: Facts) -> Facts:
    """After a loop's first round. Its counter would take one more to be found unbounded."""
    counters = {
        register: Fact(fact.traits._replace(most=UNBOUNDED, is_quiet=False))
        for register, fact in after.items()
        if not register.is_vector and fact.known and fact.traits.most > _MOST_BUFFERS
        if before.get(register, _NOTHING).known not in (None, fact.known)
    }
    return after | counters


def _restrict(facts: Facts, demand: Demand) -> Facts:
    live = demand.scalars, demand.any_vectors
    kept = {}
    for register, fact in facts.items():
        if register.is_vector or demand.numbers >> register.number & 1:
            fact = fact.as_word()
        if live[register.is_vector] >> register.number & 1 and fact != _NOTHING:
            kept[register] = fact
    return kept


class Body(DirectEvaluation):
    graph: ThreadGraph

    def __init__(self, program: Program, graph: ThreadGraph, facts: Facts, demand: Demand) -> None:
        super().__init__(graph, program)
        self.facts = facts
        self.demand = demand
        self.writes: dict[Register, Node] = {}
        self.masks: dict[int, Node] = {}  # written as each thread's bit
        self.target: Node | None = None  # of a jump or call, from the kernel's entry
        self.successors: list[Region] = []  # without a branch that the facts rule out
        self.waits: dict[int, WaitCounter] = {}  # for zero, by the number of effects before
        self._divisions = Divisions(graph)
        self.graph.exec = self.exec()

    def initial_scalar(self, number: Node) -> Node:
        return self._initial(Op.READ_SCALAR, number)

    def initial_vector(self, number: Node, lanes: Lanes) -> Node:
        return self._initial(Op.READ_VECTOR, number)

    def _initial(self, op: Op, number: Node) -> Node:
        fact = self.facts.get(Register(number.detail, op is Op.READ_VECTOR), _NOTHING)
        if fact.known:
            return fact.known.node(self.graph)
        node = self.graph.make(op, Type.I32, number)
        self.graph.traits[node] = fact.traits
        return node

    def named(self, function: str, result: Node, *operands: Node) -> Node:
        if own := self.graph.idioms.named(function, *operands):
            return own
        if not self.program.rounds_to_nearest:
            return result
        if function == "ldexp":
            return self.graph.idioms.ldexp(*operands) or result
        return self._divisions.step(function, result, operands)

    def estimate(self, function: str, result: Node, argument: Node) -> Node:
        return self.named(function, self.graph.idioms.estimate(function, argument), argument)

    def evaluate(self, region: Region, results: Results) -> Facts:
        """Gives the facts at its end."""
        graph = self.graph
        for instruction in region.instructions:
            self.step(instruction)
        self._leave(region)
        for number, value in self.scalars.items():
            if results.scalars >> number.detail & 1:
                self.writes[Register(number.detail)] = value
        for number, value in self.active.items():
            if results.vectors >> number.detail & 1:
                value = self.whole[number] if results.merged >> number.detail & 1 else value
                self.writes[Register(number.detail, True)] = value
        return self.facts | {each: Fact.of(graph, value) for each, value in self.writes.items()}

    def step(self, instruction: Instruction) -> None:
        graph, effects = self.graph, self.program.template(instruction)
        offset = instruction.offset - self.program.source.entry
        modifiers = instruction.form.modifiers
        graph.site = Site(offset, is_coherent(effects), bool(modifiers.glc or modifiers.scope))
        super().step(instruction)
        if effects.exit is Exit.BARRIER:
            graph.make(Op.FENCE, Type.VOID, detail=Fence.BARRIER)
        counts = effects.annotated(Op.WAIT, instruction.operands) if Op.WAIT in effects.ops else {}
        for counter in (each for each, count in counts.items() if count == 0):
            self.waits[len(graph.effects)] = self.waits.get(len(graph.effects), counter) | counter

    def _leave(self, region: Region) -> None:
        graph, self.successors = self.graph, region.successors
        if region.exit in (Exit.CALL, Exit.JUMP):
            halves = (self.scalar(self.number(TARGET + n)) for n in range(2))
            target = graph.make(Op.PAIR, Type.I64, *halves)
            entry = graph.operand(abi.Launch.entry.offset)
            self.target = graph.make(Op.SUB, Type.I64, target, entry)
        elif self.condition and self.condition.op is Op.CONST and len(self.successors) == 2:
            self.successors = [self.successors[self.condition.detail]]

    def keeps_bit(self, number: int) -> bool:
        """Whether it finds that scalar register as each thread's bit."""
        return self.facts.get(Register(number), _NOTHING).traits.is_mask

    def settle(self, successors: list["Body"]) -> None:
        """Have each scalar written in the forms in which the successors expect it."""
        graph, written = self.graph, self.writes
        self.writes = {register: value for register, value in written.items() if register.is_vector}
        for successor in successors:
            for number in members(successor.demand.scalars):
                is_bit = successor.keeps_bit(number)
                if Register(number) in written or is_bit != self.keeps_bit(number):
                    value = self.scalar(self.number(number))
                    if is_bit:
                        self.masks[number] = value
                    else:
                        self.writes[Register(number)] = value
        for register, value in self.writes.items():
            high = self.writes.get(register._replace(number=register.number + 1))
            if high and high.op is Op.HIGH and graph.make(Op.LOW, Type.I32, high.args[0]) is value:
                # One sum, not two.
                self.writes[register] = graph.intern(Op.LOW, Type.I32, high.args)

    def all_writes(self) -> dict[Register, Node]:
        """With the masks."""
        return self.writes | {Register(number): value for number, value in self.masks.items()}

    def roots(self) -> list[Node]:
        exits = filter(None, (self.condition, self.target))
        return [*self.graph.effects, *self.writes.values(), *self.masks.values(), *exits]

    def nodes(self) -> list[Node]:
        return needed_by(self.roots())


def is_coherent(effects: Template) -> bool:
    return effects.ops >= {Op.FENCE, Op.LOAD}


def plan(
    program: Program, new_graph: Callable[[], ThreadGraph], start: Facts
) -> dict[Region, Body]:
    """The bodies of the regions that can be reached."""
    demands = Demands(program)
    bodies: dict[Region, Body] = {}

    def transfer(region: Region, before: Facts) -> dict[Region, Facts]:
        body = bodies[region] = Body(program, new_graph(), before, demands.at_entry[region])
        after = body.evaluate(region, demands.results[region])
        return {
            each: _restrict(
                _widened(before, after) if each is region else after, demands.at_entry[each]
            )
            for each in body.successors
        }

    program.flow(_restrict(start, demands.at_entry[program.entry]), transfer, _join)
    for body in bodies.values():
        body.settle([bodies[successor] for successor in body.successors])
    return {region: bodies[region] for region in program.regions if region in bodies}
