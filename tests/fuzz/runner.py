"""Runs kernels on the GPU and on the host: `runner.py TARGET CODE_OBJECT HOST_LIBRARY`."""

import ctypes
import sys

import numpy as np

import pumice

INPUTS, OUTPUTS, WORKGROUPS = 2048, 4, 5
SHAPES = [(64, 1), (256, 1), (100, 1), (16, 8), (8, 12), (11, 7), (32, 3), (4, 32)]

gpu = pumice.Device(sys.argv[1])
module, library = gpu.load(sys.argv[2]), ctypes.CDLL(sys.argv[3])
for name in module:
    random = np.random.default_rng(int(name.removeprefix("kernel")))
    width, height = SHAPES[random.integers(len(SHAPES))]
    # Of every magnitude, so that small values and the extremes both come up.
    inputs = random.integers(1 << 32, size=INPUTS, dtype="u4") >> random.integers(
        32, size=INPUTS, dtype="u4"
    )
    inputs = np.where(random.integers(2, size=INPUTS), inputs, ~inputs)
    sizes = width, width * height, WORKGROUPS
    expected = np.zeros(OUTPUTS * width * height * WORKGROUPS, "u8")
    library[name](inputs.ctypes, expected.ctypes, *sizes)
    for _ in range(2):  # workgroup traces come of the first launch
        out = gpu.zeros(len(expected), "u8")
        module[name][WORKGROUPS, (width, height)](gpu.array(inputs), out, *np.uint32(sizes))
        for index in np.flatnonzero(out.numpy() != expected)[:1]:
            print(f"{name}[{index}] is {out[index]:#x}, not {expected[index]:#x}")
print(f"ran {len(list(module))}")
