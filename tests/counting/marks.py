"""Running the programs whose lines are marked by comments, and reading what comes out by those."""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from tests.conftest import PROGRAMS
from tests.rocm import ROCM, TIERS, VERSION, pumice
from tests.test_programs import UNOPTIMISED

HERE = Path(__file__).parent
HIP, OPENCL, TRITON = PROGRAMS / "covered.hip", HERE / "covered.cl", HERE / "triton_kernels.py"
LEVELS = {"O0": ("-g", *UNOPTIMISED), "O2": ("-g", "-O2")}


def opencl_command(runtime, level):
    if (runtime, level, VERSION) == ("rocm", "O0", "5.7"):
        pytest.skip("ROCm 5.7's OpenCL crashes when it launches an unoptimised kernel")
    python = [*ROCM, "python3"] if runtime == "rocm" else [sys.executable]
    options = {"O0": UNOPTIMISED if runtime == "pumice" else ["-cl-opt-disable"], "O2": []}[level]
    return [*python, HERE / "opencl.py", runtime, *options]


def by_mark(source, values):
    """From line numbers to the comments at those lines' ends."""
    lines = enumerate(source.read_text().splitlines(), 1)
    marks = {n: found[1] for n, text in lines if (found := re.search(r"\S +(?://|#) (.+)$", text))}
    return {marks[number]: value for number, value in values.items() if number in marks}


def read_lcov(path):
    """For each file, its lines, functions and branches."""
    files = {}
    for row in path.read_text().splitlines():
        kind, _, rest = row.partition(":")
        fields = rest.split(",")
        if kind == "SF":
            lines, functions, branches = files[Path(rest)] = {}, {}, defaultdict(list)
        elif kind == "DA":
            lines[int(fields[0])] = int(fields[1])
        elif kind == "FNDA":
            functions[fields[1]] = int(fields[0])
        elif kind == "BRDA":
            branches[int(fields[0])].append(0 if fields[3] == "-" else int(fields[3]))
    return files


def cover(directory, source, *arguments, tier="threaded", status=0):
    """The source's lines and branches by their marks, and its functions."""
    output = directory / "coverage.info"
    command, *rest = arguments
    result = pumice(command, "--coverage", output, *rest, environment=TIERS[tier], cwd=directory)
    assert result.returncode == status, result.stdout + result.stderr
    lines, functions, branches = read_lcov(output)[source]
    sides = {mark: sorted(each) for mark, each in by_mark(source, branches).items()}
    return by_mark(source, lines), functions, sides


def profile(directory, source, target, *command, tier="threaded"):
    """All of the JSON, and its lines by their marks."""
    output = directory / "profile.json"
    arguments = "--gpu", target, "--json", output, "--", *command
    result = pumice("profile", *arguments, environment=TIERS[tier], cwd=directory)
    assert result.returncode == 0, result.stdout + result.stderr
    found = json.loads(output.read_text())
    assert {each["file"] for each in found["lines"]} == {str(source)}
    return found, by_mark(source, {each["line"]: each for each in found["lines"]})
