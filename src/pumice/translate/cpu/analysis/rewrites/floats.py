"""Shorter ways to the same bits: functions that the host has, and tests whose result is known."""

from pumice.semantics.instructions.transcendental import exp2, normal_log2, with_special_logs
from pumice.semantics.ssa import Node, Op, Type
from pumice.semantics.values import F32, Value, copy_sign
from pumice.translate.cpu.analysis.ramps import RampGraph, is_affine
from pumice.translate.cpu.analysis.rewrites.exponents import Exponents
from pumice.translate.cpu.analysis.rewrites.extrema import EXTREMA, Extrema
from pumice.translate.division import Divisions

_NEVER_DENORMAL = frozenset(
    {Op.SITOFP, Op.UITOFP, Op.FROM_HALF, Op.SQRT, Op.ROUNDEVEN, Op.FLOOR, Op.CEIL, Op.TRUNC}
)
_DEPTH = 6  # of the sums in which a bound is looked for
_ALWAYS_NATIVE = "fma to odd", "mantissa", "exponent", "to i32"


def _may_be_native(function: str, result: Node, operands: tuple[Node, ...]) -> bool:
    """Whether `natives.py` has it, and constants have not made it short already."""
    if function in ("minimum", "maximum"):
        return result.type is Type.F32 and operands[2].constant == 1  # in IEEE mode
    return function in _ALWAYS_NATIVE or (function == "perm" and operands[2].op is not Op.CONST)


class Floats:
    def __init__(self, graph: RampGraph) -> None:
        self.rounds_to_nearest = False
        self._graph = graph
        self.exponents = Exponents(graph)
        self._extrema = Extrema(graph)
        self._divisions = Divisions(graph)
        self._normal: set[Node] = set()  # or zero, or not finite
        graph.add_rewrite(self._compare_with_bound, Op.FCMP)
        graph.add_rewrite(self._test_exponent, Op.FCMP)
        graph.add_rewrite(self._skip_flush, Op.SELECT)

    def named(self, function: str, result: Node, operands: tuple[Node, ...]) -> Node:
        if function == "log":
            return self._logarithm(*operands)
        if function in EXTREMA and (shorter := self._extrema.shorter(function, *operands)):
            return shorter
        if is_native := not is_affine(result) and _may_be_native(function, result, operands):
            result = self._graph.make(Op.NAMED, result.type, result, *operands, detail=function)
        if function in ("mantissa", "exponent"):
            self.exponents.note_part(function, result, *operands)
        if is_native or not self.rounds_to_nearest:
            return result
        if function in ("ldexp", "wide ldexp"):
            return self.exponents.scaled(*operands)
        return self._divisions.step(function, result, operands)

    def estimate(self, function: str, result: Node, argument: Node) -> Node:
        """The argument and the result come flushed."""
        if function == "rcp":
            self.named(function, self._unflushed(result), (argument,))
            return result
        if function == "exp":  # a denormal gives one, as zero does
            result = exp2(Value(self._graph, self._unflushed(argument))).node
        self._normal.add(result := self._unflushed(result))
        return result

    def _logarithm(self, argument: Node) -> Node:
        """The polynomial need not wait for a flush, since zero has its own result."""
        usual = normal_log2(Value(self._graph, self._unflushed(argument)))
        result = with_special_logs(Value(self._graph, argument), usual).node
        if argument.varying:
            result = self._graph.make(
                Op.NAMED, Type.F32, result, argument, usual.node, detail="log"
            )
        self._normal.add(result)
        return result

    def _is_tiny(self, node: Node) -> Node:
        return (Value(self._graph, node).bits & F32.infinity).eq(0).node

    def _is_flush(self, condition: Node, zero: Node, node: Node) -> bool:
        """Whether a choice with these arguments is one."""
        if node.type is not Type.F32 or condition.op is not Op.ICMP:
            return False
        value = Value(self._graph, node)
        return condition is self._is_tiny(node) and zero is copy_sign(value.like(0), value).node

    def _unflushed(self, node: Node) -> Node:
        return node.args[2] if node.op is Op.SELECT and self._is_flush(*node.args) else node

    def _is_never_denormal(self, node: Node) -> bool:
        if node.op in (Op.FNEG, Op.FABS):
            return self._is_never_denormal(node.args[0])
        is_mantissa = self.exponents.is_mantissa
        if node.op is Op.FDIV:
            return node.args[0].constant == F32.one and is_mantissa(node.args[1])
        is_known = node.op in _NEVER_DENORMAL or node in self._normal or is_mantissa(node)
        return (
            is_known or self._unflushed(node) is not node or self._least(node) >= F32.least_normal
        )

    def _least(self, node: Node, depth: int = _DEPTH) -> int:
        """The bits of a bound that an f32 is not below, as 1 is for `x * x + 1`. Else -1."""
        op, args = node.op, node.args
        if op is Op.CONST:
            return int(node.detail) if F32.least_normal <= node.detail < F32.infinity else -1
        if not depth:
            return -1
        if op is Op.FADD:
            terms = [self._least(each, depth - 1) for each in args]
            return -1 if -1 in terms else max(terms)
        if op in (Op.FMUL, Op.FMA) and args[0] is args[1]:
            return self._least(args[2], depth - 1) if op is Op.FMA else 0
        if op is Op.FMUL and args[1].constant == F32.one:
            return self._least(args[0], depth - 1)
        return -1 if (inner := self._unflushed(node)) is node else self._least(inner, depth - 1)

    def _compare_with_bound(self, op: Op, type: Type, predicate: str, *args: Node) -> Node | None:
        """Such as the test with which `rsqrt` and `log` look for a denormal."""
        a, b = args if predicate == "olt" else args[::-1]
        if predicate not in ("olt", "ogt") or a.type is not Type.F32 or b.op is not Op.CONST:
            return None
        return self._graph.const(type, 0) if b.detail <= self._least(a) else None

    def _test_exponent(self, op: Op, type: Type, predicate: str, a: Node, b: Node) -> Node | None:
        """For whether a number is below the normal range, which then takes one instruction."""
        is_magnitude = a.op is Op.FABS and a.type is Type.F32
        is_test = is_magnitude and predicate == "olt" and b.constant == F32.least_normal
        return self._is_tiny(a.args[0]) if is_test else None

    def _skip_flush(self, op: Op, type: Type, _: None, *args: Node) -> Node | None:
        return args[2] if self._is_flush(*args) and self._is_never_denormal(args[2]) else None
