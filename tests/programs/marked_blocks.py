"""Marked blocks, in a pool and in the host's memory: `marked_blocks.py 0|1`, where 1 has bugs."""

import sys

import numpy as np

import pumice
from pumice import blocks

bad = int(sys.argv[1])
gpu = pumice.Device("gfx90a")
module = gpu.compile(
    """#line 14 "marked_blocks.py"
    __global__ void in_pool(long p, int n) { ((char *)p)[n] = 1; }  // out-of-bounds
    __global__ void freed(long p) { *(char *)p = 1; }  // use-after-free
    __global__ void reused(long p) { *(int *)p += 1; }  // uninitialized
    __global__ void on_host(long p, int n) { ((char *)p)[n] = 1; }  // out-of-bounds
    __global__ void shared(long p, int n) { ((int *)p)[blockIdx.x * n] = blockIdx.x + 1; }  // race
    """,
    options=["-g"],
)
pool = gpu.empty(1 << 16, "u1")
first, second = pool.address, pool.address + 512 + blocks.redzone()
blocks.allocated(first, 512)
blocks.allocated(second, 101)
module["in_pool"][1, 1](first, 511 + bad)
module["freed"][1, 1](second)
blocks.freed(second)
module["freed"][1, 1](second if bad else first)
blocks.allocated(second + 64, 4, is_written=not bad)
module["reused"][1, 1](second + 64)

host = np.zeros(1001, "u1")
gpu.from_dlpack(host)
blocks.allocated(host.ctypes.data, host.nbytes, is_written=True)
module["on_host"][1, 1](host.ctypes.data, 1000 + bad)
module["shared"][2, 1](host.ctypes.data, 1 - bad)
blocks.freed(host.ctypes.data)
gpu.synchronize()
