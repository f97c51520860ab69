"""What `--exact` costs a kernel that does little but multiply: `python -m benchmarks.exact`."""

import time
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np

import pumice
from benchmarks.tables import best_in_turns, heading, row

WAVES, STEPS = 256, 64
# The target, the builtin, the type of the factors, and how many of them a lane has.
CASES = (
    ("gfx908", "mfma_f32_16x16x16f16", "f2", 4),
    ("gfx90a", "mfma_f32_16x16x16f16", "f2", 4),
    ("gfx942", "mfma_f32_16x16x16f16", "f2", 4),
    ("gfx942", "mfma_f32_16x16x16bf16_1k", ml_dtypes.bfloat16, 4),
    ("gfx1100", "wmma_f32_16x16x16_f16_w32", "f2", 16),
    ("gfx1100", "wmma_f32_16x16x16_bf16_w32", ml_dtypes.bfloat16, 16),
    ("gfx1201", "wmma_f32_16x16x16_f16_w32_gfx12", "f2", 8),
)


def launcher(target, builtin, dtype, count, **options):
    """A function that gives the seconds of one launch."""
    gpu = pumice.Device(target, **options)
    lanes, modifiers = gpu.wave_size, ", 0, 0, 0" * builtin.startswith("mfma")
    macros = {
        "ELEMENT": "_Float16" if dtype == "f2" else "short",
        "FACTORS": count,
        "SUMS": 256 // lanes,
        "MULTIPLY(a, b, c)": f"__builtin_amdgcn_{builtin}(a, b, c{modifiers})",
    }
    source = "".join(f"#define {name} {value}\n" for name, value in macros.items())
    kernel = gpu.compile(source + Path(__file__).with_suffix(".hip").read_text())["multiply"]
    numbers = np.random.default_rng(0).standard_normal((2, 2 * STEPS * lanes * count))
    a, b = (gpu.array(each.astype(dtype).view("f2" if dtype == "f2" else "i2")) for each in numbers)
    launch = partial(kernel[WAVES, lanes], gpu.empty(1024 * WAVES, "f4"), a, b, STEPS)

    def seconds():
        start = time.perf_counter()
        launch()
        gpu.synchronize()
        return time.perf_counter() - start

    warm = time.perf_counter() + 1  # for the second tier
    while time.perf_counter() < warm:
        seconds()
    return seconds


def main():
    heading("Matrix instructions", "Target", "Instruction", "GFLOPS", "Time with `--exact`")
    for case in CASES:
        plain, exact = best_in_turns([launcher(*case), launcher(*case, exact=True)], 5)
        row(case[0], f"`{case[1]}`", WAVES * STEPS * 8 * 16**3 / plain / 1e9, exact / plain)


if __name__ == "__main__":
    main()
