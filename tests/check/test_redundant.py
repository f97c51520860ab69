"""A load that races does no harm if its wave stores nothing, whatever it has loaded."""

import json
import sys

import pytest

from tests.conftest import PROGRAMS
from tests.rocm import TIERS, pumice

PROGRAM = """
import pathlib, sys, pumice
gpu = pumice.Device()
module = gpu.compile(pathlib.Path(sys.argv[1]).read_text())
for kernel in "discards", "early_copies", "late_copies", "decides":
    module[kernel][1, 256](gpu.zeros(128, "i4"), gpu.zeros(256, "i4"))
module["sums_twice"][1, 32](gpu.zeros(1, "i4"), gpu.zeros(32, "i4"))
gpu.synchronize()
"""


@pytest.mark.parametrize(("target", "tier"), [("gfx942", "threaded"), ("gfx1100", "compiled")])
def test_only_the_races_that_can_show_are_found(target, tier, tmp_path):
    report, command = (
        tmp_path / "report",
        [sys.executable, "-c", PROGRAM, PROGRAMS / "redundant.hip"],
    )
    result = pumice(
        "check", "--gpu", target, "--json", report, "--", *command, environment=TIERS[tier]
    )
    found = {(each["kind"], each["kernel"]) for each in json.loads(report.read_text())["findings"]}
    assert found == {("race", each) for each in ("early_copies", "late_copies", "decides")}, (
        result.stderr
    )
