"""Which of a wave's counters an access raises until it is done."""

from pumice.isa.encodings import Encoding
from pumice.isa.instruction import Form
from pumice.isa.targets import Generation
from pumice.semantics.ssa import Op, Space, WaitCounter


def store_counter(generation: Generation) -> WaitCounter:
    """Of vector memory. Before gfx10, stores are counted with the loads."""
    return WaitCounter.VS if generation >= Generation.GFX10 else WaitCounter.VM


def counters_of(generation: Generation, form: Form, op: Op, space: Space) -> WaitCounter:
    match form.encoding:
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
