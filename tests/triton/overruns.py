"""Kernels that leave their tensors, for `pumice check`. It takes the name of one case."""

import sys

import torch
import triton
import triton.language as tl

import pumice.triton


@triton.jit
def move(to, source, to_place, source_place):
    value = tl.load(source + source_place + tl.arange(0, 1))  # LOAD
    tl.store(to + to_place + tl.arange(0, 1), value)  # STORE


@triton.jit
def follow(table, place):
    tl.store(tl.load(table).to(tl.pointer_type(tl.int8)) + place, 1)  # FOLLOW


pumice.triton.use("gfx942")
x, y = torch.zeros(1001, dtype=torch.int8), torch.ones(1001, dtype=torch.int8)
table = torch.tensor([x.data_ptr()])
cases = {
    "clean": lambda: (move[(1,)](x[3:], y, 997, 1000), follow[(1,)](table, 1000)),
    "past": lambda: move[(1,)](x, y, 1001, 0),
    "before_view": lambda: move[(1,)](x, y[3:], 0, -1),
    "into_neighbour": lambda: move[(1,)](x, y, y.data_ptr() - x.data_ptr(), 0),
    "through_table": lambda: follow[(1,)](table, 1001),
}
cases[sys.argv[1]]()
