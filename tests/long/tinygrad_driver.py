"""tinygrad on its own driver, with no ROCr: `pytest tests/long/tinygrad_driver.py`, as root.

On a GPU of one XCC it fills a PM4 queue. On `mi300x` it puts PM4 between AQL packets.
"""

import json
import subprocess

import pytest
from numpy.testing import assert_allclose

from tests.conftest import PROGRAMS
from tests.rocm import CHECKOUT, pumice

FRAMEWORKS = CHECKOUT / "scripts/frameworks"
pytestmark = pytest.mark.parametrize("gpu", ["gfx942", "gfx1100", "mi300x", "gfx1201"])


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    subprocess.run([FRAMEWORKS, "install", "tinygrad"], check=True)
    cache = f"XDG_CACHE_HOME={tmp_path_factory.mktemp('tinygrad')}"
    return lambda device: [
        FRAMEWORKS,
        "run",
        "env",
        cache,
        "CC=clang-22",
        f"DEV={device}",
        "python",
    ]


@pytest.fixture(scope="module")
def trained_on_cpu(python):
    return json.loads(subprocess.check_output([*python("CPU"), PROGRAMS / "tinygrad_training.py"]))


def test_it_trains_as_on_the_cpu(python, trained_on_cpu, gpu, tmp_path):
    command = [*python("KFD+AMD"), PROGRAMS / "tinygrad_training.py"]
    result = pumice("run", "--gpu", gpu, "--stats", tmp_path / "stats", "--", *command)
    assert (result.returncode, result.stderr) == (0, "")
    assert json.loads((tmp_path / "stats").read_text())["dispatches"] > 100
    for name, values in json.loads(result.stdout).items():
        assert_allclose(values, trained_on_cpu[name], rtol=1e-4, atol=1e-5)


def test_copies_graphs_and_timestamps_agree_with_numpy(python, gpu):
    command = [*python("KFD+AMD"), PROGRAMS / "driver/tinygrad_queues.py"]
    result = pumice("run", "--gpu", f"{gpu},{gpu}", "--", *command)
    assert (result.returncode, result.stdout[-7:]) == (0, "agrees\n"), result.stderr
    assert "pumice:" not in result.stderr
