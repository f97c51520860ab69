"""Runs a kernel of traces.hip against NumPy: `traces.py TARGET CASE`."""

import ctypes
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pumice

GROUPS = 20
random = np.random.default_rng(0)
VALUES = random.integers(1000, size=1 << 14, dtype="i4")


def row_sums(gpu, module):
    for length in (320, 300, 384, 100, 500, 320):
        module["row_sums"][GROUPS, 192](out := gpu.zeros(GROUPS, "i4"), gpu.array(VALUES), length)
        assert_array_equal(out, VALUES[: GROUPS * length].reshape(GROUPS, -1).sum(1))


def hot_rows(gpu, module, rows=1 << 16):
    """In the usual tier, where a mask that all samples have is assumed."""
    values = random.integers(1000, size=rows * 201, dtype="i4")
    given, out, end = gpu.array(values), gpu.zeros(rows, "i4"), time.monotonic() + 3
    while time.monotonic() < end:
        module["row_sums"][rows, 192](out, given, 200)
        gpu.synchronize()
    for length in (200, 201, 199):
        module["row_sums"][rows, 192](out, given, length)
        assert_array_equal(out, values[: rows * length].reshape(rows, -1).sum(1))


def few_rows(gpu, module):
    module["row_sums"][3, 192](out := gpu.zeros(3, "i4"), gpu.array(VALUES), 200)
    assert_array_equal(out, VALUES[:600].reshape(3, -1).sum(1))


def overwritten(gpu, module):
    module["overwritten"][GROUPS, 128](out := gpu.zeros((GROUPS, 128), "i4"), gpu.array(VALUES))
    rows = VALUES[: GROUPS * 128].reshape(GROUPS, -1)
    assert_array_equal(out, rows[:, ::-1] * 3 * (np.arange(128) ^ 64) + rows[:, 5:6])


def late_branch(gpu, module):
    values = VALUES[: GROUPS * 256].copy()
    values[[3 * 256 + 5, 9 * 256 + 200]] = -1
    counts, marks = (gpu.zeros(len(values), "i4") for _ in range(2))
    module["late_branch"][GROUPS, 256](counts, marks, gpu.array(values))
    assert_array_equal(counts, 1)
    assert_array_equal(marks, np.minimum(values, 0))


def through_memory(gpu, module):
    out, cells = (gpu.zeros(GROUPS * 128, "i4") for _ in range(2))
    module["through_memory"][GROUPS, 128](out, cells)
    assert_array_equal(out, np.arange(GROUPS * 128) ^ 64)


def through_a_flag(gpu, module):
    expected = np.arange(GROUPS * 64, dtype="i4")
    out, cells = (gpu.zeros(len(expected), "i4") for _ in range(2))
    module["through_a_flag"][GROUPS, 128](out, cells, gpu.array(expected))
    assert_array_equal(out, expected)


def wrapping(gpu, module):
    for first in (0, 2**31 - 1000, 2**31 - 1024, 2**32 - 1100, 2**32 - 1152):
        module["wrapping"][GROUPS, 256](out := gpu.zeros(GROUPS * 256, "i8"), np.uint32(first))
        index = (first + np.arange(GROUPS * 256)) % 2**32
        assert_array_equal(out, index.astype("u4").view("i4").astype("i8") * 3 + index + index // 2)


def large(gpu, module):
    """Results that go past the caches, and those that cannot: unaligned, or in place."""
    width, height = 3 << 12, 2800
    values = random.integers(100, size=(width + 64) * height + 64, dtype="u1")
    given = gpu.array(values)
    for size in 1, 2, 4, 8, 12, 16:
        for start, gap, is_in_place in (0, 64, False), (16, 0, False), (0, 16, False), (0, 0, True):
            out, pitch = gpu.array(values), width + gap
            source = out if is_in_place else given
            pointers = (ctypes.c_void_p(each.address + start) for each in (out, source))
            module[f"rows_{size}"][(width // size // 64, height // 2), (64, 2)](*pointers, pitch)
            expected = values.copy()
            rows = expected[start : start + pitch * height].reshape(height, pitch)
            rows[:, : width : size if size <= 8 else 4] += 1
            assert np.array_equal(out.numpy(), expected), (size, start, gap)


def places(gpu, module, width=11 * 64 + 7):
    y, x = np.mgrid[:12, :width]
    module["places"][(12, 3), (64, 4)](out := gpu.zeros(x.shape, "i4"), None, width, -1)
    xcc = (x // 64 + y // 4 * 12) % 8 if sys.argv[1] == "mi300x" else 0
    assert_array_equal(out, 1000 * y + x + 100000 * xcc)
    with pytest.raises(pumice.Error, match="memory fault"):
        module["places"][(12, 3), (64, 4)](out, None, width, 6)
        gpu.synchronize()


def protected(gpu, module, name):
    """The page starts with the third 64 threads of the sixth workgroup."""
    values = gpu.array(VALUES, kind="pinned")
    assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(values.address + 8192), 4096, 0)
    with pytest.raises(pumice.Error, match="memory fault"):
        module[name][GROUPS, 384](gpu.zeros(GROUPS * 384, "i4"), values)
        gpu.synchronize()


if __name__ == "__main__":
    gpu = pumice.Device(sys.argv[1])
    module = gpu.compile(Path(__file__).with_suffix(".hip").read_text())
    globals()[sys.argv[2]](gpu, module, *sys.argv[3:])
    print("agreed")
