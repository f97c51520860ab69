"""The shortest way from source to result."""

import numpy as np

import pumice

SOURCE = """
__global__ void saxpy(float a, const float *x, float *y, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        y[i] += a * x[i];
}
"""

gpu = pumice.Device("gfx90a")
n = 100_000
x, y = gpu.array(np.arange(n, dtype="f4")), gpu.zeros(n, "f4")
gpu.compile(SOURCE)["saxpy"][(n + 255) // 256, 256](2.0, x, y, n)
np.testing.assert_array_equal(y, 2 * np.arange(n))
print(y.numpy())
