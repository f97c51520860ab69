import os
import subprocess
import sys
from pathlib import Path

import pytest

from pumice.errors import Error
from pumice.testing.frameworks.ctest_arguments import Arguments
from tests.rocm import CHECKOUT, pumice
from tests.testing.suite import statuses

PROJECT = f"""
cmake_minimum_required(VERSION 3.19)
project(made_up NONE)
enable_testing()
add_test(NAME kernel COMMAND {sys.executable} {CHECKOUT}/examples/saxpy.py)
add_test(NAME fails COMMAND sh -c "echo on purpose; exit 3")
add_test(NAME crashes COMMAND sh -c "kill -SEGV $$")
add_test(NAME hangs COMMAND sleep 100)
add_test(NAME skips COMMAND sh -c "exit 77")
add_test(NAME "should fail ... Passed" COMMAND false)
add_test(NAME says_nothing COMMAND true)
add_test(NAME missing COMMAND ./missing)
add_test(NAME disabled COMMAND false)
add_test(NAME prepare COMMAND touch prepared)
add_test(NAME prepared COMMAND rm prepared)
set_tests_properties(hangs PROPERTIES TIMEOUT 1)
set_tests_properties(skips PROPERTIES SKIP_RETURN_CODE 77)
set_tests_properties("should fail ... Passed" PROPERTIES WILL_FAIL ON)
set_tests_properties(says_nothing PROPERTIES PASS_REGULAR_EXPRESSION Passed)
set_tests_properties(disabled PROPERTIES DISABLED ON)
set_tests_properties(prepare PROPERTIES FIXTURES_SETUP file)
set_tests_properties(prepared PROPERTIES FIXTURES_REQUIRED file)
"""


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    subprocess.run(["cmake", "-S", tmp_path, "-B", tmp_path / "build"], check=True)
    return tmp_path / "build"


def test_ctest_s_own_rules_decide(build):
    result = pumice("test", "--gpu=gfx90a", "--ctest", build, "-j2", "--junit", build / "junit.xml")
    assert result.returncode == 1
    assert statuses(build / "junit.xml") == {
        "kernel": "passed",
        "fails": "failed",
        "crashes": "crashed",
        "hangs": "timed out",
        "skips": "skipped",
        "should fail ... Passed": "passed",
        "says_nothing": "failed",
        "missing": "failed",
        "prepare": "passed",
        "prepared": "passed",
    }
    assert "  | on purpose" in result.stdout


def test_ctest_s_options_choose_the_tests(build):
    flags = ["--gpu", "gfx90a", "--ctest", build, "--junit", build / "junit.xml"]
    result = pumice("test", *flags, "--", "-R", "kernel|prepared")
    assert result.returncode == 0, result.stdout
    assert statuses(build / "junit.xml") == dict.fromkeys(
        ["kernel", "prepare", "prepared"], "passed"
    )


def test_an_option_that_changes_the_run_is_honoured(build):
    flags = ["--ctest", build, "--junit", build / "junit.xml"]
    pumice("test", *flags, "--", "--tests-regex=prepared", "-FS", "file", "--output-on-failure")
    assert statuses(build / "junit.xml") == {"prepared": "failed"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-j4"], "give --jobs"),
        (["--timeout", "5"], "give --timeout"),
        (["--repeat", "until-fail:3"], "cannot honour ctest's --repeat"),
        (["-R", "one", "--tests-regex", "two"], "only the last -R"),
        (["-L"], "needs a value"),
    ],
)
def test_an_option_that_would_be_dropped_is_refused(arguments, message):
    with pytest.raises(Error, match=message):
        Arguments.parse(arguments)
