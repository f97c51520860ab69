"""A strip's `wgmma`s, and the wait for them."""

from collections.abc import Mapping, Sequence
from itertools import count, islice

from pumice.translate.cuda.abi import WARP
from pumice.translate.cuda.accesses.moves import lds_start
from pumice.translate.cuda.matrices.banks import CHUNK
from pumice.translate.cuda.matrices.groups import Sum
from pumice.translate.cuda.matrices.sums import Term
from pumice.translate.cuda.matrices.tiling import QUAD
from pumice.translate.cuda.thread import Thread
from pumice.translate.cuda.warpgroups.panels import Panel, Place
from pumice.translate.cuda.warpgroups.strips import WARPGROUP, Strip
from pumice.translate.llvm import Typed, integer

_Step = tuple[list[Typed], Typed]  # A's registers or its descriptor, and B's descriptor


def descriptor(ir: Thread, places: Sequence[Place], step: int) -> Typed:
    """Of one panel, or of one for each warpgroup."""
    # The shuffle tells ptxas that this is the same in the whole warp.
    warpgroup = ir.from_thread(ir.op("udiv", ir.index, WARP * WARPGROUP), integer(0))
    high, low = (
        ir.look_up(each, warpgroup) if len(set(each)) > 1 else integer(each[0])
        for each in zip(*(divmod(x.descriptor(step), 2**32) for x in places), strict=True)
    )
    return ir.pair(ir.op("add", ir.op("udiv", lds_start(ir), CHUNK), low), high)


def _multiply(ir: Thread, strip: Strip, steps: Sequence[_Step]) -> list[Typed]:
    """From zero."""
    length, kind = QUAD * len(strip.tiles), strip.tiles[0].node.detail.types[0]
    name = f"wgmma.mma_async.sync.aligned.m64n{2 * length}k16.f32.{kind}.{kind}"
    operands, lines = map("${}".format, count()), []
    sums = ", ".join(islice(operands, length))
    transposed = ", ".join(f"{each.is_transposed:d}" for each in (*strip.panels_of_a[:1], strip.b))
    for n in range(len(steps)):
        a = next(operands) if strip.panels_of_a else f"{{{', '.join(islice(operands, QUAD))}}}"
        lines.append(f"{name} {{{sums}}}, {a}, {next(operands)}, {min(n, 1)}, 1, 1, {transposed}")
    args = (each for a, b in steps for each in (*a, b))
    return ir.ptx(";\\0A".join(lines), ["float"] * length, *args, how="warp effect")


def start(
    ir: Thread, places: Mapping[Panel, Place], strip: Strip, a: Sequence[list[Typed]]
) -> list[Term]:
    """Their values are not there before `finish`."""
    steps = [(each, descriptor(ir, [places[strip.b]], n)) for n, each in enumerate(a)]
    terms, first = [], 0
    ir.ptx("wgmma.fence.sync.aligned", [], how="warp effect")
    for end, group in enumerate(strip.groups, 1):
        if group.how is not Sum.HELD:
            terms.append(Term(group, _multiply(ir, strip, steps[first:end]), []))
            first = end
    ir.ptx("wgmma.commit_group.sync.aligned", [], how="warp effect")
    return terms


def finish(ir: Thread, terms: list[Term], later_strips: int) -> list[Term]:
    """These are copies, above which LLVM cannot move a use."""
    ir.ptx(f"wgmma.wait_group.sync.aligned {later_strips}", [], how="warp effect")
    return [
        term._replace(values=[ir.ptx("mov.f32 $0, $1", ["float"], x)[0] for x in term.values])
        for term in terms
    ]
