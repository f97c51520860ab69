"""Blocks that an allocator marks are allocations, exact to the byte."""

import json
import re
import sys

from tests.conftest import PROGRAMS
from tests.rocm import pumice

SCRIPT = PROGRAMS / "marked_blocks.py"


def test_blocks_that_python_marks(tmp_path):
    def check(bad):
        output = tmp_path / "findings.json"
        command = sys.executable, SCRIPT, bad
        result = pumice("check", "--gpu", "gfx90a", "--json", output, "--", *command)
        assert result.returncode == bad, result.stderr
        return json.loads(output.read_text())["findings"]

    lines = SCRIPT.read_text().splitlines()
    marks = ((re.search(r"// (\S+)$", line), number) for number, line in enumerate(lines, 1))
    findings = check(1)
    assert [(each["kind"], each["line"]) for each in findings] == [(m[1], n) for m, n in marks if m]
    assert [each["allocation"]["size"] for each in findings] == [512, 101, 4, 1001, 1001]
    (place,) = findings[0]["allocation"]["stack"]
    assert (place["file"], lines[place["line"] - 1]) == (
        str(SCRIPT),
        "blocks.allocated(first, 512)",
    )
    assert check(0) == []


def test_xla_does_not_autotune_unless_the_user_says_so():
    script = "printenv XLA_FLAGS; XLA_FLAGS=--inner printenv XLA_FLAGS"
    result = pumice("check", "--", "sh", "-c", script, environment={"XLA_FLAGS": "--outer"})
    assert result.stdout == "--xla_gpu_autotune_level=0 --outer\n--inner\n"
