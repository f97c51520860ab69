"""The error of Triton's matrix product against the model's, for short sums and long ones.

It runs on an NVIDIA GPU, or else on the mock, whose tensor cores cut sums short as Hopper's do.
"""

import os
import subprocess
import sys

import pytest

from tests.cuda.conftest import why_no_nvidia_gpu
from tests.rocm import CHECKOUT


@pytest.mark.parametrize("tile_depth", [16, 32, 64])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("target", ["gfx942", "gfx1100"])
def test_the_error_is_the_models(request, target, dtype, tile_depth):
    is_mocked = why_no_nvidia_gpu()
    depths = [16, 32, 48, 64, 128, 256] + [1024, 4096] * (not is_mocked)

    def errors(**environment):
        numbers = map(str, (tile_depth, 64 if is_mocked else 128, *depths))
        command = [sys.executable, CHECKOUT / "tests/cuda/errors.py", target, dtype, *numbers]
        environment["PYTHONPATH"] = os.pathsep.join([str(CHECKOUT), *sys.path])
        result = subprocess.run(
            command, env=os.environ | environment, capture_output=True, text=True
        )
        assert (result.returncode, "runs on the CPU" in result.stderr) == (0, False), result.stderr
        return map(float, result.stdout.split())

    found = errors(PUMICE_BACKEND="cuda", **(request.getfixturevalue("mock") if is_mocked else {}))
    model = errors(PUMICE_BACKEND="cpu", PUMICE_EXACT="1")
    ratios = {depth: a / b for depth, a, b in zip(depths, found, model, strict=True)}
    print(target, dtype, tile_depth, *(f"{each:.2f}" for each in ratios.values()))
    assert all(0.8 <= each <= 1.25 for each in ratios.values()), ratios
