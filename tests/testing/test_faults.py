"""A kernel's fault is its own case's crash, whether or not ROCm aborts."""

import subprocess
import sys

import pytest

from tests.rocm import PUMICE, RDNA, ROCM, pumice
from tests.testing.suite import configure, statuses

GUILTY = ["Strays", "Asserts", "Unwaited", "Captured", "InAChild", "Lacking"]
EXPECTED = {
    **{f"Fault.{name}": "crashed" for name in GUILTY},
    **{f"Fault.{name}": "passed" for name in ("First", "AfterThose", "Empty", "Last")},
    **dict.fromkeys(["SetUpFault.One", "SetUpFault.Two"], "crashed"),
    **dict.fromkeys(["ForkDeathTest.Expected", "ExecDeathTest.Expected", "After.Runs"], "passed"),
}


@pytest.fixture(scope="module")
def faulting(hipcc):
    return [*ROCM, str(hipcc("faulting_suite.hip", "-lgtest", "-lgtest_main", targets=[RDNA]))]


def test_in_a_googletest_program(faulting, tmp_path):
    junit = tmp_path / "junit.xml"
    result = pumice("test", "--gpu", RDNA, "-j1", "--junit", junit, "--", *faulting)
    assert (result.returncode, statuses(junit)) == (1, EXPECTED)
    assert f"Fault.Captured crashed on {RDNA}: kernel act(" in result.stdout
    assert "pumice: finding" not in result.stdout
    assert "pumice: boundary" not in result.stdout


@pytest.mark.parametrize("flags", [[], ["--check"]], ids=["plain", "checked"])
def test_behind_a_launcher_that_hides_much(faulting, tmp_path, flags):
    junit, names = tmp_path / "junit.xml", ["Fault.First", "Fault.Asserts", "Fault.Last"]
    launcher = ["sh", "-c", 'env -i PUMICE_ROCM="$PUMICE_ROCM" "$@" 2>/dev/null | cat', "sh"]
    command = [*launcher, *faulting, f"--gtest_filter={':'.join(names)}"]
    pumice("test", *flags, "--gpu", RDNA, "-j1", "--junit", junit, "--", *command)
    assert statuses(junit) == {name: EXPECTED[name] for name in names}


@pytest.mark.parametrize("jobs", [1, 2])
def test_in_a_cmake_build(faulting, tmp_path, monkeypatch, jobs):
    run = " ".join(faulting) + " --gtest_filter="
    commands = {
        "hidden": f"{run}Fault.Strays >/dev/null 2>&1; true",
        "good": f"{run}Fault.First",
        "will_fail": f"{run}Fault.Asserts; false",
        "matches": f"{run}Fault.Unwaited; echo fine",
        "death": f"{run}ForkDeathTest.*",
        "lacking": f"{run}Fault.Lacking; true",
    }
    build = configure(
        tmp_path,
        monkeypatch,
        *(f'add_test(NAME {name} COMMAND sh -c "{each}")' for name, each in commands.items()),
        "set_tests_properties(will_fail PROPERTIES WILL_FAIL ON)",
        "set_tests_properties(matches PROPERTIES PASS_REGULAR_EXPRESSION fine)",
    )
    pumice("test", "--gpu", RDNA, "-j", jobs, "--ctest", build, "--junit", build / "junit.xml")
    assert statuses(build / "junit.xml") == {
        name: "passed" if name in ("good", "death") else "crashed" for name in commands
    }


API_TESTS = """
import contextlib, unittest
import numpy as np, pumice, pytest

def launch(gpu, offset):
    source = "__global__ void store(int *p, long offset) { p[offset] = 1; }"
    gpu.compile(source)["store"][1, 1](out := gpu.zeros(1, "i4"), np.int64(offset))
    return out

@pytest.fixture(scope="module")
def lasting():
    return pumice.Device()

def test_bad_unwaited(gpu):
    launch(gpu, 1 << 40)

def test_bad_swallowed(gpu):
    with contextlib.suppress(Exception):
        launch(gpu, 1 << 40).numpy()
    with pytest.raises(pumice.Error):
        gpu.zeros(-1)

def test_bad_on_a_shared_device(gpu, lasting):
    launch(lasting, 1 << 40)

def test_good_after_that(gpu, lasting):
    assert launch(lasting, 0).numpy()[0] == 1

def test_good_expected(gpu):
    launch(gpu, 1 << 40)
    with pytest.raises(pumice.Error):
        gpu.synchronize()

def test_good_expected_by_unittest(gpu):
    unittest.TestCase().assertRaises(pumice.Error, launch(gpu, 1 << 40).numpy)

@pytest.mark.pumice_faults
def test_good_marked(gpu):
    launch(gpu, 1 << 40)
"""
CHILD_TESTS = """
import subprocess, pytest

def test_bad_status_ignored():
    subprocess.run([*{command}, "--gtest_filter=Fault.Strays"], capture_output=True)

def test_good_child():
    subprocess.run([*{command}, "--gtest_filter=Fault.First:ForkDeathTest.*"], check=True)
"""
# What matters of ROCm in pytest's own process is its name among the libraries.
IN_PROCESS_TESTS = """
import mmap, os
from test_theirs import launch
runtime = mmap.mmap(os.open("libhsa-runtime64.so", os.O_RDWR), 0)
faults = []

def test_bad_first(gpu):
    faults.append(launch(gpu, 1 << 40))

def test_bad_second(gpu):
    faults.append(launch(gpu, 1 << 40))

def test_good_in_a_new_process():
    assert not faults
"""


def check_pytest(directory, name, source, *flags, launcher=()):
    (directory / name).write_text(source)
    command = [*launcher, sys.executable, "-m", "pytest", name, "-rA"]
    result = subprocess.run([*command, *flags], cwd=directory, capture_output=True, text=True)
    bad, good = source.count("def test_bad"), source.count("def test_good")
    assert f"= {bad} failed, {good} passed in" in result.stdout, result.stdout + result.stderr
    assert result.stdout.count(f"FAILED {name}::test_bad") == bad


@pytest.mark.parametrize("flags", [[], ["--pumice-gpu=gfx90a", "-n2"]], ids=["alone", "xdist"])
def test_in_the_python_api(tmp_path, flags):
    check_pytest(tmp_path, "test_theirs.py", API_TESTS, *flags)


def test_in_a_program_that_pytest_starts(faulting, tmp_path):
    source = CHILD_TESTS.format(command=faulting)
    check_pytest(tmp_path, "test_theirs.py", source, f"--pumice-gpu={RDNA}")


def test_a_process_with_rocm_in_it_is_replaced(tmp_path):
    (tmp_path / "test_theirs.py").write_text(API_TESTS)
    (tmp_path / "libhsa-runtime64.so").write_text("any")
    check_pytest(tmp_path, "test_own.py", IN_PROCESS_TESTS, launcher=[*PUMICE, "run", "--"])
