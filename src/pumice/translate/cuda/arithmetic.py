"""The lanewise operations, where PTX has a better way than LLVM's own."""

from collections.abc import Sequence

from pumice.semantics.ssa import Node, Op
from pumice.translate.cuda.thread import Thread
from pumice.translate.llvm import Typed

_OPS = list(Op)
_LANEWISE = {*_OPS[_OPS.index(Op.ADD) : _OPS.index(Op.DIRECTED_FMA) + 1], Op.ESTIMATE}
_DIRECTIONS = {1: "rp", 2: "rm", 3: "rz"}  # by MODE's number
_ONE, _HALF, _INFINITY = (Typed("float", each) for each in ("1.0", "0.5", "0x7FF0000000000000"))


def can_lower(node: Node) -> bool:
    return node.op in _LANEWISE


def lower(ir: Thread, node: Node, args: Sequence[Typed]) -> Typed:
    match node.op:
        case Op.ESTIMATE:
            return _estimate(ir, node.detail, args[0])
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


def _estimate(ir: Thread, function: str, x: Typed) -> Typed:
    """NVIDIA's reciprocal is within 1 ULP, as AMD's is. Its roots need a Newton step for that."""

    def fma(a: Typed, b: Typed, c: Typed) -> Typed:
        return ir.call("llvm.fma.f32", "float", a, b, c)

    def approximate(name: str) -> Typed:
        return ir.ptx(f"{name}.approx.ftz.f32 $0, $1", ["float"], x, how="pure")[0]

    if function == "rcp":
        return approximate("rcp")
    inverse = approximate("rsqrt")
    root = ir.op("fmul", x, inverse)
    minus_root = ir.let("float", f"fneg {root}")
    if function == "rsq":
        error, rough, special = fma(minus_root, inverse, _ONE), inverse, inverse
    else:
        error, rough, special = fma(minus_root, root, x), root, approximate("sqrt")
    refined = fma(error, ir.op("fmul", inverse, _HALF), rough)
    # Zero, a denormal and infinity all make the error infinite or NaN.
    is_finite = ir.op("fcmp olt", ir.call("llvm.fabs.f32", "float", error), _INFINITY)
    return ir.select(is_finite, refined, special)
