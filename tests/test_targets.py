"""Debian's ROCm on the other generations. tests/long/targets.py does every target."""

import json
import re

import pytest

from tests.conftest import PROGRAMS
from tests.rocm import VERSION
from tests.test_programs import assert_passes

KEEP_DENORMALS = "-fno-gpu-flush-denormals-to-zero"  # which gfx803 would otherwise flush
# ROCr 7 refuses gfx8's kind of doorbell.
if VERSION == "7.2":
    OTHERS, WITH_IMAGES = ["gfx950", "gfx1201"], ["gfx902", "gfx1100"]
else:
    OTHERS = ["gfx803", "gfx942", "gfx1100"]
    WITH_IMAGES = ["gfx803", "gfx902", "gfx1010", "gfx1100"]


@pytest.mark.parametrize("gpu", OTHERS)
@pytest.mark.parametrize("program", ["workgroups", "runtime"])
def test_results_match_the_hosts(rocm, hipcc, gpu, program):
    built = hipcc(f"{program}.hip", "-O3", KEEP_DENORMALS, targets=OTHERS)
    assert_passes(rocm.on_gpu(gpu, built))


@pytest.mark.parametrize("gpu", WITH_IMAGES)
def test_textures_match_the_hosts_lookups(rocm, hipcc, gpu):
    """On gfx8, ROCr 6.1 asserts on a 1-D image: see fidelity.md."""
    program = hipcc("textures.hip", "-O3", targets=WITH_IMAGES)
    assert_passes(rocm.on_gpu(gpu, program, *["without-1-D"] * (gpu == "gfx803")))


@pytest.mark.parametrize("gpu", ["gfx1033", "gfx1035"])
def test_rocr_accepts_the_revision_of_an_rdna_apu(rocm, gpu):
    result = rocm.on_gpu(gpu, "clinfo", "--list")
    assert (result.returncode, gpu in result.stdout) == (0, True), result.stderr


def test_clinfo_finishes_on_an_apu(rocm):
    result = rocm.on_gpu("gfx902", "clinfo")
    assert re.search(r"Device Name +gfx902:xnack\+", result.stdout)
    assert re.search(r"Fine-grained buffer sharing +Yes", result.stdout)
    assert not re.search(r"error -?\d", result.stdout)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(("client", "launches"), [("opencl", 9), ("opencv", 6)])
def test_opencl_clients_agree_with_the_cpu_on_an_apu(rocm, client, launches, tmp_path):
    environment = {"XDG_CACHE_HOME": str(tmp_path), "OPENCV_OPENCL_RAISE_ERROR": "1"}
    command, flags = ["python3", PROGRAMS / "images.py", client], ["--stats", tmp_path / "stats"]
    result = rocm.on_gpu("gfx902", *command, flags=flags, environment=environment)
    assert (result.returncode, result.stdout) == (0, "agrees\n"), result.stderr
    assert json.loads((tmp_path / "stats").read_text())["dispatches"] >= launches
