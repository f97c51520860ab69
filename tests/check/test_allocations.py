"""Every kind of memory is seen, however the program reaches its runtime."""

import re

import pytest

from tests.check.test_findings import check, needs_opencl
from tests.conftest import PROGRAMS
from tests.rocm import CDNA, ROCM, VERSION

MARK = re.compile(r"// (out-of-bounds|use-after-free|uninitialized|leak)(?: from (\d))?$")
SOURCE = PROGRAMS / "allocations.hip"


@pytest.fixture
def program(hipcc):
    return hipcc(SOURCE.name, "-O2", "-g", targets=[CDNA])


@pytest.fixture
def gcc(rocm, once):
    def build(name, *flags):
        return once(name, lambda path: rocm.tool("gcc", PROGRAMS / f"{name}.c", *flags, "-o", path))

    return build


def kinds(findings):
    return [each["kind"] for each in findings]


def test_bugs_are_found_and_their_twins_are_clean(rocm, program, tmp_path):
    lines = enumerate(SOURCE.read_text().splitlines(), 1)
    marks = ((number, mark) for number, line in lines if (mark := MARK.search(line)))
    planted = {(mark[1], number) for number, mark in marks if (mark[2] or "") <= VERSION}
    result, findings = check(rocm, tmp_path, CDNA, program, "bad", flags=["--leak-check"])
    assert {(each["kind"], each["line"]) for each in findings} == planted, result.stderr
    result, findings = check(rocm, tmp_path, CDNA, program, "good", flags=["--leak-check"])
    assert (result.returncode, findings) == (0, []), result.stderr


def test_a_stack_goes_from_the_call_to_the_programs_own_line(rocm, program, tmp_path):
    _, (finding, _) = check(rocm, tmp_path, CDNA, program, "bad", "past_the_padding")
    stack = finding["allocation"]["stack"]
    functions = [each["function"].partition("(")[0] for each in stack]
    assert functions == ["hipMalloc", "plain", "run_past_the_padding", "main"]
    assert "hipMalloc(&memory" in SOURCE.read_text().splitlines()[stack[1]["line"] - 1]


def test_hip_can_be_opened_later(rocm, gcc, tmp_path):
    _, findings = check(rocm, tmp_path, CDNA, gcc("opens_hip"))
    assert set(kinds(findings)) == {"use-after-free"}


@needs_opencl
def test_opencl_buffers(rocm, tmp_path):
    command = ["python3", PROGRAMS / "buffers.py"]
    result, findings = check(rocm, tmp_path, CDNA, *command, "1")
    sizes = [(each["kind"], each["allocation"]["size"]) for each in findings]
    assert sizes == [("out-of-bounds", size) for size in (1000, 2000, 3000, 4000)], result.stderr
    result, findings = check(rocm, tmp_path, CDNA, *command, "0")
    assert (result.returncode, findings) == (0, []), result.stderr


def test_it_works_beside_a_profiler_whatever_the_environment(rocm, program, gcc, tmp_path):
    settings = [f"LD_PRELOAD={gcc('profiler', '-shared', '-fPIC')}", "HSA_TOOLS_LIB=absent.so"]
    settings += ["HSA_TOOLS_ROCPROFILER_V1_TOOLS=0", "DEBUG_HIP_MEM_POOL_VMHEAP=1"]
    _, findings = check(
        rocm, tmp_path, CDNA, "env", "-i", *settings, program, "bad", "pool_overrun"
    )
    assert kinds(findings) == ["out-of-bounds"] * 2


def test_a_process_that_cannot_be_watched_fails_the_run(rocm, program, gcc, tmp_path):
    settings = [f"LD_PRELOAD={gcc('profiler', '-shared', '-fPIC')}", "STUBBORN=1"]
    (tmp_path / "rules").write_text("*:*\n")
    command = ["env", *settings, program, "good", "past_the_padding"]
    flags = ["--suppressions", tmp_path / "rules"]
    result, findings = check(rocm, tmp_path, CDNA, *command, flags=flags)
    assert (result.returncode, kinds(findings)) == (1, ["unchecked"])
    assert "did not load Pumice as an HSA tool" in result.stderr
    words = " ".join(f'"{each}"' for each in (*ROCM, *command))
    (tmp_path / "CTestTestfile.cmake").write_text(f"add_test(case {words})\n")
    result = rocm.pumice("test", "--check", "--gpu", CDNA, "--ctest", tmp_path)
    assert (result.returncode, "found: unchecked" in result.stdout) == (1, True)
