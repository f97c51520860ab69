"""Triton's matrix products: their error against the model's, and their results in many shapes.

It runs on an NVIDIA GPU, or else on the mock, whose tensor cores cut sums short as Hopper's do.
"""

import json
import os
import subprocess
import sys
from itertools import product

import numpy as np
import pytest

from tests.cuda.conftest import why_no_nvidia_gpu
from tests.rocm import CHECKOUT

CASES = [*product(["gfx942", "gfx1100"], ["float16", "bfloat16"], [16, 32, 64])]
CASES += [("gfx90a", "float16", 32), ("gfx90a", "bfloat16", 32), ("gfx1201", "float16", 32)]


def output(script, *arguments, **environment):
    command = [sys.executable, CHECKOUT / "tests/cuda" / script, *map(str, arguments)]
    environment["PYTHONPATH"] = os.pathsep.join([str(CHECKOUT), *sys.path])
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert (result.returncode, "runs on the CPU" in result.stderr) == (0, False), result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize(("target", "dtype", "tile_depth"), CASES)
def test_the_error_is_the_models(request, target, dtype, tile_depth):
    """docs/nvidia.md has these ratios. On other numbers than normal ones they spread further."""
    is_mocked = why_no_nvidia_gpu()
    depths = [16, 32, 48, 64, 128, 256, 512] + [1024, 4096] * (not is_mocked)

    def errors(**environment):
        numbers = tile_depth, 64 if is_mocked else 128, *depths
        return output("errors.py", target, dtype, *numbers, **environment)

    found = errors(PUMICE_BACKEND="cuda", **(request.getfixturevalue("mock") if is_mocked else {}))
    model = errors(PUMICE_BACKEND="cpu", PUMICE_EXACT="1")
    ratios = {name: np.divide(found[name], model[name]) for name in model}
    for name, row in ratios.items():
        print(target, dtype, tile_depth, name, *(f"{each:.2f}" for each in row))
    assert all(0.8 <= each <= 1.25 for each in ratios["normal"])
    least = 0.55 if target == "gfx1201" else 1 / 1.5
    assert all(least <= each <= 1.5 for row in ratios.values() for each in row)


@pytest.mark.parametrize("target", ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"])
def test_products_of_many_shapes_are_right(request, target):
    environment = request.getfixturevalue("mock") if why_no_nvidia_gpu() else {}
    assert output("shapes.py", target, PUMICE_BACKEND="cuda", **environment) == []
