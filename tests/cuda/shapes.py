"""Triton's products whose results are wrong, as JSON: `shapes.py TARGET`.

The tiles, the waves, the operands' layouts and the ragged edges all differ.
"""

import json
import sys
from itertools import cycle, product

import torch
import triton
import triton.language as tl

import pumice.triton

# Rows, columns, depth, waves, and the side of CDNA's instruction.
TILES = [(128, 128, 32, 4, 16), (128, 64, 64, 4, 32), (64, 64, 32, 4, 32), (64, 256, 32, 8, 16)]
TILES += [(256, 32, 32, 4, 32), (32, 128, 64, 4, 16), (128, 128, 16, 8, 32), (128, 128, 32, 16, 16)]
LAYOUTS = list(product((False, True), repeat=2))  # whether each operand is transposed
DEPTHS = 416, 2080, 400


@triton.jit
def matmul(
    c,
    a,
    b,
    m,
    n,
    k,
    a_row,
    a_step,
    b_step,
    b_column,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for done in range(0, k, DEPTH):
        steps = done + tl.arange(0, DEPTH)
        across, down = steps[None, :], steps[:, None]
        x = tl.load(a + rows * a_row + across * a_step, (rows < m) & (across < k), 0.0)
        y = tl.load(b + down * b_step + columns * b_column, (down < k) & (columns < n), 0.0)
        total = tl.dot(x, y, total)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


def operand(rows, columns, is_transposed, dtype):
    values = torch.randn(rows, columns).to(dtype)
    return values.T.contiguous().T if is_transposed else values


def is_right(tile, layouts, k, dtype):
    m, n = tile[0] + 16, tile[1] + 16
    a, b = operand(m, k, layouts[0], dtype), operand(k, n, layouts[1], dtype)
    c, options = torch.empty(m, n), {"num_warps": tile[3]}
    if sys.argv[1].startswith("gfx9"):
        options["matrix_instr_nonkdim"] = tile[4]
    matmul[2, 2](c, a, b, m, n, k, *a.stride(), *b.stride(), *tile[:3], **options)
    return torch.allclose(c.double(), a.double() @ b.double(), rtol=0, atol=2e-3)


torch.manual_seed(0)
pumice.triton.use(sys.argv[1])
choices = zip(cycle(DEPTHS), cycle([torch.float16] * 4 + [torch.bfloat16]))
cases = [(*each, *next(choices)) for each in product(TILES, LAYOUTS)]
print(json.dumps([str(case) for case in cases if not is_right(*case)]))
