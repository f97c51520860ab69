"""Which of a wave's counters an access raises until it is done, and in what order they fall."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from pumice.isa.encodings import Encoding
from pumice.isa.instruction import Form
from pumice.isa.targets import Generation
from pumice.semantics.ssa import ACCESSES, Node, Op, Space, WaitCounter

_VECTOR_MEMORY = {Encoding.FLAT, Encoding.MUBUF, Encoding.MTBUF, Encoding.MIMG, Encoding.VSAMPLE}
# The counters that have four bits and not six, up to a generation.
_NARROW = {WaitCounter.VM: Generation.GFX8, WaitCounter.LGKM: Generation.GFX9}


class Queue(NamedTuple):
    """Accesses of one kind. Several queues may share a counter, and a wait holds for each."""

    counter: WaitCounter
    is_ordered: bool  # else only a wait for zero says that any of them is done
    depth: int  # the wave stalls rather than have more outstanding
    leaves_lds: bool = False  # asynchronous stores end in no order with such loads


def store_counter(generation: Generation) -> WaitCounter:
    """Of vector memory. Before gfx10, stores are counted with the loads."""
    return WaitCounter.VS if generation >= Generation.GFX10 else WaitCounter.VM


def counters_of(generation: Generation, form: Form, op: Op, space: Space) -> WaitCounter:
    match form.encoding:
        case _ if "_async_" in form.name:
            return WaitCounter.ASYNC
        case Encoding.SMEM if generation >= Generation.GFX12:
            return WaitCounter.KM
        case Encoding.SMEM | Encoding.DS:
            return WaitCounter.LGKM
        case Encoding.VSAMPLE:
            return WaitCounter.SAMPLE
    # A store to LDS is the end of a load here, and an atomic that returns a value counts as one.
    loads = op is Op.LOAD or space is Space.LDS or (op is Op.ATOMIC and form.modifiers.glc)
    counter = WaitCounter.VM if loads else store_counter(generation)
    return counter | WaitCounter.LGKM if space is Space.FLAT else counter


def queues_of(generation: Generation, form: Form, nodes: Sequence[Node]) -> list[Queue]:
    """Those that an instruction joins. Shuffles, cache controls and clocks count too."""
    if form.encoding is Encoding.SMEM or form.name.startswith("s_sendmsg_rtn"):
        counter = WaitCounter.KM if generation >= Generation.GFX12 else WaitCounter.LGKM
        return [Queue(counter, False, 1 << 30)]
    if form.encoding is Encoding.TENSOR:
        return [Queue(WaitCounter.TENSOR, True, 63)]
    if "_store_async_" in form.name:
        return [Queue(WaitCounter.ASYNC, True, 63, leaves_lds=True)]
    if form.encoding not in {Encoding.DS, *_VECTOR_MEMORY} or "prefetch" in form.name:
        return []
    raised = [node.detail.counters for node in nodes if node.op in ACCESSES]
    counters = reduce(or_, raised or [counters_of(generation, form, Op.LOAD, Space.GLOBAL)])
    if generation is Generation.GFX8 and form.encoding is Encoding.FLAT:
        counters = WaitCounter.VM  # it has no other instruction for what is known to be global
    return [
        Queue(each, True, 15 if generation <= _NARROW.get(each, 0) else 63) for each in counters
    ]
