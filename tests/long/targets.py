"""The feature programs and random kernels on every target: `pytest tests/long/targets.py`, as root.

Debian 13's ROCm serves the targets that it knows, and ROCm 7.2 the rest.
"""

import subprocess

import pytest

from pumice.isa.targets import TARGETS
from tests.conftest import PROGRAMS
from tests.fuzz.campaign import Batch
from tests.rocm import TIERS
from tests.test_programs import FEATURES, assert_passes
from tests.test_targets import KEEP_DENORMALS

NEWER = ["gfx950", "gfx1150", "gfx1151", "gfx1152", "gfx1153", "gfx1200", "gfx1201"]


@pytest.mark.parametrize("program", FEATURES)
@pytest.mark.parametrize("name", TARGETS)
def test_a_feature_program(rocm, name, program, tmp_path, monkeypatch):
    if name == "gfx1250":
        pytest.skip("no ROCm of Debian's knows it")
    if name in NEWER:
        monkeypatch.setenv("PUMICE_ROCM", "7.2")
        subprocess.run([rocm.ROCM[0], "install"], check=True)
    flags = ["-std=c++17", "-w", "-O3", KEEP_DENORMALS, f"--offload-arch={name}"]
    rocm.tool("hipcc", PROGRAMS / f"{program}.hip", *flags, "-o", tmp_path / program)
    assert_passes(rocm.on_gpu(name, tmp_path / program))


@pytest.mark.parametrize("name", TARGETS)
def test_random_kernels(name, tmp_path):
    """Each target has a batch of its own."""
    batch = Batch(tmp_path, 100 + list(TARGETS).index(name))
    assert [batch.differences(name, TIERS[each]) for each in ("threaded", "compiled")] == ["", ""]
