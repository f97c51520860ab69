"""Runs the kernels of warpgroups.hip, and prints their names: `warpgroups.py CODE_OBJECT`."""

import sys

import numpy as np
import pytest

import pumice

ROWS, DEPTH, THREADS = 64, 32, 128
TILES, MANY_TILES = 13, 67  # whose sums become long, and are taken for long from the start
KERNELS = ["one_part", "two_parts", "four_parts", "by_columns", "one_buffer"]
KERNELS += ["reads_own_sums", "reads_moved_sums"]


def check(name, tiles=TILES, pitch=ROWS, length=ROWS):
    a, b = random.integers(2, size=(2, tiles + 1, ROWS, DEPTH)).astype("f2")
    stored = (a.transpose(0, 2, 1) if name == "by_columns" else a).reshape(a.shape)
    factors, out = gpu.array(np.stack([stored, b], 1).view("u4")), gpu.zeros((ROWS, pitch), "f2")
    module[name][1, THREADS](out, factors, *map(np.int32, (tiles, pitch, length)))
    sums = np.einsum("tik,tjk->ji", a[:tiles].astype(int), b[:tiles].astype(int))
    if name.startswith("reads"):
        parts = 1 if name == "reads_own_sums" else 2
        j, i = np.indices(sums.shape)
        sums += j % 16 * (j // 16 % parts == 0) * (i % (ROWS // parts) < 16)
    expected = np.zeros((ROWS, pitch))
    expected[:, :length] = sums[:, :length]
    np.testing.assert_array_equal(out.numpy(), expected)


def overrun():
    """The first two waves' last loads of a round lie inside, and the others' beyond the end."""
    chunks = 4 * THREADS * TILES - THREADS // 2
    memory = gpu.zeros((4 * THREADS * TILES, 4), "u4")
    arguments = memory[len(memory) - chunks :], *map(np.int32, (TILES, ROWS, ROWS))
    with pytest.raises(pumice.Error, match="two_parts caused a memory fault at address"):
        module["two_parts"][1, THREADS](gpu.zeros((ROWS, ROWS), "f2"), *arguments)
        gpu.synchronize()


if __name__ == "__main__":
    gpu, random = pumice.Device("gfx1100"), np.random.default_rng(0)
    module = gpu.load(sys.argv[1])
    for name in KERNELS:
        check(name)
        print(name)
    check("two_parts", tiles=MANY_TILES)
    for pitch, length in (80, ROWS), (80, 41), (72, ROWS), (65, ROWS):
        check("two_parts", tiles=1, pitch=pitch, length=length)
    overrun()
    check("two_parts")
