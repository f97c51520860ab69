"""Kernels that a program has yet to launch are translated while it does something else."""

import json
import os
import subprocess
import sys

import pytest

from tests.rocm import PUMICE

PROGRAM = """
import sys, time, pumice, pumice.cache

KERNEL = 'extern "C" __global__ void add{0}(int *sum) {{ *sum += {0}; }}'
gpu, count = pumice.Device("gfx942"), int(sys.argv[1])
module, total = gpu.compile("\\n".join(map(KERNEL.format, range(1, 25)))), gpu.zeros(1, "i4")
for number in range(1, count + 1):
    before = len(pumice.cache.entries(pumice.cache.cache_directory()))
    module[f"add{number}"][1, 1](total)
    gpu.synchronize()
while len(pumice.cache.entries(pumice.cache.cache_directory())) < before + int(sys.argv[2]):
    time.sleep(0.05)
print(int(total.numpy()[0]))
"""


@pytest.mark.parametrize("tool", ["run", "check"])
def test_after_sixteen_kernels_of_a_module_the_rest_are_in_the_cache(tool, tmp_path):
    def run(count, awaited):
        command = [*PUMICE, tool, "--gpu", "gfx942", "--stats", tmp_path / "stats", "--"]
        command += [sys.executable, "-c", PROGRAM, str(count), str(awaited)]
        environment = os.environ | {"PUMICE_CACHE_DIR": str(tmp_path / "cache")}
        assert int(subprocess.check_output(command, env=environment)) == sum(range(count + 1))
        return json.loads((tmp_path / "stats").read_text())["kernels_translated"]

    assert run(16, awaited=9) > 16
    assert run(24, awaited=0) == 0
