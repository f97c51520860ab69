"""Launches that nobody waits for still run, and one that never ends does not keep the process."""

import pytest

from tests.check.test_findings import check
from tests.rocm import CDNA


@pytest.fixture
def program(hipcc):
    return hipcc("unwaited.hip", "-O2", "-g", targets=[CDNA])


@pytest.mark.parametrize("ending", ["return", "quick_exit", "exec", "child"])
def test_they_are_checked(rocm, program, ending, tmp_path):
    result, findings = check(rocm, tmp_path, CDNA, program, "overrun", ending)
    assert (result.returncode, [each["kind"] for each in findings]) == (1, ["out-of-bounds"])


def test_a_right_one_is_clean(rocm, program, tmp_path):
    result, findings = check(rocm, tmp_path, CDNA, program, "right", "return")
    assert (result.returncode, findings) == (0, [])


@pytest.mark.parametrize(
    ("kernel", "ending", "words"),
    [("null", "return", "touched address 0x0"), ("assert", "child", "Device-side assertion")],
)
def test_their_faults_are_reported_under_run(rocm, program, kernel, ending, words):
    assert words in rocm.on_gpu(CDNA, program, kernel, ending).stderr


@pytest.mark.any_rocm
def test_an_endless_one_is_given_up(rocm, program, tmp_path):
    result = rocm.on_gpu(CDNA, program, "endless", "_exit")
    assert (result.returncode, "still at work" in result.stderr) == (0, True)
    result, (finding,) = check(rocm, tmp_path, CDNA, program, "endless", "_exit")
    assert (result.returncode, finding["kind"]) == (1, "unchecked")


def test_a_childs_failed_assert_is_not_clean(rocm, program, tmp_path):
    result, (finding,) = check(rocm, tmp_path, CDNA, program, "assert", "child")
    assert (result.returncode, finding["kind"]) == (1, "unchecked")
    (tmp_path / "rules").write_text("unchecked:unwaited* trapped *\n")
    flags = ["--suppressions", tmp_path / "rules"]
    assert check(rocm, tmp_path, CDNA, program, "assert", "child", flags=flags)[0].returncode == 0
