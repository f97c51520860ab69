"""An all-reduce over two GPUs with RCCL: `pytest tests/long/rccl.py`, as root.

Debian's build refuses gfx950. For that, PUMICE_RCCL names a directory, in the checkout or in /tmp,
with a librccl.so.1 that was built with HIP_HOST_UNCACHED_MEMORY.
"""

import os

import pytest

from tests.long.debian import install
from tests.rocm import VERSION
from tests.test_programs import assert_passes

GPUS = {"gfx942": "gfx942", "mi300x": "gfx942"} if VERSION == "7.2" else {"gfx90a": "gfx90a"}
OFF_THE_NETWORK = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
needs_gfx950 = pytest.mark.skipif(VERSION != "7.2", reason="this ROCm does not know gfx950")


@pytest.fixture
def all_reduce(rocm, hipcc):
    def run(gpu, target, *variables):
        install("librccl-dev")
        command = "env", *variables, hipcc("all_reduce.hip", "-lrccl", targets=[target])
        result = rocm.on_gpu(f"{gpu},{gpu}", *command, environment=OFF_THE_NETWORK)
        assert "HSA_NO_SCRATCH_RECLAIM" not in result.stdout + result.stderr
        return result

    return run


@pytest.mark.parametrize(("gpu", "target"), GPUS.items())
def test_debians_build_agrees_with_the_host(all_reduce, gpu, target):
    assert_passes(all_reduce(gpu, target))


@needs_gfx950
def test_debians_build_refuses_gfx950_for_want_of_a_flag(all_reduce):
    """When this fails, Debian has set the flag, and gfx950 can join the others."""
    assert "HIP_HOST_UNCACHED_MEMORY must be set" in all_reduce("gfx950", "gfx950").stdout


@needs_gfx950
@pytest.mark.skipif("PUMICE_RCCL" not in os.environ, reason="PUMICE_RCCL names no build")
@pytest.mark.parametrize("gpu", ["gfx950", "mi355x"])
def test_a_build_with_that_flag_agrees_with_the_host(all_reduce, gpu):
    assert_passes(all_reduce(gpu, "gfx950", f"LD_LIBRARY_PATH={os.environ['PUMICE_RCCL']}"))
