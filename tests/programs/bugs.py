"""Runs each kernel of bugs.cl: `bugs.py bad|good`. Runs in the ROCm root."""

import sys
from pathlib import Path

import numpy as np
import pyopencl as cl

bad = sys.argv[1] == "bad"
context = cl.Context(cl.get_platforms()[0].get_devices())
queue = cl.CommandQueue(context)
program = cl.Program(context, Path(__file__).with_suffix(".cl").read_text()).build()
for kernel in program.all_kernels():
    source, out = (cl.Buffer(context, cl.mem_flags.READ_WRITE, 1024) for _ in range(2))
    if not bad:
        cl.enqueue_copy(queue, source, np.arange(256, dtype="i4"))
    kernel(queue, (256,), (128,), np.int32(bad), source, out, cl.LocalMemory(512)).wait()
