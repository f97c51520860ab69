"""Each way to ask for exact matrices."""

import os
import subprocess
import sys

import pytest

# An MI300X rounds C down to 24 bits of the product, so by MMA-Sim 1 - 2**-60 is 1 - 2**-24.
PROGRAM = """
import numpy as np, pumice
gpu = pumice.Device("gfx942")
kernel = gpu.compile('''
typedef _Float16 Halves __attribute__((ext_vector_type(4)));
typedef float Sums __attribute__((ext_vector_type(4)));
__global__ void multiply(Sums *c) {
    Halves one = {_Float16(threadIdx.x < 16)};
    c[threadIdx.x] = __builtin_amdgcn_mfma_f32_16x16x16f16(one, one, c[threadIdx.x], 0, 0, 0);
}''')["multiply"]
c = gpu.array(np.full(256, -2.0**-60, "f4"))
kernel[1, 64](c)
raise SystemExit(0 if (c.numpy() == 1 - 2.0**-24).all() else 7)
"""


@pytest.mark.parametrize(
    ("command", "variable", "status"),
    [
        ("", "0", 7),
        ("", "1", 0),
        ("run --gpu gfx942 --exact --", "", 0),
        ("run --gpu gfx942 --", "1", 0),
        ("check --gpu gfx942 --", "", 0),
        ("test --gpu gfx942 --framework plain --exact --", "", 0),
        ("test --gpu gfx942 --framework plain --", "", 1),
    ],
)
def test_the_models_bits_come_when_asked_for(command, variable, status):
    pumice = [sys.executable, "-m", "pumice", *command.split()] if command else []
    environment = os.environ | {"PUMICE_EXACT": variable}
    result = subprocess.run([*pumice, sys.executable, "-c", PROGRAM], env=environment)
    assert result.returncode == status
