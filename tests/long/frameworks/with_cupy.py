"""CuPy against NumPy and SciPy."""

import cupy
import cupyx.scipy.sparse
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def assert_agrees(function, *arguments, tolerance=1e-10):
    """`function` takes the module first, and gives a list of arrays."""
    results = function(cupy, *map(cupy.asarray, arguments))
    for ours, theirs in zip(results, function(np, *arguments), strict=True):
        assert_allclose(ours.get(), theirs, tolerance, tolerance, equal_nan=False)


def test_training_an_mlp():
    def train(xp, x, y, first, second):
        for _ in range(4):
            hidden = xp.tanh(x @ first)
            error = (hidden @ second - y) / len(x)
            first = first - 0.1 * x.T @ (error @ second.T * (1 - hidden**2))
            second = second - 0.1 * hidden.T @ error
        return first, second

    assert_agrees(train, normal(16, 20), normal(16, 4), normal(20, 32), normal(32, 4))


@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 1e-4), ("f8", 1e-10)])
def test_linear_algebra(dtype, tolerance):
    def solve(xp, a, b):
        positive = a @ a.T / len(a) + xp.eye(len(a), dtype=dtype)
        return [
            xp.linalg.solve(positive, b),
            xp.linalg.cholesky(positive),
            abs(xp.linalg.qr(a)[1]),
            xp.linalg.eigvalsh(positive),
            xp.linalg.svd(a, compute_uv=False),
        ]

    a, b = normal(24, 24).astype(dtype), normal(24, 3).astype(dtype)
    assert_agrees(solve, a, b, tolerance=tolerance)


def test_fft():
    assert_agrees(lambda xp, x, y: [xp.fft.fft(x), xp.fft.rfft2(y)], normal(3, 100), normal(16, 24))


def test_sorting():
    def order(xp, x):
        return xp.sort(x), xp.argsort(x[0]), xp.cumsum(x[1] > 0)

    assert_agrees(order, normal(3, 3000), tolerance=0)


def test_sparse_products():
    def multiply(xp, dense, x):
        a = (scipy.sparse if xp is np else cupyx.scipy.sparse).csr_matrix(dense)
        return a @ x, a @ x[:, 0], (a @ a.T).toarray()

    assert_agrees(multiply, np.where(normal(40, 50) > 1, normal(40, 50), 0), normal(50, 7))
