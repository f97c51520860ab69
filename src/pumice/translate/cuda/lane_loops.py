"""Divergent loops in which each lane can go its own way.

AMD's compiler turns a lane's branches into arithmetic on masks. Following one lane through that,
with the bits that it is known to have, gives the branches back. NVIDIA's compiler then sees an
ordinary loop, with no votes in it.

A lane on its own skips code that its wave would have run with the lane inactive. That is sound only
if nothing that such a detour could have changed ever matters, which is what is proved here. Code
that writes any but private memory is left to the whole warp, since lanes may count on lockstep.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from pumice.isa.instruction import EXEC
from pumice.semantics.ssa import ACCESSES, Exit, Lanes, Node, Op, Space, Type, mask_type
from pumice.translate.cuda.plan import Body, Register
from pumice.translate.cuda.program import Program, Region
from pumice.translate.cuda.traits import READS
from pumice.translate.dataflow import predecessors, reach, solve

_MOST_STEPS, _LONGEST_LOOP = 400, 1500  # states; instructions


class _Unknown(Enum):
    SOUND = auto()  # the same as in the wave
    POISON = auto()


@dataclass(frozen=True)
class _Mask:
    """A mask register; as a value, the bit that it had when a detour began."""

    number: int


_Bit = bool | _Unknown | _Mask
_Place = Register | _Mask


class State(NamedTuple):
    """What is known of one lane at the start of a region."""

    region: Region
    bits: frozenset[tuple[int, bool]]  # by mask register
    poisoned: frozenset[_Place]  # which may differ from the wave's


Way = dict[bool, State]  # the state that follows, by the lane's bit of EXEC; empty if none can


class Walk(NamedTuple):
    """All that can happen to a lane of one half of the wave."""

    entry: Way
    steps: dict[State, list[Way]]  # for each of the region's successors


class LaneLoop(NamedTuple):
    end: Region
    halves: list[Walk]


class _UnprovenError(Exception):
    pass


def tested_mask(body: Body) -> tuple[Node, bool] | None:
    """The mask that a branch tests, and whether it is taken if any bit is set."""
    node = body.condition
    if not node or len(body.successors) != 2:
        return None
    is_negated = node.op is Op.XOR and node.args[1].constant == 1
    node = node.args[0] if is_negated else node
    if node.op is not Op.ICMP or node.detail not in ("eq", "ne") or node.args[1].constant != 0:
        return None
    is_mask = body.graph.traits[node.args[0]].is_mask
    return (node.args[0], (node.detail == "ne") != is_negated) if is_mask else None


def _combine(op: Op, a: _Bit, b: _Bit) -> _Bit:
    for known, other in ((a, b), (b, a)):
        if isinstance(known, bool):
            if known == (op is Op.AND):
                return other
            if op is not Op.XOR:
                return known
            if isinstance(other, bool):
                return not other
    if op is not Op.XOR and a == b:
        return a
    return _Unknown.POISON if _Unknown.POISON in (a, b) else _Unknown.SOUND


class _Lane:
    """One lane's way through a region."""

    def __init__(
        self, body: Body, half: int, bits: Mapping[int, _Bit], poisoned: frozenset[_Place]
    ) -> None:
        self._body = body
        self._half = half
        self._bits = bits
        self._poisoned = poisoned
        self._values: dict[tuple[Node, int], _Bit] = {}
        assert body.graph.exec
        self.is_active = self.bit(body.graph.exec, half)

    def owns(self, number: int) -> bool:
        """Whether a mask register is for this half of the wave."""
        return self._body.wave_size == 32 or number % 2 == self._half

    def bit(self, node: Node, dword: int = 0) -> _Bit:
        """A condition, or the lane's bit of one dword of a mask."""
        if (node, dword) not in self._values:
            self._values[node, dword] = self._find_bit(node, dword)
        return self._values[node, dword]

    def _find_bit(self, node: Node, dword: int) -> _Bit:
        args, is_condition = node.args, node.type is Type.BOOL
        if node.op is Op.CONST:
            word = node.detail >> 32 * dword & 0xFFFFFFFF
            return bool(word) if is_condition or word in (0, 0xFFFFFFFF) else _Unknown.SOUND
        if node.op is Op.LANE_BIT:
            return self.bit(args[0], self._half)
        if not is_condition and not self._body.graph.traits[node].is_mask:
            return self._word(node)
        match node.op:
            case Op.READ_SCALAR:
                return self.register(args[0].detail)
            case Op.BALLOT:
                return self.bit(args[0]) if dword == self._half else _Unknown.POISON
            case Op.LOW | Op.HIGH:
                return self.bit(args[0], node.op is Op.HIGH)
            case Op.PAIR:
                return self.bit(args[dword])
            case Op.AND | Op.OR | Op.XOR:
                return _combine(node.op, *(self.bit(arg, dword) for arg in args))
            case Op.SELECT if not is_condition:
                return self._worst(self.bit(args[0]), *(self.bit(arg, dword) for arg in args[1:]))
        return self._worst(*map(self.value, args))

    def register(self, number: int) -> _Bit:
        if _Mask(number) in self._poisoned or not self.owns(number):
            return _Unknown.POISON
        return self._bits.get(number, _Unknown.SOUND)

    def _worst(self, *values: _Bit) -> _Unknown:
        return _Unknown.POISON if _Unknown.POISON in values else _Unknown.SOUND

    def value(self, node: Node) -> _Bit:
        """Of a node as data. A whole mask has the other lanes' bits."""
        return _Unknown.POISON if self._body.graph.traits[node].is_mask else self.bit(node)

    def _word(self, node: Node) -> _Unknown:
        if node.op in READS:
            return _Unknown.POISON if Register.read_by(node) in self._poisoned else _Unknown.SOUND
        if node.op is Op.SELECT and isinstance(choice := self.bit(node.args[0]), bool):
            return self._worst(self.value(node.args[1 if choice else 2]))
        if node.op in ACCESSES:
            mask, *operands = node.args
            return self._worst(self.bit(mask, self._half), *map(self.value, operands))
        return self._worst(*map(self.value, node.args))

    def masks(self) -> dict[int, _Bit]:
        """Those that it writes."""
        return {n: self.bit(node) for n, node in self._body.masks.items() if self.owns(n)}


class _Prover:
    def __init__(self, bodies: Mapping[Region, Body], members: set[Region], half: int) -> None:
        self._bodies = bodies
        self._members = members
        self._half = half
        self._exec = EXEC + half

    def explore(self, head: Region) -> Walk:
        """States at the head are merged, lest the loop's first round be a copy of its own."""
        self._head = head
        self._at_head: dict[bool, State] = {}
        while True:
            before = dict(self._at_head)
            entry, steps = walk = Walk(self._arrive(head, {}, set()), {})
            pending = list(entry.values())
            while pending and len(steps) < _MOST_STEPS:
                if (state := pending.pop()) not in steps and state.region in self._members:
                    steps[state] = self._step(state)
                    pending += (each for way in steps[state] for each in way.values())
            if before == self._at_head:
                if pending:
                    raise _UnprovenError
                return walk

    def _step(self, state: State) -> list[Way]:
        body = self._bodies[state.region]
        lane = _Lane(body, self._half, dict(state.bits), state.poisoned)
        for access in body.graph.effects:
            is_made = access.detail.scalar or lane.bit(access.args[0], self._half) is not False
            if is_made and lane.value(access) is _Unknown.POISON:
                raise _UnprovenError
        bits: dict[int, _Bit] = {**dict(state.bits), **lane.masks()}
        poisoned = set(state.poisoned) - {_Mask(number) for number in body.masks}
        poisoned |= {_Mask(n) for n, bit in bits.items() if bit is _Unknown.POISON}
        for register, node in body.writes.items():
            if lane.is_active is not False or not register.is_vector:
                is_poison = lane.value(node) is _Unknown.POISON
                (poisoned.add if is_poison else poisoned.discard)(register)

        test = tested_mask(body)
        own = lane.bit(test[0], self._half) if test else body.condition and lane.bit(body.condition)
        if own is _Unknown.POISON or (test and test[0].type is not mask_type(body.wave_size)):
            raise _UnprovenError
        ways: list[Way] = []
        for index, successor in enumerate(body.successors):
            is_set = bool(index) == (test[1] if test else True)
            if len(body.successors) == 2 and own is (not is_set):
                ways.append({})
            elif test and not is_set:
                changed = self._detour(body.successors[1 - index], successor, bits)
                ways.append(self._arrive(successor, bits, poisoned | changed))
            else:
                ways.append(self._arrive(successor, bits, poisoned))
        return ways

    def _arrive(self, region: Region, bits: Mapping[int, _Bit], poisoned: set[_Place]) -> Way:
        body = self._bodies[region]
        kept = frozenset(place for place in poisoned if _matters(body, place))
        known = {
            number: bit
            for number, bit in bits.items()
            if isinstance(bit, bool) and _matters(body, _Mask(number)) and _Mask(number) not in kept
        }
        is_active = _Lane(body, self._half, known, kept).is_active
        if region not in self._members:
            if kept:
                raise _UnprovenError
            return {True: State(region, frozenset(), kept)}
        is_mask = _matters(body, _Mask(self._exec))
        if not isinstance(is_active, bool) and (is_active is _Unknown.POISON or not is_mask):
            raise _UnprovenError
        states = {}
        for bit in [is_active] if isinstance(is_active, bool) else [False, True]:
            pairs = (known | {self._exec: bit} if is_mask else known).items()
            state = State(region, frozenset(pairs), kept)
            if region is self._head:
                old = self._at_head.get(bit, state)
                state = State(region, old.bits & state.bits, old.poisoned | kept)
                self._at_head[bit] = state
            states[bit] = state
        return states

    def _detour(self, start: Region, end: Region, before: Mapping[int, _Bit]) -> set[_Place]:
        """What the wave may change on its way from `start` to `end`, for other lanes' sake."""
        first = {n: bit for n, bit in before.items() if isinstance(bit, bool)}
        changed: set[_Place] = set()

        def transfer(region: Region, bits: _Originals) -> dict[Region, _Originals]:
            if region is end:
                return {}
            body = self._bodies[region]
            lane = _Lane(body, self._half, bits, frozenset())
            if region not in self._members or lane.is_active is not False:
                raise _UnprovenError
            changed.update(register for register in body.writes if not register.is_vector)
            return dict.fromkeys(body.successors, _Originals(bits | lane.masks()))

        states = solve({start: _Originals(first)}, transfer, _Originals.join, lambda x: x.index)
        last = states.get(end, _Originals()).items()
        return changed | {_Mask(n) for n, bit in last if bit != first.get(n, _Mask(n))}


class _Originals(dict[int, _Bit]):
    """Bits during a detour. One that it has not written is as it was."""

    def get(self, number: int, _: object = None) -> _Bit:
        return super().get(number, _Mask(number))

    def join(self, other: "_Originals") -> "_Originals":
        pairs = ((n, self.get(n), other.get(n)) for n in self.keys() | other.keys())
        return _Originals({n: a if a == b else _Unknown.POISON for n, a, b in pairs})


def _matters(body: Body, place: _Place) -> bool:
    """Whether a region can see it."""
    if isinstance(place, Register) and place.is_vector:
        return bool(body.demand.any_vectors >> place.number & 1)
    fact = body.facts.get(Register(place.number))
    is_read = body.demand.scalars >> place.number & 1 and not (fact and fact.known)
    return bool(is_read) and body.keeps_bit(place.number) == isinstance(place, _Mask)


def _is_private(effect: Node) -> bool:
    return effect.op in (Op.LOAD, Op.STORE) and effect.detail.space is Space.PRIVATE


class LaneLoops:
    """`is_plain` says that a load needs neither a vote on a check nor a shuffle."""

    def __init__(
        self,
        program: Program,
        bodies: Mapping[Region, Body],
        is_plain: Callable[[Body, Node], bool],
    ) -> None:
        self._program = program
        self._bodies = bodies
        self._is_plain = is_plain
        self._predecessors = predecessors({each: body.successors for each, body in bodies.items()})
        self._read_only = {region for region in bodies if self._is_read_only(region)}

    def _is_read_only(self, region: Region) -> bool:
        """Whether it only computes, loads and uses private memory, each lane for itself."""
        body = self._bodies[region]
        if region.exit not in (Exit.NEXT, Exit.BRANCH):
            return False
        for each in self._program.templates([region]):
            uses_all = any(use.lanes is Lanes.ALL for use in each.uses)
            if uses_all or each.ops & {Op.PERMUTE, Op.PUSH, Op.FENCE}:
                return False
        shared = (node for node in body.graph.effects if not _is_private(node))
        return all(node.op is Op.LOAD and self._is_plain(body, node) for node in shared)

    def at(self, head: Region) -> LaneLoop | None:
        """The loop that starts there, if lanes leave it one by one."""
        for end, members in self._candidates(head):
            try:
                halves = range(self._program.wave_size // 32)
                provers = (_Prover(self._bodies, members, half) for half in halves)
                return LaneLoop(end, [prover.explore(head) for prover in provers])
            except (_UnprovenError, RecursionError):
                continue
        return None

    def _onward(self, region: Region) -> list[Region]:
        return self._bodies[region].successors if region in self._read_only else []

    def _before(self, head: Region) -> set[Region]:
        """What can be reached without passing it, such as the rest of an outer loop."""

        def onward(region: Region) -> list[Region]:
            return [] if region is head else self._bodies[region].successors

        return reach([self._program.entry], onward) - {head}

    def _candidates(self, head: Region) -> Iterator[tuple[Region, set[Region]]]:
        """The loop alone; then with the read-only code that follows, where its flags are read."""
        if len(self._predecessors[head]) < 2 or head not in self._read_only:
            return
        ahead = reach([head], self._onward)
        latches = list(ahead & self._read_only & set(self._predecessors[head]) - self._before(head))
        behind = reach(latches, lambda x: [] if x is head else self._predecessors[x])
        loop = ahead & behind
        exits = [each for each in loop if not loop.issuperset(self._bodies[each].successors)]
        is_divergent = any(tested_mask(self._bodies[each]) for each in exits)
        if not loop <= self._read_only or not is_divergent:
            return
        # With one load and no other branch, two lanes side by side hide more than votes cost.
        loads = sum(len(self._bodies[each].graph.effects) for each in loop)
        branches = sum(len(self._bodies[each].successors) == 2 for each in loop)
        if (self._program.wave_size, loads, branches) == (64, 1, 1):
            return
        for members in dict.fromkeys(map(frozenset, (loop, ahead & self._read_only))):
            ends = {to for each in members for to in self._bodies[each].successors} - members
            length = sum(len(each.instructions) for each in members)
            if len(ends) == 1 and length <= _LONGEST_LOOP:
                yield ends.pop(), set(members)
