"""Triton kernels, compiled ahead of time for gfx90a. `make triton` installs it and runs this."""

import numpy as np
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

import pumice


@triton.jit
def softmax(out, rows, length, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places = tl.program_id(0) * length + columns
    row = tl.load(rows + places, mask=columns < length, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, axis=0))
    tl.store(out + places, powers / tl.sum(powers, axis=0), mask=columns < length)


def test_softmax_gives_numpys_results():
    signature = {"out": "*fp32", "rows": "*fp32", "length": "i32", "BLOCK": "constexpr"}
    source = triton.compiler.ASTSource(softmax, signature, {"BLOCK": 1024})
    compiled = triton.compile(source, GPUTarget("hip", "gfx90a", 64))

    gpu = pumice.Device("gfx90a")
    rows = np.random.default_rng(0).normal(0, 3, (300, 781)).astype("f4")
    out, kernel = gpu.zeros(rows.shape, "f4"), gpu.load(compiled.asm["hsaco"])["softmax"]
    launch = kernel[len(rows), 64 * compiled.metadata.num_warps, compiled.metadata.shared]
    launch(out, gpu.array(rows), np.int32(781), None, None)  # Triton adds two scratch pointers
    powers = np.exp(rows.astype("f8"))
    np.testing.assert_allclose(out, powers / powers.sum(axis=1, keepdims=True), rtol=1e-5)
