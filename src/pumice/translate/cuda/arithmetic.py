"""The lanewise operations, where PTX has a better way than LLVM's own."""

from collections.abc import Sequence

from pumice.semantics.instructions.floating import ldexp
from pumice.semantics.instructions.transcendental import normal_exp2, normal_log2
from pumice.semantics.ssa import Node, Op
from pumice.semantics.values import I32
from pumice.translate.cuda.thread import TRUE, Thread
from pumice.translate.llvm import NAMES, Typed, integer

_OPS = list(Op)
_LANEWISE = {*_OPS[_OPS.index(Op.ADD) : _OPS.index(Op.DIRECTED_FMA) + 1]}
_LANEWISE |= {Op.ESTIMATE, Op.NATIVE, Op.LDEXP}
_DIRECTIONS = {1: "rp", 2: "rm", 3: "rz"}  # by MODE's number
_NVIDIAS_NAN, _AMDS_NAN = 0x7FFFFFFF, 0xFFC00000  # of an invalid operation
ZERO, HALF, ONE = (Typed("float", each) for each in ("0.0", "0.5", "1.0"))
INFINITY = Typed("float", "0x7FF0000000000000")
_BIAS = 127


def _single(bits: int) -> Typed:
    return Typed("float", f"bitcast (i32 {bits} to float)")


def _power_of_two(power: int) -> Typed:
    return _single(power + _BIAS << 23)


def can_lower(node: Node) -> bool:
    return node.op in _LANEWISE


def lower(ir: Thread, node: Node, args: Sequence[Typed]) -> Typed:
    match node.op:
        case Op.ESTIMATE if node.detail == "exp":
            return _exponential(ir, args[0])
        case Op.ESTIMATE if node.detail == "log":
            return _logarithm(ir, args[0])
        case Op.LDEXP:
            return _ldexp(ir, *args)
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
    args = x, ZERO, ir.evaluate(normal_exp2, [x])
    return ir.ptx("fma.rn.ftz.f32 $0, $1, $2, $3", ["float"], *args, how="pure")[0]


def _approximate(ir: Thread, name: str, x: Typed) -> Typed:
    return ir.ptx(f"{name}.approx.ftz.f32 $0, $1", ["float"], x, how="pure")[0]


def fma(ir: Thread, *args: Typed) -> Typed:
    return ir.call("llvm.fma.f32", "float", *args)


def magnitude(ir: Thread, x: Typed) -> Typed:
    return ir.ptx("abs.f32 $0, $1", ["float"], x, how="pure")[0]


def _logarithm(ir: Thread, x: Typed) -> Typed:
    """NVIDIA's serves only where the result is not finite."""
    rough = _approximate(ir, "lg2", x)
    is_finite = ir.op("fcmp olt", magnitude(ir, rough), INFINITY)
    result = ir.select(is_finite, ir.evaluate(normal_log2, [x]), rough)
    return ir.select(ir.op("fcmp ole", x, _single(0x80800000)), _single(_AMDS_NAN), result)


def _ldexp(ir: Thread, x: Typed, power: Typed) -> Typed:
    def in_steps() -> list[Typed]:
        return [ir.pin(ir.evaluate(lambda a, b: ldexp(a, b.view(I32)), [x, power]))]

    factor = ir.cast("bitcast", ir.op("shl", ir.op("add", power, _BIAS), 23), "float")
    is_far = ir.op("icmp uge", ir.op("add", power, _BIAS - 1), 2 * _BIAS)
    return ir.only_if(is_far, in_steps, [ir.op("fmul", x, factor)], is_rare=True)[0]


def _estimate(ir: Thread, function: str, x: Typed) -> Typed:
    """NVIDIA's reciprocal is within 1 ULP, as AMD's is. Its roots need a Newton step for that."""
    if function == "rcp":
        return _approximate(ir, "rcp", x)
    # Zero, a denormal and infinity all make the root NaN.
    inverse = _approximate(ir, "rsqrt", x)
    (root,) = ir.ptx("mul.ftz.f32 $0, $1, $2", ["float"], x, inverse, how="pure")
    minus_root, half = negated(ir, root), ir.op("fmul", inverse, HALF)
    if function == "rsq":
        error = ir.call("llvm.minnum.f32", "float", fma(ir, minus_root, inverse, ONE), ONE)
        return fma(ir, error, half, inverse)
    refined = fma(ir, fma(ir, minus_root, root, x), half, root)
    return ir.select(ir.op("fcmp ord", root, root), refined, _approximate(ir, "sqrt", x))


def divide_all(ir: Thread, pairs: Sequence[tuple[Typed, Typed]]) -> list[Typed]:
    """Singles, of which many have one denominator. These are the steps of NVIDIA's division, but
    they share the reciprocal, and the branch for numbers near the ends of the range."""
    quotients, is_usual = [], TRUE
    for a, b in pairs:
        inverse, minus_b = _approximate(ir, "rcp", b), negated(ir, b)
        inverse = fma(ir, inverse, fma(ir, minus_b, inverse, ONE), inverse)
        rough = ir.op("fmul", a, inverse)
        quotients.append(quotient := fma(ir, inverse, fma(ir, minus_b, rough, a), rough))
        # Neither it nor the remainder may underflow. An overflow, or a huge or tiny b, gives a NaN
        # or zero.
        least = ir.call("llvm.maxnum.f32", "float", magnitude(ir, inverse), ONE)
        least = ir.op("fmul", least, _power_of_two(-100))
        is_usual = ir.both(is_usual, ir.op("fcmp oge", magnitude(ir, quotient), least))

    def divide() -> list[Typed]:
        return [ir.call_routine("divide", _divide, ["float"], *pair)[0] for pair in pairs]

    return ir.only_if(ir.negate(is_usual), divide, quotients, is_rare=True)


def _divide(ir: Thread, a: Typed, b: Typed) -> list[Typed]:
    return [ir.op("fdiv", a, b)]
