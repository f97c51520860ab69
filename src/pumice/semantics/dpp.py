"""Data-parallel primitives: the lane that each lane reads, for every family of DPP control."""

from collections.abc import Callable

from pumice.isa.instruction import Shuffle
from pumice.semantics.values import Value

# (lane, control, wave size) to the source lane and, if it can be absent, whether there is one.
_Source = Callable[[Value, Value, int], tuple[Value, Value | None]]


def quad_permutation(lane: Value, control: Value) -> Value:
    return lane & ~3 | control >> (lane & 3) * 2 & 3


SOURCES: dict[Shuffle, _Source] = {
    Shuffle.QUAD_PERM: lambda lane, n, size: (quad_permutation(lane, n), None),
    Shuffle.ROW_SHL: lambda lane, n, size: (lane + (n & 15), (lane & 15) + (n & 15) < 16),
    Shuffle.ROW_SHR: lambda lane, n, size: (lane - (n & 15), (lane & 15) >= (n & 15)),
    Shuffle.ROW_ROR: lambda lane, n, size: (lane & ~15 | lane - n & 15, None),
    Shuffle.WAVE_SHL: lambda lane, n, size: (lane + 1, lane < size - 1),
    Shuffle.WAVE_ROL: lambda lane, n, size: (lane + 1, None),
    Shuffle.WAVE_SHR: lambda lane, n, size: (lane - 1, lane > 0),
    Shuffle.WAVE_ROR: lambda lane, n, size: (lane - 1, None),
    Shuffle.ROW_MIRROR: lambda lane, n, size: (lane ^ 15, None),
    Shuffle.ROW_HALF_MIRROR: lambda lane, n, size: (lane ^ 7, None),
    Shuffle.ROW_BCAST15: lambda lane, n, size: ((lane & ~15) - 1, lane >= 16),
    Shuffle.ROW_BCAST31: lambda lane, n, size: (lane.like(31), lane >= 32),
    Shuffle.ROW_SHARE: lambda lane, n, size: (lane & ~15 | n & 15, None),
    Shuffle.ROW_XMASK: lambda lane, n, size: (lane ^ n & 15, None),
    Shuffle.DPP8: lambda lane, n, size: (lane & ~7 | n >> (lane & 7) * 3 & 7, None),
}
