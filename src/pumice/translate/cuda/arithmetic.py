"""The lanewise operations, where PTX has a better way than LLVM's own."""

import math
from collections.abc import Sequence

from pumice.semantics.instructions.transcendental import normal_exp2
from pumice.semantics.mode import two_sum
from pumice.semantics.ssa import Node, Op
from pumice.semantics.values import Value, select
from pumice.translate.cuda.thread import Thread
from pumice.translate.llvm import NAMES, Typed, integer

_OPS = list(Op)
_LANEWISE = {*_OPS[_OPS.index(Op.ADD) : _OPS.index(Op.DIRECTED_FMA) + 1]}
_LANEWISE |= {Op.ESTIMATE, Op.NATIVE}
_DIRECTIONS = {1: "rp", 2: "rm", 3: "rz"}  # by MODE's number
_NVIDIAS_NAN, _AMDS_NAN = 0x7FFFFFFF, 0xFFC00000  # of an invalid operation
_ONE, _HALF = Typed("float", "1.0"), Typed("float", "0.5")


def can_lower(node: Node) -> bool:
    return node.op in _LANEWISE


def lower(ir: Thread, node: Node, args: Sequence[Typed]) -> Typed:
    match node.op:
        case Op.ESTIMATE if node.detail == "exp":
            return _exponential(ir, args[0])
        case Op.ESTIMATE:
            return _estimate(ir, node.detail, args[0])
        case Op.NATIVE:
            operands = ", ".join(f"${n}" for n in range(1 + len(args)))
            return ir.ptx(f"{node.detail} {operands}", [NAMES[node.type]], *args, how="pure")[0]
        case Op.BITCAST if node.args[0].detail in ("sqrt", "rsq"):  # arithmetic would undo this
            bits = ir.lower(node, args)
            return ir.select(ir.op("icmp eq", bits, _NVIDIAS_NAN), integer(_AMDS_NAN), bits)
        case Op.DIRECTED_FMA:
            mode, *factors = args
            result = factors[0]  # nothing uses the result for rounding to nearest
            for number, direction in _DIRECTIONS.items():
                rounded = _directed_fma(ir, direction, node.detail, factors)
                result = ir.select(ir.op("icmp eq", mode, number), rounded, result)
            return result
        case Op.FPTOSI | Op.FPTOUI:  # LLVM's would be poison in a lane that holds garbage
            kind = f"{'s' if node.op is Op.FPTOSI else 'u'}{node.type[1:]}.{node.args[0].type}"
            return ir.ptx(f"cvt.rzi.{kind} $0, $1", [node.type], args[0], how="pure")[0]
    return ir.lower(node, args)


def _directed_fma(ir: Thread, direction: str, bits: int, args: Sequence[Typed]) -> Typed:
    """Rounding twice in one direction is the same as rounding once."""
    (result,) = ir.ptx(f"fma.{direction}.f64 $0, $1, $2, $3", ["double"], *args, how="pure")
    if bits == 64:
        return result
    (result,) = ir.ptx(f"cvt.{direction}.f32.f64 $0, $1", ["float"], result, how="pure")
    if bits == 16:
        (half,) = ir.ptx(f"cvt.{direction}.f16.f32 $0, $1", ["i16"], result, how="pure")
        result = ir.cast("bitcast", half, "half")
    return ir.cast("fpext", result, "double")


def negated(ir: Thread, single: Typed) -> Typed:
    """For a result of inline PTX, LLVM would use an xor, which ptxas cannot fold away."""
    return ir.ptx("neg.f32 $0, $1", ["float"], single, how="pure")[0]


def _exponential(ir: Thread, x: Typed) -> Typed:
    """NVIDIA's is not within 1 ULP. The last step flushes, and brings a NaN back."""
    x = ir.call("llvm.maximum.f32", "float", x, Typed("float", "-127.0"))
    x = ir.call("llvm.minimum.f32", "float", x, Typed("float", "128.0"))
    args = x, Typed("float", "0.0"), ir.evaluate(normal_exp2, [x])
    return ir.ptx("fma.rn.ftz.f32 $0, $1, $2, $3", ["float"], *args, how="pure")[0]


def _estimate(ir: Thread, function: str, x: Typed) -> Typed:
    """NVIDIA's reciprocal is within 1 ULP, as AMD's is. Its roots need a Newton step for that."""

    def fma(a: Typed, b: Typed, c: Typed) -> Typed:
        return ir.call("llvm.fma.f32", "float", a, b, c)

    def approximate(name: str) -> Typed:
        return ir.ptx(f"{name}.approx.ftz.f32 $0, $1", ["float"], x, how="pure")[0]

    if function == "rcp":
        return approximate("rcp")
    # Zero, a denormal and infinity all make the root NaN.
    inverse = approximate("rsqrt")
    (root,) = ir.ptx("mul.ftz.f32 $0, $1, $2", ["float"], x, inverse, how="pure")
    minus_root, half = negated(ir, root), ir.op("fmul", inverse, _HALF)
    if function == "rsq":
        error = ir.call("llvm.minnum.f32", "float", fma(minus_root, inverse, _ONE), _ONE)
        return fma(error, half, inverse)
    refined = fma(fma(minus_root, root, x), half, root)
    return ir.select(ir.op("fcmp ord", root, root), refined, approximate("sqrt"))


def add_lowered(ir: Thread, total: Typed, term: Typed) -> Typed:
    """Half of the total has a last place that is half as large, and there the sum rounds down."""
    (rest,) = ir.ptx("fma.rm.f32 $0, $1, $2, $3", ["float"], total, _HALF, term, how="pure")
    return ir.call("llvm.fma.f32", "float", total, _HALF, rest)


def add_refined(total: Value, term: Value, rest: Value) -> Value:
    """The sum of all three, rounded nearly once. `rest` is what `term` lacks."""
    rough, lost = two_sum(total, term)
    return select(abs(rough) < math.inf, rough + (lost + rest), rough)
