"""Runs covered.cl: `opencl.py rocm|pumice OPTION...`."""

import sys
from pathlib import Path

import numpy as np

source, (_, runtime, *options) = Path(__file__).with_name("covered.cl").read_text(), sys.argv
values = np.ones(4096, "f4")
if runtime == "pumice":
    import pumice

    gpu = pumice.Device()
    module = gpu.compile(source, language="opencl", options=["-g", *options])
    module["gather"][2, 64](gpu.array(values), gpu.array(values), 100)
    gpu.compile("__global__ void idle(int *out) {\n*out = 1;\n}", options=["-g"])
    gpu.synchronize()
else:
    import pyopencl as cl
    from pyopencl.array import to_device

    queue = cl.CommandQueue(context := cl.create_some_context(interactive=False))
    program = cl.Program(context, source).build(options, cache_dir=False)
    buffers = [to_device(queue, values).data for _ in range(2)]
    program.gather(queue, (128,), (64,), *buffers, np.int32(100)).wait()
