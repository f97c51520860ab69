"""Loops that multiply tiles of the LDS."""

import json
import sys

import pytest

import pumice
from pumice.binary.code_object import CodeObject
from tests.cuda import tiles, warpgroups
from tests.cuda.test_cuda import HERE, on_cuda
from tests.translate.cuda.test_ptx import assemble, ptx_of

TARGET = "gfx1100"


def compiled(tmp_path_factory, name):
    path = tmp_path_factory.mktemp(name) / f"{name}.co"
    with pumice.Device(TARGET) as gpu:
        path.write_bytes(gpu.compile((HERE / f"{name}.hip").read_text()).code_object)
    return path


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return compiled(tmp_path_factory, "tiles")


def test_products_of_either_sign_or_of_one_have_the_models_error(nvidia, path, tmp_path):
    command = [sys.executable, HERE / "tiles.py", path]
    result, fallbacks = on_cuda(TARGET, *command, environment=nvidia, stats=tmp_path / "stats")
    assert (result.stderr, fallbacks) == ("", 0)
    with pumice.Device(TARGET, exact=True) as gpu:
        model = tiles.errors(gpu, path)
    found = json.loads(result.stdout)
    assert not any(found[case] or model[case] for case in model if "integers" in case)
    ratios = {case: found[case] / model[case] for case in model if "integers" not in case}
    assert all(0.8 <= ratios[case] <= 1.25 for case in ratios if "normal" in case), ratios
    assert all(1 / 1.5 <= each <= 1.5 for each in ratios.values()), ratios


@pytest.mark.parametrize(
    ("name", "is_copied"), [("float16", True), ("keeps_a_table", False), ("waves_part", False)]
)
def test_the_next_tile_goes_to_a_second_buffer_if_that_can_replace_the_lds(path, name, is_copied):
    ptx = ptx_of(CodeObject(path.read_bytes()), name, TARGET, size=tiles.THREADS)
    assert ("cp.async" in ptx) == is_copied


@pytest.fixture(scope="module")
def for_warpgroups(tmp_path_factory):
    return compiled(tmp_path_factory, "warpgroups")


def test_four_waves_multiply_exactly_and_survive_an_overrun(nvidia, for_warpgroups, tmp_path):
    command = [sys.executable, HERE / "warpgroups.py", for_warpgroups]
    result, fallbacks = on_cuda(TARGET, *command, environment=nvidia, stats=tmp_path / "stats")
    assert (result.returncode, fallbacks) == (0, 0), result.stderr
    assert result.stdout.split() == warpgroups.KERNELS


@pytest.mark.parametrize("name", warpgroups.KERNELS)
def test_hopper_has_wgmma_unless_sums_would_be_read_in_another_wave(for_warpgroups, name, tmp_path):
    code = CodeObject(for_warpgroups.read_bytes())
    ptx = ptx_of(code, name, TARGET, size=warpgroups.THREADS)
    assert ("wgmma" in ptx) == (name != "reads_moved_sums")
    assert "st.global.v4" in ptx
    assemble(ptx, tmp_path)
    assert "wgmma" not in ptx_of(code, name, TARGET, size=warpgroups.THREADS, chip=100)
