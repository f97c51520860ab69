"""A launch this short stays in the first tier."""

from functools import cache

import numpy as np
import pytest

import pumice

LANES, SLOTS = 64, 40
KERNEL = """
extern "C" __global__ void replace(const int *slots, size_t *arrays, size_t *old) {
    int lane = threadIdx.x, slot = slots[lane];
    size_t own[SLOTS];
    for (int n = 0; n < SLOTS; n++) own[n] = arrays[SLOTS * lane + n];
    if (slot >= 0) {
        old[lane] = own[slot];
        own[slot] = ~old[lane];
    }
    for (int n = 0; n < SLOTS; n++) arrays[SLOTS * lane + n] = own[n];
}
"""
LANE = np.arange(LANES)
CHOICES = {  # a lane whose slot is negative is inactive
    "the same": np.full(LANES, 7),
    "the same in the active lanes": np.where(LANE % 3, 7, -1),
    "another in one lane": np.where(LANE == LANES - 1, 8, 7),
    "another in each lane": LANE % SLOTS,
}


@cache
def compiled(target):
    gpu = pumice.Device(target)
    return gpu, gpu.compile(KERNEL, options=[f"-DSLOTS={SLOTS}"])["replace"]


@pytest.mark.parametrize("choice", CHOICES)
@pytest.mark.parametrize("target", ["gfx90a", "gfx1100"])
def test_each_active_lane_reaches_its_own_offset_in_scratch(target, choice):
    (gpu, kernel), slots = compiled(target), CHOICES[choice].astype("i4")
    expected = np.random.default_rng(1).integers(1 << 64, size=(LANES, SLOTS), dtype="u8")
    arrays, old = gpu.array(expected), gpu.zeros(LANES, "u8")
    kernel[1, LANES](gpu.array(slots), arrays, old)

    active = slots >= 0
    np.testing.assert_array_equal(old.numpy(), np.where(active, expected[LANE, slots], 0))
    expected[LANE[active], slots[active]] ^= ~np.uint64(0)
    np.testing.assert_array_equal(arrays.numpy(), expected)
