"""How the products of one `mma` join a tile's sums."""

import math
from collections.abc import Iterable
from functools import partial

from pumice.semantics.dots.approximations import Rdna3
from pumice.semantics.mode import two_sum
from pumice.semantics.values import Value, select
from pumice.translate.cuda.abi import WARP
from pumice.translate.cuda.arithmetic import HALF, INFINITY, ZERO, fma, magnitude, negated
from pumice.translate.cuda.matrices.tiling import QUAD, Sum, Tiling
from pumice.translate.cuda.thread import Thread
from pumice.translate.llvm import Typed, integer

_BELOW_ANY_REST = Typed("float", "-4294967296.0")
_Registers = list[Typed]


def add_steps(
    ir: Thread,
    tiling: Tiling,
    steps: Iterable[tuple[Sum, _Registers, _Registers]],
    sums: _Registers,
) -> _Registers:
    """Each step has its factors. What a corrected one has lost starts the next one's group."""
    zeros = rests = [ZERO] * len(sums)
    for how, a, b in steps:
        if tiling.types[0] == "f64":
            a, b = ([ir.cast("bitcast", x, "double") for x in each] for each in (a, b))
            sums = [*_mma(ir, tiling, a[:1], b, sums[:2]), *_mma(ir, tiling, a[1:], b, sums[2:])]
        elif how is Sum.CARRIED:
            sums = _mma(ir, tiling, a, b, sums)
        elif how is Sum.REFINED:
            parts = zip(sums, *_with_rests(ir, tiling, a, b), strict=True)
            sums = [ir.evaluate(_add_refined, each) for each in parts]
        elif how is Sum.FINISHED:
            write = partial(_finished, tiling)
            sums = ir.call_routine(tiling.product.add, write, ["float"] * QUAD, *a, *b, *sums)
        elif how is Sum.CORRECTED:
            groups, lost = _with_rests(ir, tiling, a, b)
            sums = _add_each(ir, how, sums, groups)
            rests = _add_each(ir, how, rests, [_if_finite(ir, tiling, each) for each in lost])
        else:
            sums, rests = _add_each(ir, how, sums, _mma(ir, tiling, a, b, rests)), zeros
    return sums if rests is zeros else _add_each(ir, Sum.ADDED, sums, rests)


def _finished(tiling: Tiling, ir: Thread, *args: Typed) -> _Registers:
    """With one of its halves refined, the products' sum is about as exact as on the CPU."""
    a, b, sums = [*args[:4]], [*args[4:6]], args[6:]
    adder, zeros = tiling.product.add, [ZERO] * QUAD
    assert isinstance(adder, Rdna3)
    dots = add_steps(ir, tiling, [(Sum.ADDED, a[:2], b[:1]), (Sum.REFINED, a[2:], b[1:])], zeros)
    has_first = ir.is_among(tuple(thread % QUAD == 0 for thread in range(WARP)))
    only_first = ir.select(has_first, ir.op("and", b[0], 0xFFFF), integer(0))
    firsts = _mma(ir, tiling, a[:2], [only_first], zeros)
    return [ir.evaluate(adder.finish, each) for each in zip(sums, dots, firsts, strict=True)]


def _with_rests(
    ir: Thread, tiling: Tiling, a: _Registers, b: _Registers
) -> tuple[_Registers, _Registers]:
    """A group's sums, and what the tensor core has cut off them. For an infinity that is a NaN."""
    signs = 0x80008000 if tiling.in_dword == 2 else 0x80000000
    negatives = _mma(ir, tiling, a, [ir.op("xor", each, signs) for each in b], [ZERO] * QUAD)
    return [negated(ir, each) for each in negatives], _mma(ir, tiling, a, b, negatives)


def _if_finite(ir: Thread, tiling: Tiling, rest: Typed) -> Typed:
    """Or any number, since the sum is not finite either. Products of halves cannot overflow."""
    if tiling.types[0] == "f16":
        return ir.call("llvm.maxnum.f32", "float", rest, _BELOW_ANY_REST)
    return ir.select(ir.op("fcmp olt", magnitude(ir, rest), INFINITY), rest, ZERO)


def _add_each(ir: Thread, how: Sum, totals: _Registers, terms: _Registers) -> _Registers:
    return [_add(ir, how, *each) for each in zip(totals, terms, strict=True)]


def _add(ir: Thread, how: Sum, total: Typed, term: Typed) -> Typed:
    if total == ZERO:
        return term
    if how is Sum.CUT:
        return ir.ptx("add.rz.f32 $0, $1, $2", ["float"], total, term, how="pure")[0]
    if how is not Sum.LOWERED:
        return ir.op("fadd", total, term)
    # Half of the total has a last place that is half as large, and there the sum rounds down.
    (rest,) = ir.ptx("fma.rm.f32 $0, $1, $2, $3", ["float"], total, HALF, term, how="pure")
    return fma(ir, total, HALF, rest)


def _add_refined(total: Value, term: Value, rest: Value) -> Value:
    """The sum of all three, rounded nearly once. `rest` is what `term` lacks."""
    rough, lost = two_sum(total, term)
    return select(abs(rough) < math.inf, rough + (lost + rest), rough)


def _mma(ir: Thread, tiling: Tiling, *operands: _Registers) -> _Registers:
    sums = operands[-1]
    kind = {"float": "f32", "double": "f64", "i32": "s32"}[sums[0].element]
    numbers = iter(range(sum(map(len, (sums, *operands)))))
    lists = (", ".join(f"${next(numbers)}" for _ in each) for each in (sums, *operands))
    depth = len(operands[1]) * QUAD * tiling.in_dword
    name = f"m{4 * len(sums)}n8k{depth}.row.col.{kind}.{'.'.join(tiling.types)}.{kind}"
    text = f"mma.sync.aligned.{name} {', '.join(f'{{{each}}}' for each in lists)}"
    args = (each for operand in operands for each in operand)
    return ir.ptx(text, [each.element for each in sums], *args, how="warp")
