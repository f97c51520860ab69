"""With --check or --pumice-check, a finding fails the case in which it came, and no other."""

import subprocess
import sys

import pytest

from tests.rocm import RDNA, pumice
from tests.testing.suite import configure, statuses

CASES = [f"Checked/Overrun.GoesUnnoticed/{n}" for n in range(3)]
EXPECTED = dict(zip(CASES, ["failed", "passed", "failed"], strict=True))

TESTS = '''
import pytest

SOURCE = """__global__ void twice(const int *in, int *out) {
    out[threadIdx.x] = 2 * in[threadIdx.x];
}"""

@pytest.mark.parametrize("case", ["short", "right", "empty", "written"])
def test_twice(gpu, case):
    source = (gpu.empty if case in ("empty", "written") else gpu.zeros)(8, "i4")
    if case == "written":
        source[:] = 1
    out = gpu.empty(8 - (case == "short"), "i4")
    gpu.compile(SOURCE, options=["-g"])["twice"][1, 8](source, out)
    gpu.synchronize()
'''


def test_in_a_googletest_program(made_up, tmp_path):
    junit = tmp_path / "junit.xml"
    result = pumice("test", "--check", "-j1", "--junit", junit, *made_up("Checked/*"))
    assert (result.returncode, statuses(junit)) == (1, EXPECTED)
    assert "pumice check found: out-of-bounds" in result.stdout
    assert "store of 4 bytes at offset 0 of an allocation of 2 bytes" in result.stdout
    assert "pumice: finding" not in result.stdout

    (tmp_path / "rules").write_text("out-of-bounds:wave_size\n")
    flags = ["--check", "-j1", "--suppressions", tmp_path / "rules"]
    assert pumice("test", *flags, *made_up("Checked/*")).returncode == 0


def test_in_a_cmake_build(made_up, tmp_path, monkeypatch):
    commands = {name: " ".join(made_up(name)[2:]) for name in CASES}
    commands["hidden"] = f'sh -c "{commands[CASES[0]]} 2>/dev/null"'
    lines = [f"add_test(NAME {name} COMMAND {command})" for name, command in commands.items()]
    build = configure(tmp_path, monkeypatch, *lines)
    junit = tmp_path / "junit.xml"
    pumice("test", "--check", "-j2", "--gpu", RDNA, "--ctest", build, "--junit", junit)
    assert statuses(junit) == EXPECTED | {"hidden": "failed"}


@pytest.mark.parametrize("flags", [[], ["-n2"]], ids=["alone", "xdist"])
def test_in_pytest(tmp_path, flags):
    (tmp_path / "test_theirs.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", "-q", "--pumice-check", *flags]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "2 failed, 2 passed" in result.stdout, result.stdout + result.stderr
    assert ":2: out-of-bounds: store of 4 bytes just past the end of" in result.stdout
    assert ":2: uninitialized: a value that was never written" in result.stdout
    for case in ("short", "empty"):
        assert f"FAILED test_theirs.py::test_twice[{case}]" in result.stdout
