"""Catch2, doctest, pytest and plain programs. tests/long/catch2_v2.py has the older Catch2."""

import shutil
import sys
from pathlib import Path

import pytest

from pumice.testing.frameworks.detection import framework_of
from tests.conftest import PROGRAMS
from tests.rocm import CDNA, RDNA, ROCM, pumice
from tests.testing.suite import junit_results, statuses

AWKWARD = 'adds, then [checks] "all" <T> & more\\'
COMPILED = {
    AWKWARD: "passed",
    "needs waves of 32": "passed",
    "crashes": "crashed",
    "crashes not": "passed",
    "hangs": "timed out",
    "faults, unwaited": "crashed",
    "~after a fault*": "passed",
    "exits": "crashed",
    "throws": "failed",
    "#two lines, café": "passed",
    "skips": "skipped",
    "may fail": "passed",
}
TWINS = {"twin (#1)": "crashed", "twin (#2)": "passed"}
FLAGS = {"catch2": ["-lCatch2Main", "-lCatch2"], "doctest": ["-DDOCTEST"]}


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def kernels(hipcc):
    library = hipcc("suite_kernels.hip", "-shared", "-fPIC")
    assert (
        pumice(
            "test",
            "--gpu",
            f"{RDNA},{CDNA}",
            "--",
            *ROCM,
            "python3",
            "-c",
            f"import ctypes; ctypes.CDLL('{library}').wave_size()",
        ).returncode
        == 0
    )  # now it is cached
    return library


@pytest.fixture(scope="session")
def build(rocm, once, kernels):
    def build(name, *flags):
        source = PROGRAMS / "any_suite.cpp"
        return once(name, lambda path: rocm.tool("g++", "-w", source, kernels, *flags, "-o", path))

    return build


@pytest.fixture(params=FLAGS)
def suite(request, build):
    return build(request.param, *FLAGS[request.param])


def run(*arguments):
    return pumice("test", "-j2", "--timeout=4", "--junit=junit.xml", *arguments)


def check_table(command, expected, differing):
    result = run("--gpu", f"{RDNA},{CDNA}", "--", *command)
    wanted = {(name, gpu): status for name, status in expected.items() for gpu in (RDNA, CDNA)}
    assert junit_results("junit.xml") == wanted | {(differing, CDNA): "failed"}, result.stdout
    assert f"case\npassed     failed     {differing}  (differs)\n" in result.stdout
    assert (result.returncode, "pumice: boundary" in result.stdout) == (1, False)
    return result.stdout


def check_compiled(suite, expected):
    report = check_table([*ROCM, suite], expected, "needs waves of 32")
    for text in ("in two:", "wave_size() == 32", "64 == 32", "a < b", "last <words> &amp;"):
        assert text in report


def test_a_compiled_suite_on_two_targets(suite):
    check_compiled(suite, COMPILED | TWINS)


def test_its_own_filter_a_sample_and_resuming(suite):
    names = "crashes not,throws,may fail,adds*"
    choice = names if suite.name == "catch2" else f"-tc={names}"
    Path("wrapper").write_text(f'#!/bin/sh\nexec {" ".join(ROCM)} {suite} "$@"\n')
    Path("wrapper").chmod(0o755)
    flags, command = ["--gpu", RDNA, "--resume=log"], ["--", "./wrapper", choice]
    run(*flags, "--sample=2", *command)
    assert len(statuses("junit.xml")) == 2
    assert "Resuming with 2 of 4" in run(*flags, *command).stderr
    assert statuses("junit.xml") == {
        name: COMPILED[name] for name in ("crashes not", "throws", "may fail", AWKWARD)
    }


def test_an_option_that_would_hide_results_is_refused(suite):
    result = run("--", *ROCM, suite, "--out=file")
    assert (result.returncode, "leave out --out" in result.stderr) == (125, True)


PYTEST_SUITE = """
import contextlib, os, signal, subprocess, time
import numpy as np, pumice, pytest

def launch(gpu, offset):
    source = "__global__ void store(int *p, long offset) { p[offset] = warpSize; }"
    gpu.compile(source)["store"][1, 1](out := gpu.zeros(1, "i4"), np.int64(offset))
    return out

@pytest.fixture
def broken():
    yield
    raise ValueError("in a teardown")

@pytest.mark.parametrize("text", ["a, b [c]"])
def test_name(text, capsys): print(text); assert capsys.readouterr().out == text + "\\n"
def test_waves(gpu): assert launch(gpu, 0).numpy()[0] == 32
def test_crashes(): print("last words"); os.kill(os.getpid(), signal.SIGSEGV)
def test_hangs(): time.sleep(1000)
def test_unwaited(gpu): launch(gpu, 1 << 40)
def test_expected(gpu):
    with pytest.raises(pumice.Error):
        launch(gpu, 1 << 40).numpy()
def test_teardown(broken): pass
def test_skips(): pytest.skip("not here")
@pytest.mark.xfail
def test_xfail(): assert False
"""


def test_a_pytest_suite_on_two_targets():
    Path("test_it.py").write_text(PYTEST_SUITE)
    expected = {
        **dict.fromkeys(["name[a, b [c]]", "waves", "expected"], "passed"),
        **dict.fromkeys(["crashes", "unwaited"], "crashed"),
        **dict.fromkeys(["skips", "xfail"], "skipped"),
        "hangs": "timed out",
        "teardown": "failed",
    }
    command = [sys.executable, "-m", "pytest", "-x", "-n2"]
    for gpu in (RDNA, CDNA):  # so that no case waits for the compiler
        pumice("run", "--gpu", gpu, "--", *command[:3], "-k", "waves")
    expected = {f"test_it.py::test_{name}": status for name, status in expected.items()}
    report = check_table(["env", "PYTHONPATH=.", *command], expected, "test_it.py::test_waves")
    for text in ("last words", "ValueError: in a teardown", "not mapped for the GPU"):
        assert text in report


def test_pytest_resumes_until_a_module_changes():
    Path("value.py").write_text("VALUE = 1")
    Path("test_it.py").write_text("def test_it():\n    import value\n    assert value.VALUE == 1")
    arguments = ["--resume=log", "--", sys.executable, "-m", "pytest"]
    run(*arguments)
    assert "Resuming with 1 of 1" in run(*arguments).stderr
    Path("value.py").write_text("VALUE = 22")
    run(*arguments)
    assert statuses("junit.xml") == {"test_it.py::test_it": "failed"}


def test_a_module_that_cannot_be_collected_is_an_error():
    Path("test_it.py").write_text("import missing_module")
    result = run("--", sys.executable, "-m", "pytest")
    assert (result.returncode, "missing_module" in result.stderr) == (125, True)


@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("true", "passed"),
        ("exit 3", "failed"),
        ("exit 77", "skipped"),
        ("kill -SEGV $$", "crashed"),
        ("sleep 99", "timed out"),
    ],
)
def test_a_plain_program_is_one_case_and_runs_once(script, status):
    pumice("test", "--timeout=2", "--junit=junit.xml", "sh", "-c", f"echo >>ran; {script}")
    assert (statuses("junit.xml"), Path("ran").read_text()) == ({"sh": status}, "\n")


@pytest.mark.parametrize("path", ["./program", "./prog$(echo ram)"], ids=["seen", "hidden"])
def test_with_no_gpu_it_gets_a_target_that_it_has_code_for(hipcc, path):
    shutil.copy(hipcc("troubles.hip", targets=[CDNA]), "program")
    result = pumice("test", "--junit=junit.xml", "--", *ROCM, "sh", "-c", f"{path} count")
    assert [(gpu, each) for (_, gpu), each in junit_results("junit.xml").items()] == [
        (CDNA, "passed")
    ]
    assert (result.returncode, "another target" in result.stderr) == (0, "$" in path)


@pytest.mark.parametrize(
    ("script", "framework"),
    [
        (f'exec {sys.executable} -m py"test" "$@"', "pytest"),
        (f'exec {PROGRAMS}/scripted_suite.sh "$@"', "gtest"),
        ('echo "$@"', "plain"),
    ],
)
def test_what_a_wrapper_starts_is_found_out(script, framework):
    Path("cases").write_text("One true\n")
    Path("wrapper").write_text(script)
    assert framework_of(["sh", "./wrapper"], Path.cwd(), 60) == framework
