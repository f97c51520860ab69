"""A kernel that overruns its array, under names that a terminal or a viewer might obey."""

import pumice

gpu = pumice.Device("gfx90a")
module = gpu.compile(
    r"""
    #line 1 "a b\033[2J[link](x){0}#<b>.hip"
    __global__ void overrun(int *out) __asm__("k\033[2J[link](x){0}<b>");
    __global__ void overrun(int *out) { out[1] = 1; }
    """,
    options=["-g"],
)
module[next(iter(module))][1, 1](gpu.zeros(1, "i4"))
gpu.synchronize()
