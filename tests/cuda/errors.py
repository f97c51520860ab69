"""The RMS errors of Triton's matrix product: `errors.py TARGET DTYPE TILE_DEPTH SIZE DEPTH...`."""

import sys

import torch

import pumice.triton
from benchmarks import triton_kernels

target, dtype, *numbers = sys.argv[1:]
tile_depth, size, *depths = map(int, numbers)
torch.manual_seed(0)
pumice.triton.use(target)
for depth in depths:
    a, b = (
        torch.randn(shape).to(getattr(torch, dtype)) for shape in ((size, depth), (depth, size))
    )
    c, grid = torch.empty(size, size), ((size // 64) ** 2,)
    triton_kernels.matmul[grid](c, a, b, size, size, depth, 64, 64, tile_depth, num_warps=4)
    print((c - a.double() @ b.double()).square().mean().sqrt().item())
