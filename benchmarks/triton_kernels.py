"""Triton's kernels for `nvidia_triton.py`, in the shapes that its tutorials give them."""

import triton
import triton.language as tl


@triton.jit
def matmul(c, a, b, m, n, k, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):
    """Eight rows of tiles at a time share their columns of `b` in the cache."""
    tile, in_band = tl.program_id(0), 8 * tl.cdiv(n, COLUMNS)
    first = tile // in_band * 8
    height = min(tl.cdiv(m, ROWS) - first, 8)
    rows = (first + tile % in_band % height) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tile % in_band // height * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    steps = tl.arange(0, DEPTH)
    left = a + rows % m * k + steps[None, :]
    right = b + steps[:, None] * n + columns % n
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for done in range(0, k, DEPTH):
        x = tl.load(left, steps[None, :] < k - done, 0.0)
        y = tl.load(right, steps[:, None] < k - done, 0.0)
        total = tl.dot(x, y, total)
        left += DEPTH
        right += DEPTH * n
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


@triton.jit
def attention(
    out, q, k, v, length, scale, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    """With a running maximum and sum, as in FlashAttention. `scale` is for powers of two."""
    head = tl.program_id(1) * length * WIDTH + tl.arange(0, WIDTH)[None, :]
    own = head + (tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]) * WIDTH
    queries = tl.load(q + own)
    peak, mass = tl.full([ROWS], -float("inf"), tl.float32), tl.zeros([ROWS], tl.float32)
    total = tl.zeros([ROWS, WIDTH], tl.float32)
    for start in range(0, length, COLUMNS):
        places = head + (start + tl.arange(0, COLUMNS)[:, None]) * WIDTH
        scores = tl.dot(queries, tl.load(k + places).T)
        higher = tl.maximum(peak, tl.max(scores, 1) * scale)
        weights, decay = tl.exp2(scores * scale - higher[:, None]), tl.exp2(peak - higher)
        total = tl.dot(weights.to(queries.dtype), tl.load(v + places), total * decay[:, None])
        peak, mass = higher, mass * decay + tl.sum(weights, 1)
    tl.store(out + own, total / mass[:, None])


@triton.jit
def layer_norm(out, x, weight, bias, length, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    inside, places = columns < length, tl.program_id(0) * length + columns
    values = tl.load(x + places, inside, 0).to(tl.float32)
    centred = tl.where(inside, values - tl.sum(values) / length, 0)
    unit = centred / tl.sqrt(tl.sum(centred * centred) / length + 1e-5)
    result = unit * tl.load(weight + columns, inside) + tl.load(bias + columns, inside)
    tl.store(out + places, result, inside)
