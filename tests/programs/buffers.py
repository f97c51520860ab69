"""Writes the last element of each kind of OpenCL buffer, or with `1` the next. Runs in the root."""

import sys

import numpy as np
import pyopencl as cl

context = cl.Context(cl.get_platforms()[0].get_devices())
queue, flags = cl.CommandQueue(context), cl.mem_flags
buffers = {
    1000: cl.Buffer(context, flags.READ_WRITE, 1000),
    2000: cl.Buffer(context, flags.ALLOC_HOST_PTR, 2000),
    3000: cl.Buffer(context, flags.USE_HOST_PTR, hostbuf=np.zeros(750, "i4")),
    4000: cl.SVM(cl.csvm_empty(context, 1000, "i4")),
}
source = "".join(f"kernel void put{size}(global int *p, int i) {{ p[i] = 1; }}" for size in buffers)
program = cl.Program(context, source).build(cache_dir=False)
for size, buffer in buffers.items():
    index = np.int32(size // 4 - 1 + int(sys.argv[1]))
    cl.Kernel(program, f"put{size}")(queue, (1,), None, buffer, index).wait()
