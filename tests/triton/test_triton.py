"""Triton and PyTorch are slow to import and start threads, so they get processes of their own."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.manual import first_steps
from tests.rocm import CHECKOUT, pumice

HERE = Path(__file__).parent


@pytest.fixture
def triton(shared, monkeypatch):
    if not (find_spec("triton") and find_spec("torch")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Triton or PyTorch is not installed")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(shared / "triton"))


def python(*arguments, status=0, cwd=CHECKOUT):
    result = subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def test_the_manuals_example(triton, tmp_path):
    _, command = first_steps("Triton", tmp_path)
    assert "2 passed" in python("-m", *command, cwd=tmp_path)


def test_launches(triton):
    assert "72 passed" in python(
        "-m", "pytest", HERE / "launches.py", "--pumice-gpu=mi300x,gfx1100"
    )


def test_some_tutorials_agree_with_pytorch_and_are_clean(triton):
    choice = ["-k", "test_add or grouped or attention", "--pumice-gpu=gfx942", "--pumice-check"]
    assert "3 passed" in python("-m", "pytest", HERE / "tutorials.py", *choice)


def test_the_checker_names_the_line_of_each_overrun(triton, tmp_path):
    program, report = HERE / "overruns.py", tmp_path / "report"
    assert pumice("check", "--json", report, "--", sys.executable, program).returncode == 1
    found = [(f["kind"], f["file"], f["line"]) for f in json.loads(report.read_text())["findings"]]
    lines = enumerate(program.read_text().splitlines(), 1)
    assert sorted(found) == [("out-of-bounds", str(program), n) for n, t in lines if "STRAY" in t]


def test_triton_finds_the_driver_by_itself_under_pumice_run(triton):
    code = "import triton; print(triton.runtime.driver.active.get_current_target().arch)"
    assert pumice("run", "--gpu=gfx1201", "--", sys.executable, "-c", code).stdout == "gfx1201\n"


def test_tritons_own_tests_see_the_target_that_is_in_use(triton):
    code = """if True:
        import pumice.triton, triton._internal_testing as testing
        pumice.triton.use("gfx1250")
        print(testing.is_hip_gfx1250())"""
    assert python("-c", code) == "True\n"


def test_elsewhere_triton_is_left_alone(triton):
    code = """if True:
        import sys, pumice.triton.driver, triton
        driver = triton.backends.backends["pumice"].driver
        print(driver.is_active(), "pumice.runtime" in sys.modules)"""
    assert python("-c", code) == "False False\n"


def test_without_triton_the_error_says_what_to_install():
    code = "import sys; sys.modules['triton'] = None; import pumice.triton; pumice.triton.use()"
    assert "Triton is not installed; `pip install" in python("-c", code, status=1)


def test_a_test_that_cannot_be_repeated_for_each_target_fails(triton, tmp_path):
    (tmp_path / "test_late.py").write_text(
        "def test_late():\n    from tests.triton.tutorials import test_add\n    test_add()\n"
    )
    command = ["-m", "pytest", tmp_path, "--pumice-gpu=gfx942"]
    assert "1 passed" in python(*command)
    assert "one target only" in python(*command, "--pumice-gpu=gfx1100", status=1)
