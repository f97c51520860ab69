"""An instruction in the checker's shadow unit: beside each value, which of its bits are undefined.

A shadow has three planes. One marks the bits that are undefined. The next marks those of them that
went through a computation, and are no longer a plain copy. The last is the number of their origin,
in a table that `native/tools/check/shadows.c` keeps; memory that was never written is number zero.
"""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from pumice.isa.instruction import EXEC, VECTOR_REGISTERS
from pumice.native.abi import SCALAR_SHADOWS
from pumice.semantics.dots.models import Adder
from pumice.semantics.graph import Graph, replay
from pumice.semantics.ssa import ACCESSES, BITS, Node, Note, Op, Type, Watch, mask_type
from pumice.semantics.values import U32, U64, Value, pair, select

_INTEGERS = {Type.F32: Type.I32, Type.F64: Type.I64}
_SHIFTS = {Op.SHL, Op.LSHR, Op.ASHR}
_SHUFFLES = {Op.READ_LANE, Op.PERMUTE, Op.PUSH}
_ONES = 0x01010101
# These move their first argument's bits, as their other arguments say.
_MOVES = {
    *(Op.ZEXT, Op.SEXT, Op.LOW, Op.HIGH, Op.BITCAST, Op.BITREVERSE, *_SHIFTS),
    *(Op.BALLOT, Op.LANE_BIT, *_SHUFFLES),
}


class Shadow(NamedTuple):
    undefined: Value
    computed: Value


def _bits(value: Value) -> Value:
    return value.apply(Op.BITCAST, to=_INTEGERS.get(value.node.type, value.node.type))


def _any(bits: Value) -> Value:
    return bits if bits.node.type is Type.BOOL else bits.ne(0)


def active_lanes(graph: Graph, wave_size: int) -> Value:
    numbers = (Value(graph, graph.const(Type.I32, EXEC + n)) for n in (0, 1))
    low, high = (each.apply(Op.READ_SCALAR) for each in numbers)
    return low if wave_size == 32 else pair(low, high)


def ballot(condition: Value, wave_size: int) -> Value:
    return condition.apply(Op.BALLOT, to=mask_type(wave_size))


def _whole_bytes(bits: Value) -> Value:
    return (((bits & 0x7F * _ONES) + 0x7F * _ONES | bits) >> 7 & _ONES) * 0xFF


def _to_states(shadow: Shadow, origin: Value) -> Value:
    """The complement of each byte's state in memory, so that zero is defined."""
    return _whole_bytes(shadow.undefined) & ~(
        origin * 2 * _ONES | _whole_bytes(shadow.computed) & _ONES
    )


def _from_states(complement: Value) -> tuple[Shadow, Value]:
    undefined = _whole_bytes(complement)
    states = ~complement & undefined
    origin = (states >> undefined.apply(Op.CTTZ)).field(1, 7)
    return Shadow(undefined, (states & _ONES) * 0xFF), origin


class Propagation:
    """Its tables are by the original node. Most nodes have no origin of their own, but only the
    list of those that their bits may come from."""

    def __init__(self, graph: Graph, wave_size: int) -> None:
        self._graph = graph
        self._wave_size = wave_size
        self._mask_type = mask_type(wave_size)
        self._values: dict[Node, Value] = {}
        self._shadows: dict[Node, Shadow] = {}
        self._origins: dict[Node, Value] = {}
        self._sources: dict[Node, list[Node]] = {}

    def add(self, nodes: list[Node]) -> None:
        replay(nodes, self._visit)

    def _const(self, type: Type, value: int) -> Value:
        return Value(self._graph, self._graph.const(_INTEGERS.get(type, type), value))

    def _make(self, op: Op, type: Type, *args: Value, detail: object = None) -> Value:
        nodes = (arg.node for arg in args)
        return Value(self._graph, self._graph.make(op, type, *nodes, detail=detail))

    def _visit(self, node: Node, rebuilt: list[Node]) -> Node:
        args = [Value(self._graph, each) for each in rebuilt]
        shadows = [self._shadows[arg] for arg in node.args]
        if node.op in ACCESSES:
            self._use(Note.ADDRESS, args[0], node.args[1:4])
        self._values[node] = new = self._make(node.op, node.type, *args, detail=node.detail)
        self._sources[node] = self._sources_of(node.args)
        self._shadows[node] = self._follow(node, args, shadows)
        if node in self._origins:
            self._sources[node] = [node]
        return new.node

    def _sources_of(self, nodes: Sequence[Node]) -> list[Node]:
        return list(dict.fromkeys(each for node in nodes for each in self._sources[node]))

    def _origin(self, sources: Sequence[Node]) -> Value:
        """That of the first of them with an undefined bit."""
        origin = self._const(Type.I32, 0)
        for each in reversed(sources):
            origin = select(_any(self._shadows[each].undefined), self._origins[each], origin)
        return origin

    def _first_origin(self, lanes: Value, sources: Sequence[Node]) -> Value:
        first = lanes.apply(Op.CTTZ).to(U32) & self._wave_size - 1
        return self._origin(sources).apply(Op.READ_LANE, first)

    def _undefined_lanes(self, nodes: Sequence[Node]) -> Value:
        is_undefined = reduce(or_, (_any(self._shadows[each].undefined) for each in nodes))
        return ballot(is_undefined, self._wave_size)

    def _use(self, how: Note, lanes: Value, nodes: Sequence[Node]) -> None:
        """Report those of the lanes in which anything is undefined."""
        self._report(how, self._undefined_lanes(nodes) & lanes, self._sources_of(nodes))

    def _report(self, how: Note, lanes: Value, sources: Sequence[Node]) -> None:
        origin = self._first_origin(lanes, sources)
        self._make(Op.REPORT, Type.I32, lanes, origin, origin.like(0), detail=how)

    def _follow(self, node: Node, args: list[Value], shadows: list[Shadow]) -> Shadow:
        op, type = node.op, _INTEGERS.get(node.type, node.type)
        if op in (Op.READ_SCALAR, Op.READ_VECTOR):
            numbers = (_plane(op, args[0], n) for n in (1, 2, 3))
            *planes, self._origins[node] = (
                self._make(op, type, each, detail=node.detail) for each in numbers
            )
            return Shadow(*planes)
        if op in (Op.WRITE_SCALAR, Op.WRITE_VECTOR):
            self._write(node, args[0], shadows[1], self._origin(self._sources[node.args[1]]))
        elif op in ACCESSES:
            states = self._access(node, args)
            return Shadow(states, states)
        elif op in (Op.PART, Op.ELEMENT):
            return self._result(node, shadows[0])
        elif op is Op.MATRIX:  # where every defined factor is one, a defined result is its length
            counts = (select(_any(each.undefined), 2, 1) for each in shadows)
            plain = node.detail._replace(add=Adder(node.detail.length))
            product = self._make(op, Type.I32, *counts, detail=plain)
            lanes = self._undefined_lanes(node.args)
            self._origins[node] = self._first_origin(lanes, self._sources[node])
            return Shadow(product, product)
        elif op is Op.LEAVE:
            self._use(Note.BRANCH, self._const(self._mask_type, 1), node.args)
        elif op in (Op.LIKELY, Op.INSIDE, Op.ESTIMATE, Op.NAMED):
            return shadows[0]
        elif op is Op.SHORTCUT:
            pass
        elif type is not Type.VOID and any(each.undefined.node.constant != 0 for each in shadows):
            self._trace(node, args)
            return self._compute(node, args, shadows)
        clean = self._const(Type.I32 if type is Type.VOID else type, 0)
        self._sources[node] = []
        return Shadow(clean, clean)

    def _trace(self, node: Node, args: list[Value]) -> None:
        """The origin moves with the value across lanes, and a choice takes only one's."""
        first, *others = (self._sources[arg] for arg in node.args)
        if node.op in _SHUFFLES:
            self._origins[node] = self._origin(first).apply(node.op, *args[1:])
        elif node.op is Op.BALLOT:
            lanes = self._undefined_lanes(node.args) & active_lanes(self._graph, self._wave_size)
            self._origins[node] = self._first_origin(lanes, first)
        elif node.op is Op.SELECT and all(others) and set(others[0]).isdisjoint(others[1]):
            chosen = select(args[0], *map(self._origin, others))
            is_unknown = self._shadows[node.args[0]].undefined
            self._origins[node] = select(is_unknown, self._origin(first), chosen)

    def _write(self, node: Node, number: Value, shadow: Shadow, origin: Value) -> None:
        undefined, computed = shadow
        # A copy moves whole bytes, so one that is undefined in part has been computed with.
        computed |= select(((undefined ^ undefined >> 1) & 0x7F * _ONES).ne(0), undefined, 0)
        if node.op is Op.WRITE_SCALAR and number.node.constant in (None, EXEC, EXEC + 1):
            is_exec = (number | 1).eq(EXEC + 1)
            lanes = select(is_exec, undefined, 0)
            if self._mask_type is Type.I64:
                lanes = lanes.to(U64) << 32 * (number & 1)
            self._report(Note.BRANCH, lanes, self._sources[node.args[1]])
            undefined, computed = (select(is_exec, 0, each) for each in (undefined, computed))
        for n, plane in enumerate((undefined, computed, origin), 1):
            self._make(node.op, Type.VOID, _plane(node.op, number, n), plane, detail=node.detail)

    def _access(self, node: Node, args: list[Value]) -> Value:
        """An atomic computes with its data, and what it gives back counts as defined."""
        op, states = Op.LOAD if node.op is Op.LOAD else Op.STORE, []
        for data in node.args[4 : 4 + -(-node.detail.size // 4)]:
            shadow = self._shadows[data]
            if node.op is Op.ATOMIC:
                shadow = Shadow(shadow.undefined, shadow.undefined)
            states.append(_to_states(shadow, self._origin(self._sources[data])))
        access = node.detail._replace(watch=int(Watch.STATES | Watch[op.name]))
        return self._make(op, Type.VOID, *args[:4], *states, detail=access)

    def _result(self, node: Node, source: Shadow) -> Shadow:
        whole = node.args[0]
        if node.op is Op.ELEMENT:
            self._origins[node] = self._origins[whole]
            count = self._make(node.op, Type.I32, source.undefined, detail=node.detail)
            return self._all(node.type, count.ne(1 + len(whole.detail.steps)))
        states = self._const(node.type, 0)
        if whole.op is not Op.ATOMIC:
            states = self._make(node.op, node.type, source.undefined, detail=node.detail)
        shadow, self._origins[node] = _from_states(states)
        return shadow

    def _all(self, type: Type, is_undefined: Value) -> Shadow:
        bits = select(is_undefined, self._const(type, -1), 0)
        return Shadow(bits, bits)

    def _compute(self, node: Node, args: list[Value], shadows: list[Shadow]) -> Shadow:
        op, type = node.op, _INTEGERS.get(node.type, node.type)
        undefined = [each.undefined for each in shadows]
        if op in _MOVES:
            moved = (
                self._make(op, type, each, *args[1:], detail=node.detail) for each in shadows[0]
            )
            steered = self._all(type, _any(undefined[1]))[0] if op in _SHIFTS else 0
            return Shadow(*(plane | steered for plane in moved))
        if op is Op.PAIR:
            return Shadow(*(self._make(op, type, *each) for each in zip(*shadows, strict=True)))
        if op in (Op.AND, Op.OR):  # a defined 0, or 1, decides its bit alone
            a, b = (each if op is Op.AND else ~each for each in args)
            bits = undefined[0] & (b | undefined[1]) | undefined[1] & a
            return Shadow(bits, bits & (shadows[0].computed | shadows[1].computed))
        if op is Op.SELECT:
            differing = _bits(args[1]) ^ _bits(args[2]) | undefined[1] | undefined[2]
            either = select(undefined[0], differing, 0)
            planes = zip(*shadows[1:], strict=True)
            return Shadow(*(select(args[0], *each) | either for each in planes))
        if op in (Op.XOR, Op.ADD, Op.SUB, Op.MUL):  # a carry only goes up
            bits = undefined[0] | undefined[1]
            bits = bits if op is Op.XOR else bits | -bits
            for factor, its in zip(args, undefined, strict=True) if op is Op.MUL else ():
                bits = select((factor | its).eq(0), 0, bits)
            return Shadow(bits, bits)
        if op is Op.FROM_HALF:
            undefined[0] &= 0xFFFF
        is_undefined = reduce(or_, map(_any, undefined))
        if op is Op.ICMP and node.detail in ("eq", "ne") and BITS[node.args[0].type] > 1:
            is_undefined &= ((args[0] ^ args[1]) & ~(undefined[0] | undefined[1])).eq(0)
        shadow = self._all(type, is_undefined)
        return Shadow(*(each & 0xFFFF for each in shadow)) if op is Op.TO_HALF else shadow


def _plane(op: Op, number: Value, plane: int) -> Value:
    is_scalar = op in (Op.READ_SCALAR, Op.WRITE_SCALAR)
    return number + plane * (SCALAR_SHADOWS if is_scalar else VECTOR_REGISTERS)
