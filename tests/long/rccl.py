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
    assert_passes(rocm.on_gpu(f"{gpu},{gpu}", program, environment=environment))
