import subprocess
import sys

import pytest

from tests.rocm import CDNA, PUMICE, RDNA, ROCM

TESTS = """
import os, re, subprocess, sys
import pytest

def test_fixture(gpu):
    module = gpu.compile("__global__ void size(int *out) { *out = warpSize; }")
    out = gpu.zeros(1, "i4")
    module["size"][1, 1](out)
    print("RESULT", gpu.target, out.numpy()[0])

def test_child(gpu):
    listing = subprocess.check_output([*{rocm}, "rocminfo"], text=True)
    print("RESULT", *re.findall(r"  Name: +(gfx[0-9a-f]+)", listing))

def test_plain():
    print("RESULT", "numpy" in sys.modules, "PUMICE_DRIVER" in os.environ)

class TestOwn:
    @pytest.fixture
    def gpu(self):
        return "mine"

    def test_own(self, gpu):
        print("RESULT", gpu)
"""


@pytest.fixture
def results(tmp_path):
    (tmp_path / "test_theirs.py").write_text(TESTS.replace("{rocm}", repr(ROCM)))

    def run(*arguments, launcher=(), status=0):
        command = [*launcher, sys.executable, "-m", "pytest", "-sq", "-p", "no:hypothesispytest"]
        result = subprocess.run(
            [*command, *arguments], cwd=tmp_path, capture_output=True, text=True
        )
        assert result.returncode == status, result.stdout + result.stderr
        found = [line.partition("RESULT ")[2] for line in result.stdout.splitlines()]
        return result.stdout + result.stderr if status else list(filter(None, found))

    return run


def test_it_does_nothing_unless_asked(results):
    assert results("-k", "test_plain") == ["False False"]


def test_the_fixture_alone_gives_the_default_gpu(results):
    assert results("-k", "test_fixture") == ["gfx1030 32"]


def test_the_option_repeats_only_the_tests_with_our_fixture(results):
    found = results("--pumice-gpu=mi210", "--pumice-gpu=gfx1030", "-k", "test_fixture or test_own")
    assert found == ["gfx90a 64", "gfx1030 32", "mine"]


def test_a_test_s_child_sees_only_its_gpu(results, rocm):
    assert results(f"--pumice-gpu={CDNA},{RDNA}", "-k", "test_child") == [CDNA, RDNA]


def test_under_pumice_run_the_gpus_are_that_run_s(results):
    launcher = [*PUMICE, "run", "--gpu", "gfx1030,gfx90a", "--"]
    output = results(
        "--pumice-gpu=gfx90a,gfx900", "-k", "test_fixture", launcher=launcher, status=1
    )
    assert "RESULT gfx90a 64" in output
    assert "there is no gfx900" in output


def test_an_unknown_target_is_a_usage_error(results):
    assert "unknown GPU 'gfx1'" in results("--pumice-gpu=gfx1", status=4)


def test_suppressions_need_the_checker(results):
    assert "is for --pumice-check" in results("--pumice-suppressions=rules", status=4)
