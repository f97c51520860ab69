"""Loops that multiply tiles of the LDS."""

import json
import sys

import pytest

import pumice
from pumice.binary.code_object import CodeObject
from tests.cuda import tiles
from tests.cuda.test_cuda import HERE, on_cuda
from tests.translate.cuda.test_ptx import ptx_of

TARGET = "gfx1100"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("tiles") / "tiles.co"
    with pumice.Device(TARGET) as gpu:
        path.write_bytes(gpu.compile((HERE / "tiles.hip").read_text()).code_object)
    return path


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
