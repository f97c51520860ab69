"""The grids and arguments of applications.cl."""

import numpy as np

from benchmarks.cases import Case, floats, words, zeros


def options(n=1 << 22):
    return Case((n,), (256,), [zeros(2 * n), floats(n), floats(n, 1), floats(n, 2)], 1e-5)


def convolution(n=128, channels=16):
    size = channels * n * n
    arguments = [zeros(size), floats(size), floats(9 * channels**2, 1) - 0.4, n, channels]
    return Case((n, n, channels), (16, 16, 1), arguments, 1e-5)


def lattice(n=1024):
    return Case((n, n), (64, 4), [zeros(9 * n * n), floats(9 * n * n), n], 1e-5)


def molecules(n=1 << 16, count=64):
    near = np.arange(n) + np.random.default_rng(0).integers(-500, 500, (count, n))
    return Case((n,), (256,), [zeros(4 * n), floats(4 * n), (near % n).astype("i4"), count], 1e-4)


def heat(n=160):
    return Case((n, n), (32, 8), [zeros(n**3, "f8"), floats(n**3).astype("f8"), n], 1e-12)


def bitonic(n=1 << 19):
    return Case((n // 2,), (256,), [zeros(n, "u4"), words(n)])


def fourier(n=1 << 20):
    return Case((n // 2,), (256,), [zeros(2 * n), floats(2 * n) - 0.5], 1e-2)


def frontier(n=1 << 20):
    """An eighth of the nodes are in it."""
    random = np.random.default_rng(0)
    starts = np.concatenate([[0], np.cumsum(random.integers(1, 12, n))])
    graph = random.integers(8, size=n), starts, random.integers(n, size=starts[-1])
    return Case((n,), (256,), [zeros(n, "i4"), *(each.astype("i4") for each in graph), 3])


def rows(n=3000):
    count = 3072
    return Case((count,), (256,), [zeros(count), floats(count * n), floats(n, 1), n], 1e-5)


def softmax(count=2048, n=2000):
    return Case((256 * count,), (256,), [zeros(count * n), floats(count * n), n], 1e-5)


def blocked(n=768):
    return Case((n // 4,) * 2, (16, 16), [zeros(n * n), floats(n * n), floats(n * n, 1), n], 1e-5)


def darts(n=1 << 16):
    return Case((n,), (256,), [zeros(n, "u4"), 512])


def resize(n=2048, m=1500):
    return Case((n, n), (16, 16), [zeros(4 * n * n, "u1"), words(m * m), n, m], 1 / 250)


def checksum(n=1 << 16, length=64):
    return Case((n,), (256,), [zeros(n, "u4"), words(n * length), words(256, 1), length])


APPLICATIONS = {
    case.__name__: case
    for case in (
        *(options, convolution, lattice, molecules, heat, bitonic, fourier),
        *(frontier, rows, softmax, blocked, darts, resize, checksum),
    )
}
