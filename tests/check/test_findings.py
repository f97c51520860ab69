"""Planted bugs get their kind and line, and their corrected twins are clean."""

import json
import re

import pytest

from tests.conftest import PROGRAMS
from tests.rocm import CDNA, RDNA, ROCM, TIERS, VERSION

MARK = re.compile(
    r"// (out-of-bounds|use-after-free|host-pointer|uninitialized|race|barrier|leak)$"
)
needs_opencl = pytest.mark.skipif(VERSION != "5.7", reason="only that root has OpenCL")


def planted(name):
    lines = enumerate((PROGRAMS / name).read_text().splitlines(), 1)
    return {(mark[1], number) for number, line in lines if (mark := MARK.search(line))}


def check(rocm, tmp_path, target, *command, flags=(), **options):
    output = tmp_path / "findings.json"
    result = rocm.pumice(
        "check", "--gpu", target, "--json", output, *flags, "--", *ROCM, *command, **options
    )
    return result, json.loads(output.read_text())["findings"]


def found(findings):
    """Both accesses of a race. A load that races may also find nothing written yet."""
    racing = {each["kernel"] for each in findings if each["kind"] == "race"}
    real = [e for e in findings if e["kind"] != "uninitialized" or e["kernel"] not in racing]
    others = {("race", each["other"]["line"]) for each in real if each["kind"] == "race"}
    return {(each["kind"], each["line"]) for each in real} | others


@pytest.fixture
def bugs(hipcc):
    return hipcc("bugs.hip", "-O2", "-g")


@pytest.mark.parametrize("tier", ["threaded", "compiled"])
def test_hip_bugs_are_found_and_their_twins_are_clean(rocm, bugs, target, tier, tmp_path):
    options = {"flags": ["--leak-check"], "environment": TIERS[tier]}
    result, findings = check(rocm, tmp_path, target, bugs, "bad", **options)
    assert found(findings) == planted("bugs.hip"), result.stderr
    assert {each["file"] for each in findings} == {str(PROGRAMS / "bugs.hip")}
    assert result.returncode == 1
    result, findings = check(rocm, tmp_path, target, bugs, "good", **options)
    assert (result.returncode, findings) == (0, []), result.stderr


@needs_opencl
def test_opencl_bugs_are_found_and_their_twins_are_clean(rocm, target, tmp_path):
    command, environment = ["python3", PROGRAMS / "bugs.py"], {"PYOPENCL_NO_CACHE": "1"}
    result, findings = check(rocm, tmp_path, target, *command, "bad", environment=environment)
    assert found(findings) == planted("bugs.cl"), result.stderr
    result, findings = check(rocm, tmp_path, target, *command, "good", environment=environment)
    assert (result.returncode, findings) == (0, []), result.stderr


def test_a_finding_gives_its_thread_site_and_count(rocm, bugs, tmp_path):
    result, (finding,) = check(rocm, tmp_path, CDNA, bugs, "bad", "freed_load")
    assert finding["kernel"] == "freed_load(bool, int*, int*)"
    assert (finding["workgroup"], finding["thread"], finding["count"]) == ([0] * 3, [0] * 3, 256)
    allocation = finding["allocation"]
    assert allocation["size"] == 1024
    for stack, call in ((allocation["stack"], "hipMalloc"), (allocation["freed_stack"], "hipFree")):
        assert (stack[0]["function"], stack[-1]["function"]) == (call, "main")
        assert str(PROGRAMS / "bugs.hip") in {frame["file"] for frame in stack}
    assert "use-after-free: load of 4 bytes at offset 0 of an allocation of 1,024" in result.stderr


def test_without_dwarf_it_names_the_instruction(rocm, hipcc, tmp_path):
    program = hipcc("counted.hip", "-O2")
    result, (finding,) = check(rocm, tmp_path, CDNA, program, "fault")
    assert (finding["file"], finding["instruction"]) == (None, "global_store_dword")
    assert f"+{finding['offset']:#x} (global_store_dword)" in result.stderr


def test_contended_locks_flags_and_barriers_are_clean(rocm, hipcc, target, tmp_path):
    result, findings = check(rocm, tmp_path, target, hipcc("contended.hip", "-O2", "-g"))
    assert (result.returncode, findings) == (0, []), result.stderr


@pytest.mark.parametrize("program", ["workgroups", "runtime"])
def test_the_feature_programs_still_pass(rocm, hipcc, program, tmp_path):
    result, findings = check(rocm, tmp_path, RDNA, hipcc(f"{program}.hip", "-O3"))
    assert (result.returncode, findings) == (0, []), result.stderr


@pytest.mark.parametrize(
    ("flags", "count", "status"),
    [
        (["--kernel", "copy"], 0, 0),
        (["--kernel", "after_*"], 1, 1),
        (["--exclude-kernel", "after_copies"], 0, 0),
        (["--kernel", "absent"], 0, 1),
        (["--suppressions", "uninitialized:bugs.hip"], 0, 0),
        (["--suppressions", "race:*"], 1, 1),
    ],
)
def test_filters_and_suppressions(rocm, bugs, tmp_path, flags, count, status):
    if flags[0] == "--suppressions":
        (tmp_path / "rules").write_text(f"# known\r\n{flags[1]}\r\n", "utf-8-sig")
        flags = [flags[0], tmp_path / "rules"]
    result, findings = check(rocm, tmp_path, CDNA, bugs, "bad", "after_copies", flags=flags)
    assert (len(findings), result.returncode) == (count, status)


def test_a_run_with_no_kernel_is_not_green(rocm):
    result = rocm.pumice("check", "--", "true")
    assert (result.returncode, "nothing was checked" in result.stderr) == (1, True)
    assert rocm.pumice("check", "--", "/no/such/program").returncode == 127


def test_bad_suppressions_stop_it_before_the_program(rocm, tmp_path):
    (tmp_path / "rules").write_text("racy:kernel\n")
    result = rocm.pumice("check", "--suppressions", tmp_path / "rules", "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert "rules:1: expected KIND:PATTERN" in result.stderr
