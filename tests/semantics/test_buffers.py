"""Buffers' range checks. Each row says which dwords are in range; docs/fidelity.md has sources."""

import numpy as np
import pytest

from tests.semantics.snippets import Snippets

SNIPPETS = Snippets()
GFX9, RDNA = "gfx900 gfx90a gfx942 gfx950", "gfx1030 gfx1100 gfx1201"
ALL = f"gfx803 {GFX9} {RDNA}"
RAW, IN_STRIDE, BY_INDEX, UNCHECKED = (check << 28 | 0x1027000 for check in (3, 0, 1, 2))
WRAP = 1 << 32


def add(targets, is_in_range, records, word=RAW, stride=0, scalar=0, immediate=0, offsets=None):
    """A load and a store of four dwords, and an atomic on two. Lanes lie 32 bytes apart: by their
    index if there is a stride, and else by their offset. `is_in_range(index, end)` takes the end
    of an access, without the scalar offset."""
    setup = (
        f"s_mov_b32 s36, s32; s_or_b32 s37, s33, {stride << 16}; s_mov_b32 s38, {records}; "
        f"s_mov_b32 s39, {word:#x}; s_mov_b32 s0, {scalar}"
    )
    address = "v[8:9], s[36:39], s0 idxen offen" if stride else "v9, s[36:39], s0 offen"
    address += f" offset:{immediate}"

    def prepare(state, random):
        state.v[8] = state.lane if stride else 0
        state.v[9] = offsets(state.lane) if offsets else 32 * state.lane

    def places(state, count, unit):
        index, offset = state.v[8].astype(int), (state.v[9].astype(int) + immediate) % WRAP
        dwords = np.arange(count)[:, None]
        inside = is_in_range(index, offset + unit * (4 * dwords // unit + 1)) & (dwords >= 0)
        inside = np.broadcast_to(inside, (count, len(index)))
        return inside, ((index * stride + offset + scalar) // 4 + dwords)[inside]

    def load(state):
        inside, where = places(state, 4, 4)
        state.v[:4] = 0
        state.v[:4][inside] = state.memory[where]

    def store(state):
        inside, where = places(state, 4, 4)
        state.memory[where] = state.v[:4][inside]

    def swap(state):
        inside, where = places(state, 2, 8)
        state.memory[where], old = state.v[:2][inside], state.memory[where]
        state.v[:2] = 0
        state.v[:2][inside] = old

    for target in targets.split():
        returns = {"gfx942": "sc0", "gfx950": "sc0", "gfx1201": "th:TH_ATOMIC_RETURN"}
        for access, expect in {
            f"buffer_load_dwordx4 v[0:3], {address}": load,
            f"buffer_store_dwordx4 v[0:3], {address}": store,
            f"buffer_atomic_swap_x2 v[0:1], {address} {returns.get(target, 'glc')}": swap,
        }.items():
            SNIPPETS.add(target, f"{setup}; {access}", expect, prepare)


def from_below(lane):
    """The first lanes' offsets are negative."""
    return 32 * lane - 96


def through_the_stride(lane):
    return 8 * (lane % 3)


# The scalar offset counts, and does not wrap.
add(ALL, lambda index, end: end + 64 <= 164, records=164, scalar=64)
add(ALL, lambda index, end: False, records=64, scalar=64)
add("gfx942 gfx1100", lambda index, end: False, records=4096, scalar=WRAP - 32)
# The lane's offset and the immediate wrap together. The dwords after the first do not.
add(ALL, lambda index, end: end <= 108, records=108, immediate=56, offsets=from_below)
add(ALL, lambda index, end: end <= 108, records=108, immediate=88, offsets=from_below)
# A format of zero unbinds a buffer.
add(ALL, lambda index, end: False, records=4096, word=0x31000000)
add(RDNA, lambda index, end: False, records=4096, word=0x21000000)
# With a stride, gfx8 counts bytes, gfx9 checks the index alone, and RDNA's descriptor chooses.
STRIDED = {"stride": 32, "offsets": through_the_stride}
add("gfx803", lambda index, end: 32 * index + end <= 148, records=148, **STRIDED)
add(GFX9, lambda index, end: index < 7, records=7, stride=32, offsets=lambda lane: 40)
add(RDNA, lambda index, end: index < 7, 7, BY_INDEX, stride=32, offsets=lambda lane: 40)
add(RDNA, lambda index, end: (index < 7) & (end <= 32), 7, IN_STRIDE, immediate=8, **STRIDED)
add(RDNA, lambda index, end: True, records=1, word=UNCHECKED, scalar=64)
add(RDNA, lambda index, end: False, records=0, word=UNCHECKED)


@pytest.mark.parametrize("snippet", SNIPPETS.parameters())
def test_only_what_is_in_range_is_read_or_written(snippet):
    SNIPPETS.check(snippet)
