"""LLVM IR as text, and the lowering of the pure operations, which every back end shares.

Strings are some twenty times quicker to build than `llvmlite.ir` objects.
"""

import struct
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count, product
from typing import NamedTuple

from pumice.semantics.graph import Graph
from pumice.semantics.ssa import BITS, Node, Op, Type, needed_by
from pumice.semantics.values import Value

NAMES = {Type.BOOL: "i1", Type.I32: "i32", Type.I64: "i64", Type.F32: "float", Type.F64: "double"}
ATTRIBUTES = 'nounwind "no-builtins" "min-legal-vector-width"="512"'
_TYPES = {name: type for type, name in NAMES.items()}

_INSTRUCTIONS = {
    *(Op.ADD, Op.SUB, Op.MUL, Op.AND, Op.OR, Op.XOR, Op.SHL, Op.LSHR, Op.ASHR),
    *(Op.FADD, Op.FSUB, Op.FMUL, Op.FDIV, Op.FNEG, Op.ICMP, Op.FCMP),
}
_CASTS = {
    *(Op.ZEXT, Op.SEXT, Op.BITCAST, Op.FPEXT, Op.FPTRUNC),
    *(Op.SITOFP, Op.UITOFP, Op.FPTOSI, Op.FPTOUI),
}
_INTRINSICS = {
    *(Op.SMIN, Op.SMAX, Op.UMIN, Op.UMAX, Op.CTPOP, Op.CTLZ, Op.CTTZ, Op.BITREVERSE),
    *(Op.FMA, Op.SQRT, Op.FABS, Op.FLOOR, Op.CEIL, Op.TRUNC, Op.ROUNDEVEN),
}


class Typed(NamedTuple):
    """An LLVM value: a scalar, or with `lanes` a vector."""

    element: str
    name: str
    lanes: int = 0

    @property
    def type(self) -> str:
        return type_name(self.element, self.lanes)

    def __str__(self) -> str:
        element, name, lanes = self
        return f"<{lanes} x {element}> {name}" if lanes else f"{element} {name}"


class Lazy(NamedTuple):
    """An operand that is written where it is first used, so that it holds no register before."""

    element: str
    write: Callable[[], Typed]


def written(operand: Typed | Lazy) -> Typed:
    return operand.write() if isinstance(operand, Lazy) else operand


def type_name(element: str, lanes: int) -> str:
    return f"<{lanes} x {element}>" if lanes else element


def integer(value: int, element: str = "i32", lanes: int = 0) -> Typed:
    return Typed(element, f"splat ({element} {value})" if lanes else str(value), lanes)


def constant(node: Node, lanes: int = 0) -> Typed:
    element, bits = NAMES[node.type], node.detail
    if node.type is Type.F32:  # LLVM spells a float as the double of the same value
        if bits >> 23 & 0xFF == 0xFF:
            bits = bits >> 31 << 63 | 0x7FF << 52 | (bits & 0x7FFFFF) << 29
        else:
            bits = int.from_bytes(struct.pack(">d", *struct.unpack(">f", bits.to_bytes(4))))
    text = f"0x{bits:016X}" if node.type in (Type.F32, Type.F64) else str(bits)
    return Typed(element, f"splat ({element} {text})" if lanes else text, lanes)


class Function:
    """One function being written, and the declarations and constants that it needs."""

    def __init__(self) -> None:
        self.label = "entry"
        self.lines: list[str] = []
        self._globals: dict[str, str] = {}
        self._subroutines: dict[Hashable, tuple[Typed, str]] = {}
        self._numbers = count()

    def module(self, header: str, prologue: Iterable[str] = ()) -> str:
        body = "\n".join((*prologue, *self.lines))
        main = f"{header} {{\nentry:\n{body}\n}}\n"
        others = (text for _, text in self._subroutines.values())
        return "\n".join((*self._globals.values(), main, *others))

    def subroutine(
        self, key: Hashable, types: Sequence[str], write: Callable[..., Typed | None]
    ) -> Typed:
        """A further function of the module, which is written once for each key."""
        if key not in self._subroutines:
            parameters = [Typed(each, f"%p{n}") for n, each in enumerate(types)]
            outer, self.lines, self.label = (self.lines, self.label), ["entry:"], "entry"
            result, name = write(*parameters), self.fresh("@f")
            signature = (
                f"{result.type if result else 'void'} {name}({', '.join(map(str, parameters))})"
            )
            body = "\n".join((*self.lines, f"ret {result or 'void'}"))
            text = f"define private {signature} {ATTRIBUTES} {{\n{body}\n}}\n"
            self._subroutines[key] = Typed("ptr", name), text
            self.lines, self.label = outer
        return self._subroutines[key][0]

    def invoke(self, key: Hashable, write: Callable[..., Typed | None], *args: Typed) -> Typed:
        """Call such a function."""
        name = self.subroutine(key, [arg.type for arg in args], write).name
        element = self._subroutines[key][1].split()[2]
        return self._called(element, f"call {element} {name}({', '.join(map(str, args))})")

    def fresh(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def do(self, text: str) -> None:
        self.lines.append(text)

    @contextmanager
    def optional(self) -> Iterator[Callable[[], None]]:
        """What is written within it is left out, unless the function that it gives is called."""
        lines, start = self.lines, len(self.lines)

        def keep() -> None:
            lines[start] = text

        yield keep
        text = "\n".join(lines[start:])
        lines[start:] = [""]

    def let(self, element: str, text: str, lanes: int = 0) -> Typed:
        name = f"%v{next(self._numbers)}"
        self.lines.append(f"{name} = {text}")
        return Typed(element, name, lanes)

    def begin(self, label: str) -> None:
        self.label = label
        self.lines.append(f"{label}:")

    def branch(self, condition: Typed, taken: str, otherwise: str, likely: bool = False) -> None:
        if likely:
            self._globals["!0"] = '!0 = !{!"branch_weights", i32 2000, i32 1}'
        weights = ", !prof !0" if likely else ""
        self.do(f"br {condition}, label %{taken}, label %{otherwise}{weights}")

    def require(self, condition: Typed, failure: str) -> None:
        passed = self.fresh("checked")
        self.branch(condition, passed, failure, likely=True)
        self.begin(passed)

    def do_while(
        self, body: Callable[..., tuple[Typed, Sequence[Typed]]], *first: Typed
    ) -> Sequence[Typed]:
        """`body` takes the loop's variables, and gives whether to go on, and their next values."""
        before, head, after = self.label, self.fresh("repeat"), self.fresh("repeated")
        self.do(f"br label %{head}")
        self.begin(head)
        position, variables = len(self.lines), [x._replace(name=self.fresh("%v")) for x in first]
        goes_on, following = body(*variables)
        self.branch(goes_on, head, after)
        self.lines[position:position] = [
            f"{phi.name} = phi {phi.type} [{old.name}, %{before}], [{new.name}, %{self.label}]"
            for phi, old, new in zip(variables, first, following, strict=True)
        ]
        self.begin(after)
        return following

    def table(self, element: str, values: Sequence[int]) -> Typed:
        items = ", ".join(f"{element} {value}" for value in values)
        if items not in self._globals:
            array = f"[{len(values)} x {element}] [{items}]"
            self._globals[items] = f"{self.fresh('@t')} = private constant {array}, align 64"
        return Typed("ptr", self._globals[items].split(maxsplit=1)[0])

    def call(
        self, name: str, element: str, *args: Typed, lanes: int = 0, convention: str = ""
    ) -> Typed:
        result = f"{convention} {type_name(element, lanes)}".lstrip()
        if name not in self._globals:
            types = ", ".join(arg.type for arg in args)
            self._globals[name] = f"declare {result} @{name}({types}) nounwind"
        return self._called(element, f"call {result} @{name}({', '.join(map(str, args))})", lanes)

    def _called(self, element: str, text: str, lanes: int = 0) -> Typed:
        if element != "void":
            return self.let(element, text, lanes)
        self.do(text)
        return Typed(element, "")

    def op(self, name: str, a: Typed, b: Typed | int) -> Typed:
        """A binary instruction or, with a name such as "icmp eq", a comparison."""
        other = integer(b, a.element, a.lanes) if isinstance(b, int) else b
        element = "i1" if "cmp" in name else a.element
        return self.let(element, f"{name} {a}, {other.name}", a.lanes)

    def cast(self, name: str, value: Typed, element: str) -> Typed:
        if value.element == element:
            return value
        result = type_name(element, value.lanes)
        return self.let(element, f"{name} {value} to {result}", value.lanes)

    def view(self, value: Typed, element: str, lanes: int) -> Typed:
        """The same bits as another number of lanes."""
        return self.let(element, f"bitcast {value} to {type_name(element, lanes)}", lanes)

    def pair(self, low: Typed, high: Typed) -> Typed:
        upper = self.op("shl", self.cast("zext", high, "i64"), 32)
        return self.op("or", self.cast("zext", low, "i64"), upper)

    def lowest_bit(self, mask: Typed) -> Typed:
        """Its number. The mask must not be zero."""
        return self.call(f"llvm.cttz.{mask.type}", mask.type, mask, integer(1, "i1"))

    def highest_bit(self, mask: Typed) -> Typed:
        zeros = self.call(f"llvm.ctlz.{mask.type}", mask.type, mask, integer(1, "i1"))
        return self.op("xor", zeros, int(mask.type[1:]) - 1)

    def select(self, condition: Typed, a: Typed, b: Typed) -> Typed:
        return self.let(a.element, f"select {condition}, {a}, {b}", a.lanes)

    def at(self, pointer: Typed, offset: Typed | int) -> Typed:
        """`pointer` plus a number of bytes."""
        if offset == 0:
            return pointer
        index = integer(offset, "i64") if isinstance(offset, int) else offset
        return self.let(pointer.element, f"getelementptr i8, {pointer}, {index}")

    def spread(self, pointer: Typed, strides: Sequence[Typed | int]) -> list[Typed]:
        """`pointer` plus the sum of each subset of the strides."""
        pointers = [pointer]
        for stride in strides:
            pointers += [self.at(each, stride) for each in pointers]
        return pointers

    def load(
        self, element: str, pointer: Typed, lanes: int = 0, how: str = "", align: int = 1
    ) -> Typed:
        result = type_name(element, lanes)
        return self.let(element, f"load {how} {result}, {pointer}, align {align}", lanes)

    def store(self, value: Typed, pointer: Typed, how: str = "", align: int = 1) -> None:
        self.do(f"store {how} {value}, {pointer}, align {align}")

    def shuffle(self, a: Typed, b: Typed | None, indices: Sequence[int]) -> Typed:
        if b is None and list(indices) == list(range(a.lanes)):
            return a
        order = ", ".join(f"i32 {index}" for index in indices)
        text = f"shufflevector {a}, {b or a.type + ' poison'}, <{len(indices)} x i32> <{order}>"
        return self.let(a.element, text, len(indices))

    def concatenate(self, vectors: Sequence[Typed]) -> Typed:
        """A power of two of equal vectors, end to end."""
        if len(vectors) == 1:
            return vectors[0]
        half = len(vectors) // 2
        a, b = self.concatenate(vectors[:half]), self.concatenate(vectors[half:])
        return self.shuffle(a, b, range(2 * a.lanes))

    def vector_of(self, values: Sequence[Typed]) -> Typed:
        vector = Typed(values[0].element, "poison", len(values))
        for lane, value in enumerate(values):
            text = f"insertelement {vector}, {value}, i32 {lane}"
            vector = self.let(value.element, text, len(values))
        return vector

    def splat(self, value: Typed, lanes: int) -> Typed:
        vector = type_name(value.element, lanes)
        one = self.let(value.element, f"insertelement {vector} poison, {value}, i32 0", lanes)
        text = f"shufflevector {one}, {vector} poison, <{lanes} x i32> zeroinitializer"
        return self.let(value.element, text, lanes)

    def evaluate(self, function: Callable[..., Value], args: Sequence[Typed]) -> Typed:
        """A pure function from `semantics/`, of scalars or of vectors of one length."""
        return self.evaluate_each(function, [args])[0]

    def evaluate_each(
        self, function: Callable[..., Value], cases: Sequence[Sequence[Typed | Lazy]]
    ) -> list[Typed]:
        """The cases take each step in turn, so that the host can overlap them."""
        graph = Graph()
        operands = [
            graph.make(Op.OPERAND, _TYPES[arg.element], detail=n) for n, arg in enumerate(cases[0])
        ]
        result = function(*(Value(graph, node) for node in operands)).node
        all_values = [dict(zip(operands, args, strict=True)) for args in cases]
        lanes = next(arg.lanes for arg in cases[0] if isinstance(arg, Typed))
        for node, values in product(needed_by([result]), all_values):
            if node.op is Op.CONST:
                values[node] = constant(node, lanes)
            elif node.op is not Op.OPERAND:
                args = {arg: written(values[arg]) for arg in dict.fromkeys(node.args)}
                values |= {**args, node: self.lower(node, [args[arg] for arg in node.args])}
        return [written(values[result]) for values in all_values]

    def lower(self, node: Node, args: Sequence[Typed]) -> Typed:
        """A pure, lanewise node, on scalars or on vectors of any one length."""
        op, element, first = node.op, NAMES[node.type], args[0]
        if op in _INSTRUCTIONS:
            operands = ", ".join(arg.name for arg in args)
            text = f"{op} {node.detail or ''} {first.type} {operands}"
            return self.let(element, text, first.lanes)
        if op in _CASTS:
            return self.cast(op, first, element)
        if op in _INTRINSICS:
            vector = f"v{first.lanes}" if first.lanes else ""
            name = f"llvm.{op}.{vector}{node.type[0]}{BITS[node.type]}"
            flags = [integer(0, "i1")] if op in (Op.CTLZ, Op.CTTZ) else []
            return self.call(name, element, *args, *flags, lanes=first.lanes)
        match op:
            case Op.SELECT:
                return self.select(*args)
            case Op.LOOKUP:
                table = self.table(element, node.detail)
                pointers = self.let(
                    "ptr", f"getelementptr {element}, {table}, {first}", first.lanes
                )
                if not first.lanes:
                    return self.load(element, pointers, align=BITS[node.type] // 8)
                name = f"llvm.masked.gather.v{first.lanes}{element}.v{first.lanes}p0"
                options = integer(1, "i1", first.lanes), integer(0, element, first.lanes)
                return self.call(name, element, pointers, *options, lanes=first.lanes)
            case Op.LOW:
                return self.cast("trunc", first, element)
            case Op.HIGH:
                return self.cast("trunc", self.op("lshr", first, 32), element)
            case Op.PAIR if first.lanes:
                order = [n // 2 + n % 2 * first.lanes for n in range(2 * first.lanes)]
                interleaved = self.shuffle(first, args[1], order)
                text = f"bitcast {interleaved} to {type_name(element, first.lanes)}"
                return self.let(element, text, first.lanes)
            case Op.PAIR:
                return self.pair(*args)
            case Op.CARRY:
                total = self.op("add", first, args[1])
                carried = self.op("icmp ult", total, first)
                if node.args[2].constant == 0:
                    return carried
                passes_on = self.op("and", self.op("icmp eq", total, -1), args[2])
                return self.op("or", carried, passes_on)
            case Op.FROM_HALF:
                half = self.cast("bitcast", self.cast("trunc", first, "i16"), "half")
                return self.cast("fpext", half, element)
            case Op.TO_HALF:
                half = self.cast("fptrunc", first, "half")
                return self.cast("zext", self.cast("bitcast", half, "i16"), element)
        raise NotImplementedError(f"no lowering for {node}")
