"""Runs loops.hip against NumPy, on the target that is named."""

import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pumice

SOURCE = Path(__file__).with_suffix(".hip").read_text()
NAMES = ["striding<false>", "striding<true>"]
random = np.random.default_rng(0)
VALUES = random.integers(1000, size=1 << 16, dtype="i4")


def filtered(gpu, kernel):
    for count in (0, 1, 3, 4, 5, 8, 23):
        kernel[2, 256](out := gpu.zeros(512, "i4"), values := gpu.array(VALUES), values, count)
        assert_array_equal(out, sum(VALUES[k : k + 512] * VALUES[k] for k in range(count)))


def branching(gpu, kernel):
    i, expected = np.arange(256), np.zeros(256, "i4")
    counts = np.where(i < 128, 20, random.integers(30, size=256))
    kernel[1, 256](out := gpu.zeros(256, "i4"), gpu.array(VALUES), gpu.array(counts, "i4"))
    for k in range(counts.max()):
        expected += VALUES[i + k] * ((k < counts) & (i + k > 40))
        expected ^= VALUES[2 * k] * ((k < counts) & (k % 7 != 3))
    assert_array_equal(out, expected)


def rows(gpu, kernel):
    """The rows need not follow each other."""
    for starts in np.cumsum(random.integers(70, size=33)), random.integers(5000, size=33):
        kernel[2, 256](out := gpu.zeros(512, "i4"), gpu.array(starts, "i4"), gpu.array(VALUES))
        spans = ((starts[i // 16] + i % 16, starts[i // 16 + 1]) for i in range(512))
        assert_array_equal(out, [VALUES[first:end:16].sum() for first, end in spans])


def striding(gpu, kernel, has_barrier, size=4096):
    """Some waves take a round more than others, and one may end at once."""
    i = np.arange(size)
    for count, early in (8 * size, -1), (5 * size + 100, -1), (9 * size + 700, 2), (6 * size, 0):
        kernel[size // 256, 256](out := gpu.zeros(size, "i4"), gpu.array(VALUES), count, early)
        sums = np.bincount(np.arange(count) % size, VALUES[:count])
        expected = sums[i ^ 1] + 2 * sums if has_barrier else sums
        assert_array_equal(out, expected * (i % 256 // 64 != early))


def clearing(gpu, kernel, rounds=6):
    i, cells = np.arange(1024), gpu.array(np.full(1024, 7, "i4"))
    kernel[4, 256](out := gpu.zeros(1024, "i4"), gpu.array(VALUES), cells, rounds)
    terms = (VALUES[i + 4096 * k] * (k < rounds + i % 256 // 64) for k in range(rounds + 3))
    assert_array_equal(out, sum(terms) + 7)


def window(gpu, kernel, width=32, height=2048):
    image = np.pad(VALUES.reshape(height, width), ((0, 0), (2, 0)))
    expected = sum(image[:, k : k + 16] for k in range(5))
    values, out = gpu.array(VALUES), gpu.zeros((height, 16), "i4")
    kernel[height // 16, (16, 16)](out, values, width)
    assert_array_equal(out, expected)


def places(gpu, kernel):
    """A fault names its wave, though that has run in an earlier one's record."""
    y, x = np.mgrid[:16, :128]
    kernel[(2, 2), (64, 8)](out := gpu.zeros((16, 128), "i4"), None, 128, -1)
    assert_array_equal(out, 1000 * y + x + y % 3 * 128)
    with pytest.raises(pumice.Error, match="memory fault"):
        kernel[1, (64, 8)](out, None, 128, 5)
        gpu.synchronize()


if __name__ == "__main__":
    gpu, tier = pumice.Device(sys.argv[1]), sys.argv[2]
    module = gpu.compile(SOURCE, names=NAMES)
    filtered(gpu, module["filter"])
    for check in (branching, rows, window):
        check(gpu, module[check.__name__])
    for has_barrier, name in enumerate(NAMES):
        striding(gpu, module[name], has_barrier)
    if tier != "stressed":  # where waves yield at random
        clearing(gpu, module["clearing"])
    places(gpu, module["places"])
    print("agreed")
