"""A RawKernel that lacks its bounds check."""

import cupy

SOURCE = """
extern "C" __global__ void fill(float *x)
{
    x[threadIdx.x] = 1;
}"""

x = cupy.empty(31, "f4")
cupy.RawKernel(SOURCE, "fill")((1,), (32,), (x,))
print(x.sum())
