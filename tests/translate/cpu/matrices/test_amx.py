"""AMX, on a host that has it or with a stand-in, against the vectors that replace it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from pumice.native import processor
from tests import rocm

FLAGS = processor()["flags"].split()
pytestmark = pytest.mark.skipif("avx512bw" not in FLAGS, reason="AMX's code also needs AVX-512")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    library = tmp_path_factory.mktemp("amx") / "amx.so"
    compiler = [sys.executable, "-m", "ziglang", "cc", "-target", "x86_64-linux-gnu.2.28", "-O2"]
    source = Path(__file__).with_name("amx.c")
    subprocess.run([*compiler, "-shared", "-fPIC", source, "-o", library, "-lm"], check=True)

    def run(*arguments, **variables):
        host = {"LD_PRELOAD": library, "PUMICE_HOST_CPU": "+amx-tile,+amx-bf16,+amx-int8"}
        program = [sys.executable, "-m", "tests.translate.cpu.matrices.products", *arguments]
        command = [*rocm.PUMICE, "run", "--gpu", "gfx942,gfx1100,gfx1201", "--", *program]
        environment = os.environ | host | variables
        return json.loads(subprocess.check_output(command, env=environment, cwd=rocm.CHECKOUT))

    return run


def test_tiles_and_vectors_give_the_same_bits(run):
    tiles = run("chains", **rocm.TIERS["compiled"])
    vectors = run("chains", AMX_IS_REFUSED="1", **rocm.TIERS["threaded"])
    assert tiles["results"] == vectors["results"]
    assert tiles["stood_in"] or "amx_tile" in FLAGS
    assert not vectors["stood_in"]


def test_a_host_without_amx_keeps_unusual_numbers_to_their_rows(run):
    assert len(run("chains", PUMICE_HOST_CPU="-amx-tile", **rocm.TIERS["threaded"])["results"]) == 9


def test_the_error_is_the_models(run):
    ratios = run("errors", AMX_IS_REFUSED="1", **rocm.TIERS["threaded"])["results"]
    assert len(ratios) == 7
    assert all(0.8 <= ratio <= 1.25 for each in ratios.values() for ratio in each), ratios
