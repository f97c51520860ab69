"""An all-reduce over two GPUs with Debian's RCCL: `pytest tests/long/rccl.py`, as root."""

import pytest

from tests.long.debian import install
from tests.rocm import VERSION
from tests.test_programs import assert_passes

GPUS = {"gfx942": "gfx942", "gfx950": "gfx950", "mi300x": "gfx942"}
GPUS = GPUS if VERSION == "7.2" else {"gfx90a": "gfx90a"}


@pytest.mark.parametrize("gpu", GPUS)
def test_an_all_reduce_agrees_with_the_host(rocm, hipcc, gpu):
    """The variables keep RCCL off the network."""
    install("librccl-dev")
    program = hipcc("all_reduce.hip", "-lrccl", targets=[GPUS[gpu]])
    environment = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
    result = rocm.on_gpu(f"{gpu},{gpu}", program, environment=environment)
    assert "HSA_NO_SCRATCH_RECLAIM" not in result.stdout + result.stderr
    if gpu == "gfx950" and "Build flag HIP_HOST_UNCACHED_MEMORY must be set" in result.stdout:
        pytest.xfail("Debian's RCCL lacks a build flag, and so refuses any GPU called gfx950")
    assert_passes(result)
