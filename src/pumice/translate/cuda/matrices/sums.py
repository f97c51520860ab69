"""How the products of one `mma` join a tile's sums."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from pumice.semantics.dots.approximations import IN_WMMA, Rdna3, Rdna3Bfloat
from pumice.semantics.mode import two_sum
from pumice.semantics.values import F32, Value, select
from pumice.translate.cuda.abi import WARP
from pumice.translate.cuda.arithmetic import HALF, INFINITY, ONE, ZERO, fma, magnitude, negated
from pumice.translate.cuda.matrices.groups import Group, Sum
from pumice.translate.cuda.matrices.tiling import QUAD, Tiling
from pumice.translate.cuda.thread import Thread
from pumice.translate.llvm import Typed, integer

_EIGHTH, _MINUS_EIGHT = Typed("float", "0.125"), Typed("float", "-8.0")
_SAMPLES = {Sum.SAMPLED: 0xFFFF, Sum.FLOORED: 0xFFFFFFFF}  # of the first dword of factors
_BELOW_ANY_REST = Typed("float", "-4294967296.0")
_TERMS = {Sum.HELD: 0, Sum.REFINED: 2, Sum.CORRECTED: 2, Sum.SAMPLED: 2, Sum.FLOORED: 2}
_Registers = list[Typed]
Factors = tuple[Group, _Registers, _Registers]


class Term(NamedTuple):
    """What a group adds to a tile's sums, and what else that takes."""

    group: Group
    values: _Registers
    others: _Registers


def count_terms(groups: Iterable[Group]) -> int:
    """How many results of an `mma` wait for `accumulate`, or for a later step."""
    return sum(_TERMS.get(group.how, 1) for group in groups)


def is_plain(group: Group) -> bool:
    """Whether all that it wants of a tensor core is its sum from zero."""
    return group.how not in (Sum.CARRIED, Sum.FINISHED) and _TERMS.get(group.how, 1) <= 1


def multiply(ir: Thread, tiling: Tiling, steps: Iterable[Factors]) -> list[Term]:
    """All that does not need the sums."""
    terms, zeros = [], [ZERO] * QUAD
    held = rests = zeros
    for group, a, b in steps:
        match group.how:
            case Sum.CARRIED | Sum.FINISHED:
                terms.append(Term(group, a, b))
            case Sum.REFINED:
                terms.append(Term(group, *_with_rests(ir, tiling, a, b)))
            case Sum.CORRECTED:
                values, lost = _with_rests(ir, tiling, a, b)
                rests = _add_each(ir, group, rests, [_if_finite(ir, tiling, x) for x in lost])
                terms.append(Term(group, values, []))
            case Sum.HELD:
                held = _mma(ir, tiling, a, b, held)
            case _:
                firsts = _sample(ir, tiling, group.how, a, b) if group.how in _SAMPLES else []
                terms.append(Term(group, _mma(ir, tiling, a, b, held), firsts))
                held = zeros
    first, *others = terms
    if rests is not zeros:
        first = first._replace(values=_add_each(ir, first.group, first.values, rests))
    return [first, *others]


def can_scale(last: Group) -> bool:
    """Whether it loses so much that a product with the sums can go without its own rounding."""
    return last.how is Sum.CLEARED


def accumulate(
    ir: Thread,
    tiling: Tiling,
    terms: Iterable[Term],
    sums: _Registers,
    scales: Sequence[Typed] = (),
) -> _Registers:
    """There are `scales` for the sums only if it `can_scale`."""
    for group, values, others in terms:
        match group.how:
            case Sum.CARRIED:
                sums = _carried(ir, tiling, values, others, sums)
            case Sum.FINISHED:
                write, args = partial(_finished, tiling), (*values, *others, *sums)
                sums = ir.call_routine(tiling.product.add, write, ["float"] * QUAD, *args)
            case Sum.REFINED:
                parts = zip(sums, values, others, strict=True)
                sums = [ir.evaluate(_add_refined, each) for each in parts]
            case Sum.SAMPLED:
                finish = partial(Rdna3Bfloat.finish, count=len(tiling.product.steps) // IN_WMMA)
                sums = [ir.evaluate(finish, x) for x in zip(sums, values, others, strict=True)]
            case Sum.FLOORED:
                sums = [_add_floored(ir, *each) for each in zip(sums, values, others, strict=True)]
            case Sum.CLEARED:
                cleared = (ir.evaluate(partial(_without, group.lost_bits), [x]) for x in sums)
                parts = zip(cleared, scales or [ONE] * QUAD, values, strict=True)
                sums = [fma(ir, *each) for each in parts]
            case _:
                sums = _add_each(ir, group, sums, values)
    return sums


def _carried(
    ir: Thread, tiling: Tiling, a: _Registers, b: _Registers, sums: _Registers
) -> _Registers:
    if tiling.types[0] != "f64":
        return _mma(ir, tiling, a, b, sums)
    a, b = ([ir.cast("bitcast", x, "double") for x in each] for each in (a, b))
    return [*_mma(ir, tiling, a[:1], b, sums[:2]), *_mma(ir, tiling, a[1:], b, sums[2:])]


def _finished(tiling: Tiling, ir: Thread, *args: Typed) -> _Registers:
    """With one of its halves refined, the products' sum is about as exact as on the CPU."""
    a, b, sums = [*args[:4]], [*args[4:6]], args[6:]
    adder = tiling.product.add
    assert isinstance(adder, Rdna3)
    steps = (Group(8, Sum.ADDED), a[:2], b[:1]), (Group(8, Sum.REFINED), a[2:], b[1:])
    dots = accumulate(ir, tiling, multiply(ir, tiling, steps), [ZERO] * QUAD)
    parts = zip(sums, dots, _sample(ir, tiling, Sum.SAMPLED, a, b), strict=True)
    return [ir.evaluate(adder.finish, each) for each in parts]


def _sample(ir: Thread, tiling: Tiling, how: Sum, a: _Registers, b: _Registers) -> _Registers:
    """Of each of a group's sums: its first product, or its first two."""
    has_first = ir.is_among(tuple(thread % QUAD == 0 for thread in range(WARP)))
    only_first = ir.op("and", b[0], ir.select(has_first, integer(_SAMPLES[how]), integer(0)))
    return _mma(ir, tiling, a[:2], [only_first], [ZERO] * QUAD)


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


def _add_each(ir: Thread, group: Group, totals: _Registers, terms: _Registers) -> _Registers:
    return [_add(ir, group, *each) for each in zip(totals, terms, strict=True)]


def _add(ir: Thread, group: Group, total: Typed, term: Typed) -> Typed:
    if total == ZERO:
        return term
    match group.how:
        case Sum.HALVED:
            result = fma(ir, term, HALF, fma(ir, term, HALF, total))
        case Sum.CUT:
            (result,) = ir.ptx("add.rz.f32 $0, $1, $2", ["float"], total, term, how="pure")
        case Sum.LOWERED:  # half of the total has a last place that is half as large
            (rest,) = ir.ptx("fma.rm.f32 $0, $1, $2, $3", ["float"], total, HALF, term, how="pure")
            result = fma(ir, total, HALF, rest)
        case _:
            result = ir.op("fadd", total, term)
    return _without_if_smaller(ir, group.lost_bits, result, total) if group.lost_bits else result


def _without_if_smaller(ir: Thread, bits: int, new: Typed, old: Typed) -> Typed:
    is_smaller = ir.op("fcmp olt", magnitude(ir, new), magnitude(ir, old))
    return ir.select(is_smaller, ir.evaluate(partial(_without, bits), [new]), new)


def _add_floored(ir: Thread, total: Typed, term: Typed, pair: Typed) -> Typed:
    """An eighth of the total has the last place to which each of eight pairs is rounded down."""
    (both,) = ir.ptx("fma.rm.f32 $0, $1, $2, $3", ["float"], total, _EIGHTH, pair, how="pure")
    lost = ir.op("fsub", pair, fma(ir, negated(ir, total), _EIGHTH, both))
    lost = ir.call("llvm.maxnum.f32", "float", lost, ZERO)  # of an infinity, it is a NaN
    return ir.op("fadd", total, fma(ir, lost, _MINUS_EIGHT, term))


def _without(bits: int, single: Value) -> Value:
    return (single.bits & ~bits).view(F32)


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
