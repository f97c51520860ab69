"""Kernels that leave their tensors, for `pumice check`."""

import torch
import triton
import triton.language as tl

import pumice.triton


@triton.jit
def stray(x, y, distance):
    one = tl.arange(0, 1)
    tl.store(x + 999 + one, tl.load(y + 997 + one))
    tl.store(x + 1001 + one, 1)  # STRAY: past the end
    tl.store(x + one, tl.load(y - 1))  # STRAY: before a view
    tl.store(x + (one - distance // 1024), 3)  # STRAY: which a buffer's range check would hide
    tl.store(x + distance + one, 2)  # STRAY: where the host has another argument


@triton.jit
def follow(table):
    x = tl.load(table).to(tl.pointer_type(tl.int8))
    tl.store(x + 1000, 1)
    tl.store(x + 1002, 1)  # STRAY: through a table


pumice.triton.use("gfx942")
x, y = torch.zeros(2, 2048, dtype=torch.int8)
stray[(1,)](x[:1001], y[3:1001], 2048 + 3)
x = torch.zeros(1001, dtype=torch.int8)
follow[(1,)](torch.tensor([x.data_ptr()]))
