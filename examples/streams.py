"""Two streams fill the halves of a managed array, and a third step waits for both."""

import numpy as np

import pumice

SOURCE = """
__global__ void fill(int *out, int value) { out[blockIdx.x * blockDim.x + threadIdx.x] = value; }
__global__ void twice(int *out) { out[blockIdx.x * blockDim.x + threadIdx.x] *= 2; }
"""

gpu = pumice.Device()
module = gpu.compile(SOURCE)
values = gpu.zeros((2, 1024), "i4", kind="managed")
for row in range(2):
    stream = gpu.stream()
    module["fill"][4, 256](values[row], row + 1, stream=stream)
    gpu.default_stream.wait(stream.record())
module["twice"][8, 256](values)

shared = np.asarray(values)  # waits, and makes no copy
assert (shared == [[2], [4]]).all()
print(shared)
