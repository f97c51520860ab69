"""An instruction in the checker's shadow unit: beside each value, which of its bits are undefined.

A shadow has two planes. One marks the bits that come from memory that was never written. The other
marks those of them that went through a computation, and are no longer a plain copy.
"""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from pumice.isa.instruction import EXEC, VECTOR_REGISTERS
from pumice.native.abi import SCALAR_SHADOWS
from pumice.semantics.dots.models import Adder
from pumice.semantics.graph import Graph, replay
from pumice.semantics.ssa import ACCESSES, BITS, Access, Node, Op, Space, Type, Watch, mask_type
from pumice.semantics.values import U64, Value, select

_INTEGERS = {Type.F32: Type.I32, Type.F64: Type.I64}
_PLANES = (Watch.UNDEFINED, Watch.COMPUTED)
_SHIFTS = {Op.SHL, Op.LSHR, Op.ASHR}
# These move their first argument's bits, as their other arguments say.
_MOVES = {
    *(Op.ZEXT, Op.SEXT, Op.LOW, Op.HIGH, Op.BITCAST, Op.BITREVERSE, *_SHIFTS),
    *(Op.BALLOT, Op.LANE_BIT, Op.READ_LANE, Op.PERMUTE, Op.PUSH),
}


class Shadow(NamedTuple):
    undefined: Value
    computed: Value


def _bits(value: Value) -> Value:
    return value.apply(Op.BITCAST, to=_INTEGERS.get(value.node.type, value.node.type))


def _any(bits: Value) -> Value:
    return bits if bits.node.type is Type.BOOL else bits.ne(0)


class _Propagation:
    def __init__(self, graph: Graph, wave_size: int) -> None:
        self._graph = graph
        self._mask_type = mask_type(wave_size)
        self._shadows: dict[Node, Shadow] = {}  # by the original node

    def _const(self, type: Type, value: int) -> Value:
        return Value(self._graph, self._graph.const(_INTEGERS.get(type, type), value))

    def _make(self, op: Op, type: Type, *args: Value, detail: object = None) -> Value:
        nodes = (arg.node for arg in args)
        return Value(self._graph, self._graph.make(op, type, *nodes, detail=detail))

    def visit(self, node: Node, rebuilt: list[Node]) -> Node:
        args = [Value(self._graph, each) for each in rebuilt]
        shadows = [self._shadows[arg] for arg in node.args]
        if node.op in ACCESSES:
            self._use(Watch.ADDRESS, args[0], shadows[1:4])
        new = self._make(node.op, node.type, *args, detail=node.detail)
        self._shadows[node] = self._follow(node, args, shadows)
        return new.node

    def _use(self, how: Watch, lanes: Value, shadows: Sequence[Shadow]) -> None:
        """Report those of the lanes in which anything is undefined."""
        is_undefined = reduce(or_, (_any(each.undefined) for each in shadows))
        self._report(how, self._make(Op.BALLOT, self._mask_type, is_undefined) & lanes)

    def _report(self, how: Watch, mask: Value) -> None:
        zero, access = self._const(Type.I32, 0), Access(Space.LDS, 4, watch=int(how | Watch.STORE))
        self._make(Op.STORE, Type.VOID, mask, zero.to(U64), zero, zero, zero, detail=access)

    def _follow(self, node: Node, args: list[Value], shadows: list[Shadow]) -> Shadow:
        op, type = node.op, _INTEGERS.get(node.type, node.type)
        if op in (Op.READ_SCALAR, Op.READ_VECTOR):
            numbers = (_plane(op, args[0], n) for n in (1, 2))
            return Shadow(*(self._make(op, type, each, detail=node.detail) for each in numbers))
        if op in (Op.WRITE_SCALAR, Op.WRITE_VECTOR):
            self._write(node, args[0], shadows[1])
        elif op in ACCESSES:
            return self._access(node, args, shadows)
        elif op in (Op.PART, Op.ELEMENT):
            return self._result(node, shadows[0])
        elif op is Op.MATRIX:  # where every defined factor is one, a defined result is its length
            counts = (select(_any(each.undefined), 2, 1) for each in shadows)
            plain = node.detail._replace(add=Adder(node.detail.length))
            product = self._make(op, Type.I32, *counts, detail=plain)
            return Shadow(product, product)
        elif op is Op.LEAVE:
            self._use(Watch.BRANCH, self._const(self._mask_type, 1), shadows)
        elif op in (Op.LIKELY, Op.ESTIMATE):
            return shadows[0]
        elif type is not Type.VOID and any(each.undefined.node.constant != 0 for each in shadows):
            return self._compute(node, args, shadows)
        clean = self._const(Type.I32 if type is Type.VOID else type, 0)
        return Shadow(clean, clean)

    def _write(self, node: Node, number: Value, shadow: Shadow) -> None:
        undefined, computed = shadow
        # A copy moves whole bytes, so one that is undefined in part has been computed with.
        computed |= select(((undefined ^ undefined >> 1) & 0x7F7F7F7F).ne(0), undefined, 0)
        if node.op is Op.WRITE_SCALAR and number.node.constant in (None, EXEC, EXEC + 1):
            is_exec = (number | 1).eq(EXEC + 1)
            lanes = select(is_exec, undefined, 0)
            if self._mask_type is Type.I64:
                lanes = lanes.to(U64) << 32 * (number & 1)
            self._report(Watch.BRANCH, lanes)
            undefined, computed = (select(is_exec, 0, each) for each in (undefined, computed))
        for n, plane in enumerate((undefined, computed), 1):
            self._make(node.op, Type.VOID, _plane(node.op, number, n), plane, detail=node.detail)

    def _access(self, node: Node, args: list[Value], shadows: list[Shadow]) -> Shadow:
        """An atomic computes with its data, and what it gives back counts as defined."""
        planes, data = [], shadows[4 : 4 + -(-node.detail.size // 4)]
        for n, plane in enumerate(_PLANES):
            op = Op.LOAD if node.op is Op.LOAD else Op.STORE
            access = node.detail._replace(watch=int(plane | Watch[op.name]))
            dwords = (each[0 if node.op is Op.ATOMIC else n] for each in data)
            planes.append(self._make(op, Type.VOID, *args[:4], *dwords, detail=access))
        return Shadow(*planes)

    def _result(self, node: Node, source: Shadow) -> Shadow:
        if node.op is Op.ELEMENT:
            count = self._make(node.op, Type.I32, source.undefined, detail=node.detail)
            return self._all(node.type, count.ne(1 + len(node.args[0].detail.steps)))
        if node.args[0].op is Op.ATOMIC:
            return Shadow(*[self._const(node.type, 0)] * 2)
        parts = (self._make(node.op, node.type, each, detail=node.detail) for each in source)
        return Shadow(*parts)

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


def add_shadows(graph: Graph, nodes: list[Node], wave_size: int) -> None:
    replay(nodes, _Propagation(graph, wave_size).visit)
