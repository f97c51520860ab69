"""A kernel of each kind in Triton's tutorials."""

import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def add(out, x, y, n, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = places < n
    tl.store(out + places, tl.load(x + places, inside) + tl.load(y + places, inside), inside)


@triton.jit
def softmax(out, x, rows, length, stride, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0), num_stages=2):
        values = tl.load(x + row * stride + columns, columns < length, -float("inf"))
        powers = tl.exp(values - tl.max(values))
        tl.store(out + row * length + columns, powers / tl.sum(powers), columns < length)


@triton.jit
def multiply_tile(c, a, b, sizes, a_strides, b_strides, tile, TILE: tl.constexpr):
    m, n, k = sizes
    across = tl.cdiv(n, TILE)
    rows = tile // across * TILE + tl.arange(0, TILE)[:, None]
    columns = tile % across * TILE + tl.arange(0, TILE)[None, :]
    steps = tl.arange(0, TILE)
    left = a + rows * a_strides[0] + steps[None, :] * a_strides[1]
    right = b + steps[:, None] * b_strides[0] + columns * b_strides[1]
    total = tl.zeros((TILE, TILE), c.dtype.element_ty)
    for done in range(0, k, TILE):
        x = tl.load(left, (rows < m) & (steps[None, :] < k - done), 0.0)
        y = tl.load(right, (steps[:, None] < k - done) & (columns < n), 0.0)
        total = tl.dot(x, y, total, out_dtype=c.dtype.element_ty)
        left += TILE * a_strides[1]
        right += TILE * b_strides[0]
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


@triton.jit
def matmul(c, a, b, sizes, a_strides, b_strides, TILE: tl.constexpr):
    multiply_tile(c, a, b, sizes, a_strides, b_strides, tl.program_id(0), TILE)


@triton.jit
def persistent_matmul(c, a, b, m, n, k, TILE: tl.constexpr):
    """Through tensor descriptors, with `b` transposed."""
    left = tl.make_tensor_descriptor(a, [m, k], [k, 1], [TILE, TILE])
    right = tl.make_tensor_descriptor(b, [n, k], [k, 1], [TILE, TILE])
    out = tl.make_tensor_descriptor(c, [m, n], [n, 1], [TILE, TILE])
    across = tl.cdiv(n, TILE)
    tiles = tl.cdiv(m, TILE) * across
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=True):
        row, column = tile // across * TILE, tile % across * TILE
        total = tl.zeros((TILE, TILE), tl.float32)
        for done in range(0, k, TILE):
            total = tl.dot(left.load([row, done]), right.load([column, done]).T, total)
        out.store([row, column], total)


@triton.jit
def described_matmul(c, a, b, k, TILE: tl.constexpr):
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    total = tl.zeros((TILE, TILE), tl.float32)
    for done in range(0, k, TILE):
        total = tl.dot(a.load([row, done]), b.load([done, column]), total)
    c.store([row, column], total)


@triton.jit
def grouped_matmul(addresses, all_sizes, count, TILE: tl.constexpr):
    """The programs take the tiles of all the products in turn."""
    tile = tl.program_id(0)
    for group in range(count):
        c = tl.load(addresses + 3 * group).to(tl.pointer_type(tl.float32))
        a = tl.load(addresses + 3 * group + 1).to(tl.pointer_type(tl.float16))
        b = tl.load(addresses + 3 * group + 2).to(tl.pointer_type(tl.float16))
        sizes = all_sizes + 3 * group
        m, n, k = tl.load(sizes), tl.load(sizes + 1), tl.load(sizes + 2)
        tiles = tl.cdiv(m, TILE) * tl.cdiv(n, TILE)
        while tile < tiles:
            multiply_tile(c, a, b, (m, n, k), (k, 1), (n, 1), tile, TILE)
            tile += tl.num_programs(0)
        tile -= tiles


@triton.jit
def scaled_matmul(c, a, a_scales, b, b_scales, FORMAT: tl.constexpr, PACKED: tl.constexpr):
    """One tile of 32 by 32 by 128, in a microscaling format. `b` is transposed."""
    rows, steps = tl.arange(0, 32)[:, None], tl.arange(0, PACKED)[None, :]
    scales = rows * 4 + tl.arange(0, 4)[None, :]
    x, y = tl.load(a + rows * PACKED + steps), tl.load(b + rows * PACKED + steps)
    product = tl.dot_scaled(
        x, tl.load(a_scales + scales), FORMAT, y.T, tl.load(b_scales + scales), FORMAT
    )
    tl.store(c + rows * 32 + tl.arange(0, 32)[None, :], product)


@triton.jit
def dropout(out, x, n, share, seed, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    kept = tl.load(x + places, places < n) / (1 - share)
    tl.store(out + places, tl.where(tl.rand(seed, places) > share, kept, 0.0), places < n)


@triton.jit
def normalized(x, length, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    values = tl.load(x + tl.program_id(0) * length + columns, columns < length, 0).to(tl.float32)
    centred = tl.where(columns < length, values - tl.sum(values) / length, 0)
    scale = tl.rsqrt(tl.sum(centred * centred) / length + 1e-5)
    return centred * scale, scale


@triton.jit
def layer_norm(out, x, weight, bias, length, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    inside = columns < length
    unit, _ = normalized(x, length, BLOCK)
    result = unit * tl.load(weight + columns, inside) + tl.load(bias + columns, inside)
    tl.store(out + tl.program_id(0) * length + columns, result, inside)


@triton.jit
def layer_norm_backward(dx, dweight, dbias, lock, dy, x, weight, length, BLOCK: tl.constexpr):
    """The rows add to one gradient under a lock, and to the other with atomics."""
    columns = tl.arange(0, BLOCK)
    inside, places = columns < length, tl.program_id(0) * length + columns
    unit, scale = normalized(x, length, BLOCK)
    slope = tl.load(dy + places, inside, 0).to(tl.float32)
    weighted = slope * tl.load(weight + columns, inside, 0)
    shift = (unit * tl.sum(unit * weighted) + tl.sum(weighted)) / length
    tl.store(dx + places, (weighted - shift) * scale, inside)
    tl.atomic_add(dbias + columns, slope, inside)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(dweight + columns, tl.load(dweight + columns, inside) + slope * unit, inside)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@triton.jit
def tile_of(rows, length, WIDTH: tl.constexpr):
    return (tl.program_id(1) * length + rows[:, None]) * WIDTH + tl.arange(0, WIDTH)[None, :]


@triton.jit
def attention(out, logsums, q, k, v, length, scale, WIDTH: tl.constexpr, TILE: tl.constexpr):
    """Causal, with a running maximum and sum, as in FlashAttention."""
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    queries = tl.load(q + tile_of(rows, length, WIDTH))
    peak, mass = tl.full([TILE], -float("inf"), tl.float32), tl.zeros([TILE], tl.float32)
    total = tl.zeros([TILE, WIDTH], tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * TILE, TILE):
        columns = start + tl.arange(0, TILE)
        places = tile_of(columns, length, WIDTH)
        scores = tl.dot(queries, tl.load(k + places).T) * scale
        scores = tl.where(rows[:, None] >= columns[None, :], scores, -float("inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        total = tl.dot(weights.to(queries.dtype), tl.load(v + places), total * decay[:, None])
        peak, mass = higher, mass * decay + tl.sum(weights, 1)
    tl.store(out + tile_of(rows, length, WIDTH), total / mass[:, None])
    tl.store(logsums + tl.program_id(1) * length + rows, peak + tl.log(mass))


@triton.jit
def attention_backward(
    gradients, dout, saved, length, scale, WIDTH: tl.constexpr, TILE: tl.constexpr
):
    """A program has a tile of keys, and adds its part of the queries' gradient with atomics."""
    dq, dk, dv = gradients
    out, logsums, q, k, v = saved
    columns = tl.program_id(0) * TILE + tl.arange(0, TILE)
    own = tile_of(columns, length, WIDTH)
    keys, values = tl.load(k + own), tl.load(v + own)
    dkeys, dvalues = tl.zeros([TILE, WIDTH], tl.float32), tl.zeros([TILE, WIDTH], tl.float32)
    for start in range(tl.program_id(0) * TILE, length, TILE):
        rows = start + tl.arange(0, TILE)
        places = tile_of(rows, length, WIDTH)
        queries, slope = tl.load(q + places), tl.load(dout + places)
        logsum = tl.load(logsums + tl.program_id(1) * length + rows)
        weights = tl.exp(tl.dot(queries, keys.T) * scale - logsum[:, None])
        weights = tl.where(rows[:, None] >= columns[None, :], weights, 0)
        mean = tl.sum(slope.to(tl.float32) * tl.load(out + places), 1)
        dscores = (weights * (tl.dot(slope, values.T) - mean[:, None]) * scale).to(keys.dtype)
        dvalues = tl.dot(weights.to(keys.dtype).T, slope, dvalues)
        dkeys = tl.dot(dscores.T, queries, dkeys)
        tl.atomic_add(dq + places, tl.dot(dscores, keys), sem="relaxed")
    tl.store(dk + own, dkeys)
    tl.store(dv + own, dvalues)


@triton.jit
def arcsine(out, x, BLOCK: tl.constexpr):
    places = tl.arange(0, BLOCK)
    tl.store(out + places, libdevice.asin(tl.load(x + places)))
