"""A tiled matrix product in OpenCL C, timed with events."""

from pathlib import Path

import numpy as np

import pumice

N, TILE = 512, 16
gpu = pumice.Device("gfx1030")
source = Path(__file__).with_suffix(".cl").read_text()
matmul = gpu.compile(source, language="opencl", options=[f"-DTILE={TILE}"])["matmul"]
a, b = np.random.default_rng(0).random((2, N, N), "f4")
c = gpu.empty((N, N), "f4")

start = gpu.default_stream.record()
matmul[(N // TILE, N // TILE), (TILE, TILE)](c, gpu.array(a), gpu.array(b), N)
seconds = gpu.default_stream.record().seconds_since(start)
np.testing.assert_allclose(c, a @ b, rtol=1e-5)
print(f"{N} x {N} in {seconds:.3f} s")
