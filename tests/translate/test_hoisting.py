import numpy as np
import pytest

from pumice.translate.flow import Unit
from tests.translate.units import units

# Each line after the store names what keeps it there, if anything does.
SOURCE = r"""extern "C" __global__ void tiles(unsigned *out) {
    __shared__ unsigned tile[256];
    unsigned own = threadIdx.x, sum = 0, stored = 1000 + own, late, loaded;
    tile[own] = own;
    __syncthreads();
    asm volatile(
        "ds_read_b32 %[loaded], %[other] \n s_waitcnt lgkmcnt(0) \n"
        "ds_write_b32 %[own], %[stored] \n"
        ".rept 20 \n v_add_u32 %[sum], %[sum], %[loaded] \n .endr \n"
        "v_add_u32 %[stored], 1, %[stored] \n"    // the store reads its result
        "ds_read_b32 %[late], %[own] \n s_waitcnt lgkmcnt(0) \n"
        "v_add_u32 %[loaded], %[late], %[sum] \n" // it reads a later load's
        "v_xor_b32 %[sum], 5, %[sum] \n"          // that addition reads its result
        "s_mov_b32 vcc_lo, 7 \n"
        "v_mov_b32 %[late], vcc_lo \n"            // it reads a later scalar
        : [sum] "+v"(sum), [stored] "+v"(stored), [late] "=&v"(late), [loaded] "=&v"(loaded)
        : [own] "v"(unsigned(size_t(tile + own))), [other] "v"(unsigned(size_t(tile + 255 - own)))
        : "memory", "vcc");
    ((uint4 *)out)[own] = {sum, stored, late, loaded};
}"""


def additions_before_the_pause(unit):
    (pause,) = (block for block in unit.blocks if block.awaits_others)
    names = [each.form.name for each in unit.blocks[pause.index - 1].instructions]
    after_wait = names[names.index("s_waitcnt") :]
    return sum(name.startswith(("v_add_u32", "v_xor", "v_mov")) for name in after_wait)


def test_only_independent_arithmetic_moves_and_only_if_no_tool_watches():
    unit = units(SOURCE, "gfx942")["tiles"]
    reordered = Unit(unit.source._replace(may_reorder=True))
    assert additions_before_the_pause(reordered) - additions_before_the_pause(unit) == 20
    assert reordered.length == unit.length


@pytest.mark.parametrize("target", ["gfx942"])
def test_the_results_are_those_of_the_order_as_written(gpu):
    gpu.compile(SOURCE)["tiles"][1, 256](out := gpu.zeros((256, 4), "u4"))
    own = np.arange(256)
    sums = 20 * (255 - own)
    expected = [sums ^ 5, 1001 + own, np.full(256, 7), 1000 + own + sums]
    np.testing.assert_array_equal(out.numpy().T, expected)
