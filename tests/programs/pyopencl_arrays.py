"""PyOpenCL's array operations against NumPy's."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
from numpy.testing import assert_allclose, assert_array_equal
from pyopencl import algorithm, clmath

queue = cl.CommandQueue(cl.create_some_context(interactive=False))
random = np.random.default_rng(1)
COUNT = 100_003

for dtype in (np.float32, np.float64):
    a, b = (random.uniform(0.1, 9, COUNT).astype(dtype) for _ in range(2))
    x, y = cla.to_device(queue, a), cla.to_device(queue, b)
    ulp = np.finfo(dtype).eps
    assert_array_equal(((x + y) * y - x).get(), (a + b) * b - a)
    assert_array_equal(cla.if_positive(x - y, x, y).get(), np.maximum(a, b))
    assert_allclose((x / y).get(), a / b, rtol=3 * ulp)
    for name in ("sqrt", "exp", "log", "sin", "tanh"):  # OpenCL allows at most 5 ulp
        assert_allclose(getattr(clmath, name)(x).get(), getattr(np, name)(a.astype("g")), 5 * ulp)
    assert_allclose(cla.sum(x).get(), a.astype("g").sum(), rtol=20 * ulp)
    assert_allclose(cla.dot(x, y).get(), a.astype("g") @ b, rtol=20 * ulp)
    assert cla.max(x).get() == a.max()

keys = random.integers(0, 1 << 12, COUNT, dtype=np.int32)
k = cla.to_device(queue, keys)
assert_array_equal(cla.cumsum(k).get(), keys.cumsum())
assert_array_equal(cla.take(x, k).get(), a[keys])
assert_array_equal((k * 7 ^ k).astype(np.int16).get(), keys * 7 ^ keys)
kept, count, _ = algorithm.copy_if(k, "ary[i] % 3 == 0")
assert_array_equal(kept.get()[: count.get()], keys[keys % 3 == 0])
(ordered,), _ = algorithm.RadixSort(queue.context, "int *k", "k[i]", ["k"])(k, key_bits=12)
assert_array_equal(ordered.get(), np.sort(keys))
print("agrees on", queue.device.name)
