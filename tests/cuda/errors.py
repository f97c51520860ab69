"""The RMS errors of Triton's products, as JSON: `errors.py TARGET DTYPE TILE_DEPTH SIZE DEPTH...`.

For each distribution, those of a loop over each depth, and then that of tiles from zero in a loop.
"""

import json
import sys

import numpy as np
import torch
import triton
import triton.language as tl

import pumice.triton
from benchmarks import triton_kernels
from tests.semantics.sums import DISTRIBUTIONS


@triton.jit
def scores(c, a, b, n, DEPTH: tl.constexpr):
    """As in attention."""
    rows, steps = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None], tl.arange(0, DEPTH)
    left = tl.load(a + rows * DEPTH + steps[None, :])
    for first in range(0, n, 32):
        columns = first + tl.arange(0, 32)[None, :]
        tl.store(c + rows * n + columns, tl.dot(left, tl.load(b + steps[:, None] * n + columns)))


def error(forms, depth, is_from_zero=False):
    a, b = (
        torch.from_numpy(form(random.standard_normal(shape))).to(getattr(torch, dtype))
        for form, shape in zip(forms, [(size, depth), (depth, size)], strict=True)
    )
    c, tiles = torch.empty(size, size), size // 64
    if is_from_zero:
        scores[(tiles,)](c, a, b, size, depth, num_warps=2)
    else:
        triton_kernels.matmul[(tiles**2,)](c, a, b, size, size, depth, 64, 64, tile_depth)
    return (c - a.double() @ b.double()).square().mean().sqrt().item()


target, dtype, *numbers = sys.argv[1:]
tile_depth, size, *depths = map(int, numbers)
random = np.random.default_rng(0)
pumice.triton.use(target)
errors = {
    name: [*(error(forms, depth) for depth in depths), error(forms, tile_depth, True)]
    for name, forms in DISTRIBUTIONS.items()
}
print(json.dumps(errors))
