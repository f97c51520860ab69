"""Patterns in instructions' meanings for which PTX has one instruction, or needs none."""

from collections.abc import Callable

from pumice.isa.instruction import signed
from pumice.semantics.graph import Graph
from pumice.semantics.ssa import Node, Op, Type
from pumice.semantics.values import F32, I32, U32, Value, select
from pumice.translate.cuda.traits import Traits

_SIGN, _QUIET_HALF = 0x80000000, 0x200
_FLUSH, _EXTREMA = "mul.ftz.f32", {"ogt": "max.f32", "olt": "min.f32"}


def _is(node: Node, op: Op, *args: Node) -> bool:
    return node.op is op and node.args == args


def _permute_bytes(a: Value, b: Value, selectors: Value) -> Value:
    """Selectors seldom change in a loop, and then all but the last line stays outside it."""
    digits = kept = ones = a.like(0)
    for n in range(4):
        selector, byte = selectors.field(8 * n, 8), a.like(0xFF << 8 * n)
        digits |= select(selector < 8, selector, selector << 1 & 6 | 9) << 4 * n
        kept |= select(selector < 12, byte, 0)
        ones |= select(selector > 12, byte, 0)
    return b.apply(Op.NATIVE, a, digits, detail="prmt.b32") & kept | ones


def _fma_to_odd(a: Value, b: Value, c: Value) -> Value:
    """If the two roundings differ, one is odd. Rounded up, a zero has the right sign."""
    down, up = (a.apply(Op.NATIVE, b, c, detail=f"fma.{each}.f32") for each in ("rm", "rp"))
    return select(down.bits.bit(0), down, up)


_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "perm": _permute_bytes,
    "fma to odd": _fma_to_odd,
    "to i32": lambda x: x.to(I32),  # NVIDIA's conversions saturate too
    "to u32": lambda x: x.to(U32),
}


class Idioms:
    """Each method takes a node's arguments, and gives a simpler node if it finds its pattern."""

    def __init__(self, graph: Graph, traits: dict[Node, Traits]) -> None:
        self._graph = graph
        self._traits = traits

    def _native(self, name: str, a: Node, b: Node) -> Node:
        return self._graph.make(Op.NATIVE, Type.F32, a, b, detail=name)

    def named(self, function: str, *operands: Node) -> Node | None:
        if function == "log":
            return self.estimate(function, *operands)
        write = _FUNCTIONS.get(function)
        return write(*(Value(self._graph, each) for each in operands)).node if write else None

    def estimate(self, function: str, argument: Node) -> Node:
        return self._graph.make(Op.ESTIMATE, Type.F32, self._unflushed(argument), detail=function)

    def ldexp(self, value: Node, power: Node) -> Node | None:
        """When it rounds to nearest and keeps denormals."""
        if power.op is Op.CONST:
            return None
        powers = [each.constant for each in power.args[1:]] if power.op is Op.SELECT else [None]
        exponents = [signed(each, 32) + F32.bias if each is not None else 0 for each in powers]
        if not all(0 < each <= 2 * F32.bias for each in exponents):
            return self._graph.make(Op.LDEXP, Type.F32, value, power)
        factors = (self._graph.const(Type.F32, each << 23) for each in exponents)
        factor = self._graph.make(Op.SELECT, Type.F32, power.args[0], *factors)
        return self._graph.make(Op.FMUL, Type.F32, value, factor)

    def scaled(self, value: Node, factor: Node) -> Node | None:
        """By one or by a constant, as compilers do around an instruction that flushes denormals.
        ptxas puts the product under a predicate."""
        choice = factor.args[0] if factor.op is Op.BITCAST else factor
        factors = [each.constant for each in choice.args[1:]] if choice.op is Op.SELECT else []
        if F32.one not in factors or None in factors or not self._traits[value].is_quiet:
            return None
        products = (
            value
            if each == F32.one
            else self._native("mul.rn.f32", value, self._graph.const(Type.F32, each or 0))
            for each in factors
        )
        return self._graph.make(Op.SELECT, Type.F32, choice.args[0], *products)

    def _is_flush(self, condition: Node, zero: Node, value: Node) -> bool:
        if condition.op is not Op.FCMP or condition.detail != "olt" or zero.op is not Op.BITCAST:
            return False
        graph, (size, limit) = self._graph, condition.args
        sign = graph.make(Op.BITCAST, Type.I32, value), graph.const(Type.I32, _SIGN)
        is_tiny = _is(size, Op.FABS, value) and limit.constant == F32.least_normal
        return is_tiny and _is(zero.args[0], Op.AND, *sign)

    def flush(self, condition: Node, zero: Node, value: Node) -> Node | None:
        """`mode.flush`. A product would quiet a signalling NaN."""
        if not self._traits[value].is_quiet or not self._is_flush(condition, zero, value):
            return None
        if value.op is Op.ESTIMATE or value.detail == _FLUSH:
            return value
        return self._native(_FLUSH, value, self._graph.const(Type.F32, F32.one))

    def _unflushed(self, value: Node) -> Node:
        """For an instruction that flushes its argument itself."""
        if value.op is Op.SELECT and self._is_flush(*value.args):
            return value.args[2]
        return value.args[0] if value.detail == _FLUSH else value

    def extremum(self, condition: Node, of_nans: Node, ordered: Node) -> Node | None:
        """`Arithmetic.minimum` or `maximum`. PTX's are the same, but for a signalling NaN."""
        a, b = condition.args
        is_for_nans = condition.detail == "uno" and of_nans.op is Op.SELECT
        if not is_for_nans or not _is(of_nans.args[1], Op.FADD, a, b):
            return None
        if a is b is ordered:  # which is how a compiler quiets one
            return a if self._traits[a].is_quiet else self._native("max.f32", a, a)
        choice = ordered.args[2] if ordered.op is Op.SELECT else ordered
        name = _EXTREMA.get(choice.args[0].detail) if choice.op is Op.SELECT else None
        if not name or choice.args[1:] != (a, b):
            return None
        result = self._native(name, a, b)
        if not (self._traits[a].is_quiet and self._traits[b].is_quiet):
            result = self._graph.intern(Op.SELECT, Type.F32, (condition, of_nans, result))
            self._traits[result] = Traits(is_quiet=True)
        return result

    def with_exact_sign(self, node: Node) -> Node:
        """NVIDIA negates with arithmetic, which changes a NaN. This is for where bits count."""
        if node.op not in (Op.FNEG, Op.FABS):
            return node
        value = Value(self._graph, node.args[0])
        sign = 1 << value.width - 1
        bits = value.bits ^ sign if node.op is Op.FNEG else value.bits & ~sign
        return bits.view(value.carrier).node

    def from_half(self, bits: Node) -> Node | None:
        """Of a register whose upper half is left over."""
        low = self._graph.make(Op.AND, Type.I32, bits, self._graph.const(Type.I32, 0xFFFF))
        return self._graph.intern(Op.FROM_HALF, Type.F32, (low,)) if low.op is Op.TO_HALF else None

    def to_half(self, value: Node) -> Node | None:
        """Of one that has just been rounded."""
        is_rounded = value.op is Op.FROM_HALF and value.args[0].op is Op.TO_HALF
        return value.args[0] if is_rounded else None

    def quieted_half(self, condition: Node, quieted: Node, half: Node) -> Node | None:
        """Rounding has quieted it already."""
        is_nan = condition.detail == "uno" and all(
            _is(x, Op.FROM_HALF, half) for x in condition.args
        )
        is_quieted = _is(quieted, Op.OR, half, self._graph.const(Type.I32, _QUIET_HALF))
        return half if is_nan and is_quieted and half.op is Op.TO_HALF else None
