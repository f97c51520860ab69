"""Typed values with Python's operators, so that an instruction reads like its manual entry."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

from pumice.semantics.graph import Graph
from pumice.semantics.ssa import BITS, Node, Op, Type


@dataclass(frozen=True)
class Format:
    """How an operand's bits are read. It is computed on in `type`, which may be wider."""

    name: str
    bits: int
    type: Type

    @property
    def signed(self) -> bool:
        return self.name[0] == "i"

    @property
    def floating(self) -> bool:
        return self.name[0] == "f"

    @property
    def limits(self) -> tuple[int, int]:
        half = 1 << self.bits - 1
        return (-half, half - 1) if self.signed else (0, 2 * half - 1)

    @property
    def mantissa_bits(self) -> int:
        return {16: 10, 32: 23, 64: 52}[self.bits]

    @property
    def bias(self) -> int:
        return {16: 15, 32: 127, 64: 1023}[self.bits]

    @property
    def least_normal(self) -> int:
        """Its bits, as with `one` and `infinity`."""
        return 1 << self.mantissa_bits

    @property
    def one(self) -> int:
        return self.bias << self.mantissa_bits

    @property
    def infinity(self) -> int:
        return 2 * self.bias + 1 << self.mantissa_bits


U16, I16 = Format("u16", 16, Type.I32), Format("i16", 16, Type.I32)
# Each is a U16, except for what an inline constant is.
F16_BITS, BF16_BITS = Format("h16", 16, Type.I32), Format("b16", 16, Type.I32)
U32, I32 = Format("u32", 32, Type.I32), Format("i32", 32, Type.I32)
U64, I64 = Format("u64", 64, Type.I64), Format("i64", 64, Type.I64)
F16, F32, F64 = (
    Format("f16", 16, Type.F32),
    Format("f32", 32, Type.F32),
    Format("f64", 64, Type.F64),
)

Operand: TypeAlias = "Value | int | float"
_Binary = Callable[["Value", Operand], "Value"]


def _binary(integer: Op, floating: Op | None = None, reflected: bool = False) -> _Binary:
    def method(self: "Value", other: Operand) -> "Value":
        op = floating if floating and self.floating else integer
        a, b = (self.like(other), self) if reflected else (self, self.like(other))
        return a.apply(op, b)

    return method


def _relation(name: str) -> _Binary:
    def method(self: "Value", other: Operand) -> "Value":
        if self.floating:
            return self.compare("une" if name == "ne" else f"o{name}", other)
        sign = "" if name in ("eq", "ne") else "s" if self.signed else "u"
        return self.compare(sign + name, other)

    return method


class Value:
    """A node, and whether its integer is signed. An operator follows its left operand's sign."""

    def __init__(self, graph: Graph, node: Node, signed: bool = False) -> None:
        self.graph = graph
        self.node = node
        self.signed = signed

    def __bool__(self) -> NoReturn:
        raise TypeError("a value is only known at run time: use select()")

    @property
    def width(self) -> int:
        return BITS[self.node.type]

    @property
    def floating(self) -> bool:
        return self.node.type in (Type.F32, Type.F64)

    @property
    def carrier(self) -> Format:
        """The floating-point format of this width."""
        return F64 if self.width == 64 else F32

    def apply(
        self, op: Op, *others: "Value", to: Type | None = None, detail: Any = None
    ) -> "Value":
        args = (value.node for value in (self, *others))
        node = self.graph.make(op, to or self.node.type, *args, detail=detail)
        return Value(self.graph, node, self.signed)

    def like(self, other: Operand) -> "Value":
        """`other` as a value of this one's type."""
        if isinstance(other, Value):
            assert other.node.type is self.node.type, f"{other.node} is not {self.node.type}"
            return other
        if self.floating:
            other = int.from_bytes(struct.pack("<f" if self.width == 32 else "<d", other), "little")
        return Value(self.graph, self.graph.const(self.node.type, int(other)), self.signed)

    __add__ = __radd__ = _binary(Op.ADD, Op.FADD)
    __sub__ = _binary(Op.SUB, Op.FSUB)
    __rsub__ = _binary(Op.SUB, Op.FSUB, reflected=True)
    __mul__ = __rmul__ = _binary(Op.MUL, Op.FMUL)
    __truediv__ = _binary(Op.FDIV)
    __rtruediv__ = _binary(Op.FDIV, reflected=True)
    __and__ = __rand__ = _binary(Op.AND)
    __or__ = __ror__ = _binary(Op.OR)
    __xor__ = __rxor__ = _binary(Op.XOR)
    __lt__, __le__, __gt__, __ge__ = map(_relation, ("lt", "le", "gt", "ge"))
    eq, ne = _relation("eq"), _relation("ne")

    def __invert__(self) -> "Value":
        return self ^ -1

    def __neg__(self) -> "Value":
        return self.apply(Op.FNEG) if self.floating else 0 - self

    def __abs__(self) -> "Value":
        return self.apply(Op.FABS) if self.floating else self.max(-self)

    def __lshift__(self, amount: "Value | int") -> "Value":
        return self.apply(Op.SHL, self._amount(amount))

    def __rshift__(self, amount: "Value | int") -> "Value":
        return self.apply(Op.ASHR if self.signed else Op.LSHR, self._amount(amount))

    def _amount(self, amount: "Value | int") -> "Value":
        """Like the hardware, take only the bits of a shift amount that can matter."""
        if isinstance(amount, Value):
            return (amount & self.width - 1).to(U64 if self.width == 64 else U32)
        return self.like(amount & self.width - 1)

    def compare(self, predicate: str, other: Operand) -> "Value":
        op = Op.FCMP if self.floating else Op.ICMP
        return self.apply(op, self.like(other), to=Type.BOOL, detail=predicate).unsigned

    def min(self, other: Operand) -> "Value":
        return self.apply(Op.SMIN if self.signed else Op.UMIN, self.like(other))

    def max(self, other: Operand) -> "Value":
        return self.apply(Op.SMAX if self.signed else Op.UMAX, self.like(other))

    def saturate(self, format: Format) -> "Value":
        low, high = format.limits
        return (self.max(low) if self.signed else self).min(high)

    def field(self, offset: "Value | int", width: int) -> "Value":
        """`width` bits from `offset` up, extended by this value's sign."""
        spare = self.width - width
        return self << spare - offset >> spare if self.signed else self >> offset & (1 << width) - 1

    def bit(self, number: "Value | int") -> "Value":
        return (self >> number & 1).ne(0)

    def carry(self, other: "Value", carry_in: "Value | None" = None) -> "Value":
        carry_in = (
            Value(self.graph, self.graph.const(Type.BOOL, 0)) if carry_in is None else carry_in
        )
        return self.apply(Op.CARRY, other, carry_in, to=Type.BOOL).unsigned

    def fma(self, factor: Operand, addend: Operand) -> "Value":
        return self.apply(Op.FMA, self.like(factor), self.like(addend))

    @property
    def is_nan(self) -> "Value":
        return self.compare("uno", self)

    @property
    def unsigned(self) -> "Value":
        return Value(self.graph, self.node)

    @property
    def low(self) -> "Value":
        return self.apply(Op.LOW, to=Type.I32)

    @property
    def high(self) -> "Value":
        return self.apply(Op.HIGH, to=Type.I32)

    @property
    def bits(self) -> "Value":
        return self.view(U64 if self.width == 64 else U32)

    @property
    def dwords(self) -> list["Value"]:
        return [self.bits.low, self.bits.high] if self.width == 64 else [self.bits]

    def view(self, format: Format) -> "Value":
        """The same bits in another format."""
        return Value(self.graph, self.apply(Op.BITCAST, to=format.type).node, format.signed)

    def to(self, format: Format) -> "Value":
        """The same number in another format's type, as a C cast gives it."""
        wider = BITS[format.type] > self.width
        if format.type is self.node.type:
            op = Op.BITCAST
        elif self.floating and format.floating:
            op = Op.FPEXT if wider else Op.FPTRUNC
        elif self.floating:
            op = Op.FPTOSI if format.signed else Op.FPTOUI
        elif format.floating:
            op = Op.SITOFP if self.signed else Op.UITOFP
        else:
            op = Op.LOW if not wider else Op.SEXT if self.signed else Op.ZEXT
        return Value(self.graph, self.apply(op, to=format.type).node, format.signed)


def select(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    """Two plain numbers make a U32."""
    values = [each for each in (if_true, if_false) if isinstance(each, Value)]
    model = values[0] if values else condition.to(U32)
    args = model.like(if_true), model.like(if_false)
    node = condition.apply(Op.SELECT, *args, to=model.node.type).node
    return Value(model.graph, node, model.signed)


def pair(low: Value, high: Operand) -> Value:
    return low.apply(Op.PAIR, low.like(high), to=Type.I64).unsigned


def halves(low: Value, high: Value) -> Value:
    """Two 16-bit values in one dword."""
    return (low & 0xFFFF | high << 16).unsigned


def unpack(dwords: Sequence[Value], width: int, count: int | None = None) -> list[Value]:
    """The fields of `width` bits that follow each other through the dwords."""

    def field(at: int) -> Value:
        index, offset = divmod(at, 32)
        if offset + width <= 32:
            return dwords[index].field(offset, width)
        return (dwords[index] >> offset | dwords[index + 1] << 32 - offset).field(0, width)

    return [field(n * width) for n in range(count or 32 * len(dwords) // width)]


def pack(fields: Sequence[Value], width: int) -> list[Value]:
    """The inverse of `unpack`, for fields with no bits to spare."""
    dwords = [fields[0].like(0)] * -(-len(fields) * width // 32)
    for number, field in enumerate(fields):
        index, offset = divmod(number * width, 32)
        dwords[index] |= field << offset
        if offset + width > 32:
            dwords[index + 1] |= field >> 32 - offset
    return dwords


def copy_sign(magnitude: Value, sign: Value) -> Value:
    top = 1 << magnitude.width - 1
    return (magnitude.bits & ~top | sign.bits & top).apply(Op.BITCAST, to=magnitude.node.type)
