"""Four programs of one wave each, over 200 elements."""

import torch
import triton
import triton.language as tl

import pumice.triton


@triton.jit
def scale(x, out, total, count, BLOCK: tl.constexpr):
    program = tl.program_id(0)
    places = program * BLOCK + tl.arange(0, BLOCK)  # index
    values = tl.load(x + 32 * places, mask=places < count)  # strided
    tl.store(out + places, values * 3, mask=places < count)  # dense
    if program == 1:
        largest = tl.max(values, axis=0)  # library
        tl.store(total + places, largest)  # one program
    if program == count:
        tl.store(total + places + 7, values)  # never


pumice.triton.use("gfx942")
x, out, total = torch.ones(32 * 200), torch.zeros(200), torch.zeros(200)
scale[(4,)](x, out, total, 200, BLOCK=64, num_warps=1)
assert (out.sum(), total.sum()) == (600, 64)
