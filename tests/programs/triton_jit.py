"""Triton's JIT on HIP, against NumPy. HIP itself stands in for what Triton asks of PyTorch."""

import ctypes

import numpy as np
import triton
import triton.language as tl
from triton.backends.amd.driver import HIPDriver, HIPLauncher, HIPUtils

hip = ctypes.CDLL("libamdhip64.so")
TO_DEVICE, TO_HOST = 1, 2


class Driver(HIPDriver):
    def __init__(self):
        self.utils, self.launcher_cls = HIPUtils(), HIPLauncher
        self.get_current_device, self.get_current_stream = lambda: 0, lambda device: 0


class Tensor:
    def __init__(self, array):
        self.array, self.dtype, self.pointer = array.copy(), array.dtype.name, ctypes.c_void_p()
        self.size = ctypes.c_size_t(array.nbytes)
        assert not hip.hipMalloc(ctypes.byref(self.pointer), self.size)
        assert not hip.hipMemcpy(self.pointer, self.array.ctypes, self.size, TO_DEVICE)

    def data_ptr(self):
        return self.pointer.value

    def read(self):
        assert not hip.hipMemcpy(self.array.ctypes, self.pointer, self.size, TO_HOST)
        return self.array


@triton.jit
def softmax(values, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places = values + tl.program_id(0) * width + columns
    row = tl.load(places, mask=columns < width, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(places, powers / tl.sum(powers, 0), mask=columns < width)


@triton.jit
def product(a, b, c, size, BLOCK: tl.constexpr):
    steps = tl.arange(0, BLOCK)
    rows = (tl.program_id(0) * BLOCK + steps)[:, None] * size
    columns = (tl.program_id(1) * BLOCK + steps)[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for k in range(0, size, BLOCK):
        left = tl.load(a + rows + (k + steps)[None, :])
        total += tl.dot(left, tl.load(b + (k + steps)[:, None] * size + columns))
    tl.store(c + rows + columns, total)


triton.runtime.driver.set_active(Driver())
random = np.random.default_rng(0)
x = random.normal(size=(37, 781)).astype("f4")
softmax[(37,)](values := Tensor(x), 781, BLOCK=1024)
np.testing.assert_allclose(values.read(), np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
a, b = random.integers(-8, 8, (2, 128, 128)).astype("f2")  # so that the sums are exact
product[4, 4](Tensor(a), Tensor(b), c := Tensor(np.zeros((128, 128), "f4")), 128, BLOCK=32)
np.testing.assert_array_equal(c.read(), a.astype("f4") @ b.astype("f4"))
print("2 checks, 0 failed")
