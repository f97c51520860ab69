"""An all-reduce over two GPUs with Debian 13's RCCL: `pytest tests/long/rccl.py`, as root."""

from tests.long.debian import install
from tests.test_programs import assert_passes


def test_an_all_reduce_agrees_with_the_host(rocm, hipcc):
    install("librccl-dev")
    program = hipcc("all_reduce.hip", "-lrccl", targets=["gfx90a"])
    environment = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
    assert_passes(rocm.on_gpu("gfx90a,gfx90a", program, environment=environment))
