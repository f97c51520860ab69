"""Each kernel's grid and arguments. The first argument is its result."""

from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    grid: tuple[int, ...]
    workgroup: tuple[int, ...]
    arguments: list
    tolerance: float = 0  # relative to the largest result


def floats(count, seed=0):
    return np.random.default_rng(seed).random(count, np.float32)


def words(count, seed=0):
    return np.random.default_rng(seed).integers(1 << 32, size=count, dtype=np.uint32)


def zeros(count, dtype=np.float32):
    return np.zeros(count, dtype)


def stream(n=1 << 24):
    return Case((n,), (256,), [zeros(n), floats(n), floats(n, 1), 3.0, n - 5], 1e-6)


def stencil(n=4096):
    return Case((n, n), (32, 8), [zeros(n * n), floats(n * n), n], 1e-6)


def matmul(n=768):
    return Case((n, n), (16, 16), [zeros(n * n), floats(n * n), floats(n * n, 1), n], 1e-5)


def nbody(n=8192):
    return Case((n,), (256,), [zeros(4 * n), floats(4 * n), n], 1e-4)


def transcendental(n=1 << 22):
    return Case((n,), (256,), [zeros(n), floats(n)], 1e-5)


def sparse(n=1 << 18):
    """Rows of 4 to 27 entries, within a band."""
    random = np.random.default_rng(0)
    lengths = random.integers(4, 28, n)
    starts = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    columns = (np.repeat(np.arange(n), lengths) + random.integers(-2000, 2000, starts[-1])) % n
    arguments = [zeros(n), starts, columns.astype(np.int32), floats(starts[-1]), floats(n, 1)]
    return Case((n,), (256,), arguments, 1e-5)


def scan(n=1 << 22):
    return Case((n,), (256,), [zeros(n, np.uint32), words(n)])


def hash(n=1 << 22):
    return Case((n,), (256,), [zeros(n, np.uint32), words(n)])


def histogram(n=1 << 24):
    return Case((n // 64,), (256,), [zeros(256, np.uint32), words(n), n])


def divergent(n=1024):
    return Case((n, n), (16, 16), [zeros(n * n, np.int32), n])


def transpose(n=2064):
    return Case((n, n), (16, 16), [zeros(n * n), floats(n * n), n])


def reduction(n=1 << 24):
    return Case((1 << 17,), (256,), [zeros(1 << 9, np.uint64), words(n), n])


def blur(n=2048):
    return Case((n, n), (64, 4), [zeros(n * n, np.uint8), words(n * n).astype(np.uint8), n])


def search(count=1 << 19, n=50_000):
    return Case((count,), (256,), [zeros(count, np.int32), words(count), np.sort(words(n, 1)), n])


def kmeans(n=1 << 19, k=64):
    points, centres = (floats(2 * count, count).astype(np.float64) for count in (n, k))
    return Case((n,), (256,), [zeros(n, np.int32), points, centres, k])


CASES = {
    case.__name__: case
    for case in (
        *(stream, stencil, matmul, nbody, transcendental),
        *(sparse, scan, hash, histogram, divergent),
        *(transpose, reduction, blur, search, kmeans),
    )
}
