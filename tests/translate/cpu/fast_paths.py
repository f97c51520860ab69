"""Runs fast_paths.hip against NumPy, on the target that is named."""

import sys
from ctypes import c_void_p
from itertools import product
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import pumice

SOURCE = Path(__file__).with_suffix(".hip").read_text()
TYPES = {"short": 2, "int": 4, "Words<2>": 8, "Three": 12, "Words<4>": 16}
STRIDES = (1, 2, 40, 100), (1, 18, 2, 200), (33, 66, 264, 1)
STRIDED = {
    f"strided<{type}, {', '.join(map(str, strides))}>": (size, strides)
    for (type, size), strides in product(TYPES.items(), STRIDES)
}
DIVISIONS = {"divide<float>": "f4", "divide<double>": "f8"}
NAMES = [*STRIDED, *DIVISIONS, "nearly_divide<1>", "nearly_divide<2>"]
random = np.random.default_rng(0)


def strided(gpu, kernel, size, strides):
    i, values = np.arange(64), random.integers(256, size=(1024, size), dtype="u1")
    at = np.dot(strides, [i & 1, i >> 1 & 3, i >> 3 & 1, i >> 4])
    for mask in (i >= 0, i < 21, random.random(64) < 0.5):
        scattered, gathered = gpu.zeros((1024, size), "u1"), gpu.zeros((1152, size), "u1")
        source, masks = gpu.array(values), gpu.array(mask, "i4")
        kernel[1, 64](*(c_void_p(each.address) for each in (scattered, gathered, source)), masks)
        memory, tile = np.zeros_like(values), values.copy()
        memory[at[mask]] = tile[at[mask]] = values[i[mask]]
        assert_array_equal(scattered, memory)
        assert_array_equal(gathered, np.concatenate([values[at], values[at], tile]))


def wide(gpu, kernel, count=4096):
    a, b = (random.integers(0, 1 << 8 * n, count, f"u{n}") for n in (4, 8))
    a[::5], b[::7] = 2**32 - 1, b[::7] | 2**32 - 1
    out, i, size = gpu.zeros((count, 3), "u8"), np.arange(count), kernel.wave_size
    kernel[count // 64, 64](out, gpu.array(a), gpu.array(b))
    shifted = ((a.view("i4").astype("i8") << 3) + i).view("u8")
    shuffled = a[i // size * size + a % size]
    expected = a.astype("u8") * a[i ^ 1] + b, shifted + b, (b + b[i ^ 2] << 35) + shuffled
    assert_array_equal(out, np.transpose(expected))


def divide(gpu, kernel, dtype, count=1 << 16):
    """Any bits at all, and every pair of the numbers at the edges."""
    limits = np.finfo(dtype)
    edges = np.array([0, 1, 3, limits.tiny, limits.smallest_subnormal, limits.max, np.inf, np.nan])
    pairs = np.transpose([*product(np.r_[edges, -edges], repeat=2)])
    a, b = both = random.integers(256, size=(2, count * limits.bits // 8), dtype="u1").view(dtype)
    both[:, : pairs.shape[1]] = pairs
    out = gpu.zeros((count, 3), dtype)
    kernel[count // 64, 64](out, gpu.array(a), gpu.array(b))
    with np.errstate(all="ignore"):
        expected = np.transpose([a / b, 1 / b, -a / 3])
    assert_array_equal(out, expected)
    assert (np.signbit(out) == np.signbit(expected))[~np.isnan(expected)].all()


def nearly_divide(gpu, kernel, excess):
    a, b = 1 + random.random((2, 64), "f4")
    kernel[1, 64](out := gpu.zeros(64, "f4"), gpu.array(a), gpu.array(b))
    assert_allclose(out, excess * a / b, rtol=1e-6)


if __name__ == "__main__":
    gpu = pumice.Device(sys.argv[1])
    module = gpu.compile(SOURCE, names=NAMES)
    for name, (size, strides) in STRIDED.items():
        strided(gpu, module[name], size, strides)
    wide(gpu, module["wide"])
    for name, dtype in DIVISIONS.items():
        divide(gpu, module[name], dtype)
    for excess in (1, 2):
        nearly_divide(gpu, module[f"nearly_divide<{excess}>"], excess)
    print("agreed")
