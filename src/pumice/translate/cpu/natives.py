"""Pure nodes as the host's instructions. It may have its own for some, with the same bits."""

import math
from collections.abc import Sequence

from pumice.semantics.instructions.floating import ldexp
from pumice.semantics.ssa import Node, Op
from pumice.semantics.values import I32
from pumice.translate.cpu.frame import Frame
from pumice.translate.cpu.matrices.steps import as_elements
from pumice.translate.cpu.permutes import permute
from pumice.translate.llvm import Function, Typed, integer

_RANGES = {"minimum": 4, "maximum": 5}  # as `vrangeps` is told, with the sign of the one chosen
_USUAL_ROUNDING, _DOWNWARD, _UPWARD = 4, 9, 10  # those two with no exceptions
_FROM_A_HALF = 2  # the interval of a mantissa, as `vgetmantps` is told
_ZERO = 0x80  # to `vpshufb`
# By `v_perm_b32`'s selector: which byte of b, or of a, it takes or takes the sign of.
_OF_B = (0, 1, 2, 3, *[_ZERO] * 4, 1, 3, *[_ZERO] * 6)
_OF_A = (*[_ZERO] * 4, 0, 1, 2, 3, _ZERO, _ZERO, 1, 3, *[_ZERO] * 4)
_KEPT, _QUIETED, _INVALID, _MINUS_INFINITY, _INFINITY = 0, 2, 3, 4, 5  # as `vfixupimmps` is told
# For a quiet and a signalling NaN, zero, one, -inf, inf, a negative and a positive number.
_SPECIAL_LOGS = _QUIETED, _QUIETED, _MINUS_INFINITY, _KEPT, _INVALID, _INFINITY, _INVALID, _KEPT
_FIRST_SIGN, _FIRST_ONES = 8, 13


def lower(frame: Frame, node: Node, args: Sequence[Typed]) -> Typed:
    ir, width = frame.ir, args[0].lanes
    match node.op:
        case Op.PIECE:
            dwords = ir.view(args[0], "i32", 2 * width)
            return ir.shuffle(dwords, None, range(node.detail * width, (node.detail + 1) * width))
        case Op.JOIN:
            return ir.view(ir.concatenate(args), "i64", width)
        case Op.SHUFFLE:
            starts = range(0, width, len(node.detail))
            return ir.shuffle(args[0], None, [start + n for start in starts for n in node.detail])
        case Op.NAMED:
            return _named(frame, node, args)
        case Op.LDEXP:
            return _ldexp(frame, args)
        case Op.LOOKUP if frame.has_masks and width and len(node.detail) == 2 * width:
            table = ir.table("i32", node.detail)
            halves = [ir.load("i32", ir.at(table, 4 * width * n), width) for n in range(2)]
            return permute(ir, halves, [args[0]])[0]
    return ir.lower(node, args)


def _ldexp(frame: Frame, args: Sequence[Typed]) -> Typed:
    ir = frame.ir
    if not (frame.has_masks and args[0].lanes):
        return ir.evaluate(lambda value, power: ldexp(value, power.view(I32)), args)
    value, power = args
    return _in_vectors(ir, "scalef", [value, ir.cast("sitofp", power, value.element)])


def _in_vectors(ir: Function, name: str, operands: Sequence[Typed], *options: Typed) -> Typed:
    """An instruction of AVX-512 on all lanes of a slice, which for doubles is two vectors."""
    element, lanes = operands[0].element, operands[0].lanes
    kind, width = ("pd", 8) if element == "double" else ("ps", 16)
    function, results = f"llvm.x86.avx512.mask.{name}.{kind}.512", []
    for start in range(0, lanes, width):
        own = [ir.shuffle(each, None, range(start, start + width)) for each in operands]
        masking = own[0], integer(-1, f"i{width}"), integer(_USUAL_ROUNDING)
        results.append(ir.call(function, element, *own, *options, *masking, lanes=width))
    return ir.concatenate(results)


def _named(frame: Frame, node: Node, args: Sequence[Typed]) -> Typed:
    """What the first argument is made of is dead code if the host has something better."""
    result, *operands = args
    if node.detail == "to i32" and frame.vector_bits >= 256:
        return _to_integer(frame, *operands)
    if not frame.host.has("avx512bw", "avx512dq"):
        return result
    if node.detail == "perm":
        return _permute_bytes(frame.ir, *operands)
    if node.detail == "fma to odd":
        return _fma_to_odd(frame.ir, *operands)
    if node.detail == "log":
        return _with_special_logs(frame.ir, *operands)
    if node.detail in _RANGES:
        return _in_vectors(frame.ir, "range", operands[:2], integer(_RANGES[node.detail]))
    return _frexp(frame.ir, node.detail, *operands)


def _frexp(ir: Function, part: str, value: Typed) -> Typed:
    """The host's instructions differ for zero and for what is not finite."""
    is_ordinary = ir.evaluate(lambda x: x.compare("one", 0) & (abs(x) < math.inf), [value])
    if part == "mantissa":
        mantissa = _in_vectors(ir, "getmant", [value], integer(_FROM_A_HALF))
        return ir.select(is_ordinary, mantissa, value)
    power = ir.op("add", ir.cast("fptosi", _in_vectors(ir, "getexp", [value]), "i32"), 1)
    return ir.select(is_ordinary, power, integer(0, "i32", value.lanes))


def _with_special_logs(ir: Function, value: Typed, usual: Typed) -> Typed:
    table = integer(sum(each << 4 * n for n, each in enumerate(_SPECIAL_LOGS)), "i32", value.lanes)
    options = integer(0), integer(-1, "i16"), integer(_USUAL_ROUNDING)
    function = "llvm.x86.avx512.mask.fixupimm.ps.512"
    return ir.call(function, "float", usual, value, table, *options, lanes=value.lanes)


def _to_integer(frame: Frame, value: Typed) -> Typed:
    """The host gives the lowest integer for a NaN, and for what is too high as well."""
    ir, lanes = frame.ir, value.lanes
    is_number = ir.op("fcmp ord", value, value)
    is_high = ir.evaluate(lambda x: x >= 2.0**31, [value])
    if frame.has_masks:
        options = integer(0, "i32", lanes), ir.view(is_number, "i16", 0), integer(_USUAL_ROUNDING)
        whole = ir.call("llvm.x86.avx512.mask.cvttps2dq.512", "i32", value, *options, lanes=lanes)
        return ir.select(is_high, integer(I32.limits[1], "i32", lanes), whole)
    whole = ir.call("llvm.x86.avx.cvtt.ps2dq.256", "i32", value, lanes=lanes)
    # The highest integer is the complement of the lowest.
    saturated = ir.op("xor", whole, ir.cast("sext", is_high, "i32"))
    return ir.op("and", saturated, ir.cast("sext", is_number, "i32"))


def _fma_to_odd(ir: Function, *operands: Typed) -> Typed:
    """Unless a result is exact, one of those below and above it is odd."""
    below, above = (
        ir.call("llvm.x86.avx512.vfmadd.ps.512", "float", *operands, integer(rounding), lanes=16)
        for rounding in (_DOWNWARD, _UPWARD)
    )
    is_even = ir.op("icmp eq", ir.op("and", ir.cast("bitcast", below, "i32"), 1), 0)
    return ir.select(is_even, above, below)


def _permute_bytes(ir: Function, *operands: Typed) -> Typed:
    a, b, selectors = (as_elements(ir, each, "i8") for each in operands)

    def constant(values: Sequence[int]) -> Typed:
        return Typed("i8", f"<{', '.join(f'i8 {each}' for each in [*values] * 4)}>", 64)

    def look_up(table: Typed, indices: Typed) -> Typed:
        return ir.call("llvm.x86.avx512.pshuf.b.512", "i8", table, indices, lanes=64)

    capped = ir.call("llvm.umin.v64i8", "i8", selectors, integer(15, "i8", 64), lanes=64)
    starts = constant([byte & -4 for byte in range(16)])
    from_a, from_b = (
        look_up(source, ir.op("or", look_up(constant(table), capped), starts))
        for source, table in ((a, _OF_A), (b, _OF_B))
    )
    byte = ir.op("or", from_a, from_b)
    is_set = ir.op("or", ir.op("icmp slt", byte, 0), ir.op("icmp uge", capped, _FIRST_ONES))
    spread = ir.cast("sext", is_set, "i8")
    return as_elements(ir, ir.select(ir.op("icmp ult", capped, _FIRST_SIGN), byte, spread), "i32")
