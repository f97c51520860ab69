"""Message passing between workgroups, as hipcc builds it for each generation."""

import re
import sys
from pathlib import Path

import pytest

from pumice.binary.files import code_objects_for
from tests.cuda.test_cuda import on_cuda
from tests.rocm import VERSION
from tests.translate.cuda.test_ptx import ptx_of

HERE = Path(__file__).parent
GENERATIONS = ["gfx803", "gfx900", "gfx90a", "gfx942", "gfx1030", "gfx1100"]
GENERATIONS += ["gfx1201"] * (VERSION == "7.2")
RELEASES, HANDOFFS = 7, 3


@pytest.fixture(params=GENERATIONS)
def target(request):
    return request.param


@pytest.fixture
def litmus(hipcc, target):
    flags = "-O3", "--cuda-device-only", "-c", "-nogpuinc", "-nogpulib"
    return hipcc("litmus.hip", *flags, targets=[target])


def test_a_fence_stands_between_the_data_and_the_flag(litmus, target):
    (code,) = code_objects_for(target, litmus)
    names = [name for name in code.kernels if name.startswith("once_")]
    assert len(names) == RELEASES
    for name in names:
        pattern = r"fence\.acq_rel\.(?:gpu|sys)|(?:st|atom)\.global"
        steps = " ".join(re.findall(pattern, ptx_of(code, name, target)))
        assert re.search(r"st.global (fence\S+ )+(st|atom).global", steps), name


def test_a_release_covers_the_stores_of_a_wave_on_another_path(litmus, target):
    """A loop that waits for that wave must keep loading, too."""
    (code,) = code_objects_for(target, litmus)
    names = [name for name in code.kernels if name.startswith("apart_")]
    assert len(names) == HANDOFFS
    for name in names:
        ptx = ptx_of(code, name, target)
        assert re.search(r"fence\.acq_rel\.(gpu|sys)", ptx), name
        assert bool(re.search(r"ld\.(relaxed|volatile)", ptx)) == ("flag" in name), name


def test_no_read_is_stale_in_a_million_rounds(real_gpu, litmus, target, tmp_path):
    command = [sys.executable, HERE / "litmus.py", target, litmus, 1_000_000]
    result, fallbacks = on_cuda(target, *command, environment=real_gpu, stats=tmp_path / "stats")
    assert result.stdout.split()[1::2] == ["0"] * (RELEASES + HANDOFFS), (
        result.stdout + result.stderr
    )
    assert fallbacks == 0
