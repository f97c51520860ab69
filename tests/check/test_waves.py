"""What goes wrong within one wave is found at its line, and the correct twins are clean."""

import json
import re
import sys

import pytest
from sarif_pydantic import Sarif

import pumice
from tests import rocm as rocm_root
from tests.conftest import PROGRAMS
from tests.rocm import CDNA, TIERS

SOURCE = PROGRAMS / "wave_bugs.hip"
KINDS = "wait|hazard|lane|uninitialized|out-of-bounds|nan"


def planted(*conditions):
    """Each bug's kernel, kind and line."""
    found, kernel, is_built = set(), "", True
    for number, line in enumerate(SOURCE.read_text().splitlines(), 1):
        if condition := re.match(r"#ifdef _*(\w+?)_*\b|#endif", line):
            is_built = any(each.startswith((condition[1] or "").lower()) for each in conditions)
        kernel = twins[1] if (twins := re.match(r"TWINS\((\w+)\)", line)) else kernel
        if is_built and (mark := re.search(f"// ({KINDS})$", line)):
            found.add((f"bad_{kernel}", mark[1], number))
    return found


def findings_in(code, target, tier, tmp_path, *conditions):
    output, program = tmp_path / "findings.json", [sys.executable, PROGRAMS / "wave_bugs.py"]
    options = "--gpu", target, "--nan-check", "--json", output, "--sarif", tmp_path / "sarif"
    result = rocm_root.pumice("check", *options, "--", *program, code, environment=TIERS[tier])
    assert result.returncode == 1, result.stderr
    findings = json.loads(output.read_text())["findings"]
    found = {(each["kernel"], each["kind"], each["line"]) for each in findings}
    assert found == planted(target, *conditions), result.stderr
    (run,) = Sarif.model_validate_json((tmp_path / "sarif").read_text()).runs
    assert [each.rule_id for each in run.results] == [each["kind"] for each in findings]
    return {each["kernel"].removeprefix("bad_"): each for each in findings}


@pytest.mark.parametrize(("target", "tier"), [("gfx942", "compiled"), ("gfx1201", "threaded")])
def test_each_bug_is_found_and_nothing_else(target, tier, tmp_path):
    with pumice.Device(target) as gpu:
        module = gpu.compile(SOURCE.read_text(), options=["-O2", "-g", "-w"])
        (tmp_path / "code").write_bytes(module.code_object)
    findings = findings_in(tmp_path / "code", target, tier, tmp_path)
    messages = {name: each["message"] for name, each in findings.items()}
    assert "just past the end of the variable first of 512 bytes" in messages["past_a_shared_array"]
    assert "4 bytes before the variable second" in messages["before_a_shared_array"]
    assert messages["masked_row"].startswith("v_sub_f32 makes a NaN")
    assert findings["shuffle_in_a_branch"]["other"]["action"] == "store"
    assert findings["count_too_large"]["other"]["instruction"].startswith("global_load")


@pytest.mark.skipif(rocm_root.VERSION != "5.7", reason="its clang is the bundled one's version")
def test_the_same_with_an_older_clang(hipcc, tmp_path):
    code = hipcc("wave_bugs.hip", "-O2", "-g", "--genco", "-DOLD_CLANG", targets=[CDNA])
    assert findings_in(code, CDNA, "threaded", tmp_path, "old_clang")
