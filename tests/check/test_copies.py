"""gfx1250's asynchronous copies and further barriers, with their waits and without."""

import json
import sys

import pytest

from tests import rocm
from tests.conftest import PROGRAMS


def findings(argument, tier, tmp_path):
    output, program = tmp_path / "findings.json", [sys.executable, PROGRAMS / "copies.py", argument]
    options = "--gpu", "gfx1250", "--json", output
    result = rocm.pumice("check", *options, "--", *program, environment=rocm.TIERS[tier])
    found = json.loads(output.read_text())["findings"]
    assert result.returncode == bool(found), result.stderr
    return found


@pytest.mark.parametrize("tier", ["threaded", "compiled"])
def test_each_missing_wait_is_found(tier, tmp_path):
    found = findings("hurries", tier, tmp_path)
    lines = enumerate((PROGRAMS / "copies.hip").read_text().splitlines(), 1)
    planted = {number for number, line in lines if line.endswith("// wait")}
    assert {each["line"] for each in found if each["kind"] == "wait"} == planted
    racing = {each["kernel"] for each in found if each["kind"] == "race"}
    assert racing == {"exchange", "rotate", "specialized"}


def test_with_the_waits_nothing_is_found(tmp_path):
    assert findings("waits", "threaded", tmp_path) == []
