"""Prints the RMS errors of the kernels of tiles.hip, as JSON: `tiles.py CODE_OBJECT`."""

import json
import sys

import ml_dtypes
import numpy as np

import pumice

THREADS, TILE_DEPTH = 64, 32
TILES = {"float16": (3, 24), "bfloat16": (3, 24), "keeps_a_table": (3,), "from_a_bias": (10,)}


def error(gpu, module, name, draw, tiles):
    dtype = ml_dtypes.bfloat16 if name == "bfloat16" else np.float16
    factors = draw((tiles + 1, 3, 16, TILE_DEPTH)).astype(dtype)
    out = gpu.zeros((THREADS, 8), "f4")
    module[name][1, THREADS](out, gpu.array(factors.view("u4")), np.int32(tiles))
    wide = factors[tiles - 1 if name == "from_a_bias" else 0 : tiles].astype("f8")
    products = np.einsum("tik,twjk->wij", wide[:, 0], wide[:, 1:])
    # A lane has every second row of one column.
    expected = products.reshape(2, 8, 2, 16).transpose(0, 2, 3, 1).reshape(THREADS, 8)
    if name in ("keeps_a_table", "from_a_bias"):
        expected += np.arange(THREADS)[::-1, None] / 64
    return np.mean((out.numpy() - expected) ** 2) ** 0.5


def errors(gpu, path):
    module, random = gpu.load(path), np.random.default_rng(0)
    draws = {"normal": random.standard_normal, "positive": random.random}
    draws["negative"] = lambda shape: random.random(shape) * np.reshape([1, -1, -1], (3, 1, 1))
    draws["integers"] = lambda shape: random.integers(32, size=shape)
    return {
        f"{name}, {kind}, {tiles}": error(gpu, module, name, draw, tiles)
        for name, counts in TILES.items()
        for kind, draw in draws.items()
        for tiles in counts
    }


if __name__ == "__main__":
    print(json.dumps(errors(pumice.Device("gfx1100"), sys.argv[1])))
