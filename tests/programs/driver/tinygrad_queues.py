"""Has tinygrad use each thing that its own driver puts into a queue, and checks it with NumPy."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from tinygrad import Context, Device, GlobalCounters, Tensor, TinyJit

random = np.random.default_rng(2)
assert type(Device[Device.DEFAULT].iface).__name__ == "KFDIface"

# LDS, and the matrix instructions.
a, b = (random.integers(-3, 4, (64, 64)).astype("f2") for _ in range(2))
assert_array_equal((Tensor(a) @ Tensor(b)).numpy(), a @ b)
wide = random.normal(size=(8, 4096)).astype("f4")
assert_allclose(Tensor(wide).sum(1).numpy(), wide.sum(1), atol=1e-3)

# A copy in several packets, and one between two GPUs.
long = random.integers(0, 1 << 30, 3 << 20, "i4")
assert_array_equal((Tensor(long).to("AMD:1") + 1).to("AMD").numpy(), long + 1)


# A graph is an indirect buffer that is run again and again.
@TinyJit
def step(x):
    return ((x @ x.T).contiguous().relu().sum(0).contiguous() + x.max(1)).realize()


for _ in range(5):
    x = random.integers(-3, 4, (16, 16)).astype("f4")
    assert_array_equal(step(Tensor(x).realize()).numpy(), (x @ x.T).clip(0).sum(0) + x.max(1))

# The queue's timestamps.
with Context(DEBUG=2):
    GlobalCounters.reset()
    (Tensor(wide) * 2).realize()
assert 0 < GlobalCounters.time_sum_s < 60

# More scratch than the queue starts with, for which tinygrad writes all of its amd_queue_t anew.
Device[Device.DEFAULT]._ensure_has_local_memory(1024)
assert_array_equal((Tensor(a) + 1).numpy(), a + 1)
print("agrees")
