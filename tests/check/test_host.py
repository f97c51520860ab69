"""The memory model, the host's own accesses and HIP's errors."""

import re

import pytest
from sarif_pydantic import Sarif

from tests.check.test_findings import check
from tests.conftest import PROGRAMS
from tests.rocm import CDNA, CHECKOUT, VERSION

SOURCE = PROGRAMS / "host_bugs.hip"
MARK = re.compile(r"; // ([a-z-]+)(?: on (.*))?$")


@pytest.fixture
def program(rocm, once):
    targets = (f"--offload-arch={each}" for each in rocm.TARGETS)
    flags = ["-std=c++17", "-w", "-O2", "-g", f"-I{CHECKOUT}/src/pumice/include", *targets]
    return once("host_bugs", lambda path: rocm.tool("hipcc", SOURCE, *flags, "-o", path))


def places(finding):
    """A race may be found from either side."""
    events = [finding, *[finding["other"]] * (finding["kind"] == "race")]
    return {(finding["kind"], each["line"]) for each in events if each["file"] == str(SOURCE)}


def test_bugs_are_found_and_their_twins_are_clean(rocm, program, target, tmp_path):
    lines = enumerate(SOURCE.read_text().splitlines(), 1)
    marks = ((number, mark) for number, line in lines if (mark := MARK.search(line)))
    planted = {(mark[1], number) for number, mark in marks if target in (mark[2] or target)}
    result, findings = check(rocm, tmp_path, target, program, "bad")
    missed = planted.difference(*map(places, findings))
    unwanted = [(e["line"], e["message"]) for e in findings if not places(e) & planted]
    assert not missed and not unwanted, (missed, unwanted, result.stderr[-300:])
    result, findings = check(rocm, tmp_path, target, program, "good")
    assert (result.returncode, findings) == (0, []), result.stderr


def test_the_host_is_watched_with_no_protection_keys(rocm, program, tmp_path):
    options = {"environment": {"NO_KEYS": "1"}}
    _, (finding,) = check(rocm, tmp_path, CDNA, program, "bad", "early_result", **options)
    assert (finding["kind"], finding["action"]) == ("host-race", "load")
    assert finding["other"]["host_stack"][0]["function"] == "hipMemcpyAsync"
    for name, kind in (("while_it_runs", "host-race"), ("flag_that_is_set_late", "race")):
        _, findings = check(rocm, tmp_path, CDNA, program, "bad", name, **options)
        assert [each["kind"] for each in findings] == [kind]
    result, findings = check(rocm, tmp_path, CDNA, program, "good", **options)
    assert (result.returncode, findings) == (0, []), result.stderr


def test_sarif_and_suppressions_know_the_host_s_kinds(rocm, program, tmp_path):
    (tmp_path / "rules").write_text("api:run_ignored_*\nhost-race:run_early_result\nrace:*\n")
    flags = ["--sarif", tmp_path / "sarif", "--suppressions", tmp_path / "rules"]
    result, findings = check(rocm, tmp_path, CDNA, program, "bad", flags=flags)
    (run,) = Sarif.model_validate_json((tmp_path / "sarif").read_text()).runs
    places = (each.locations[0].physical_location for each in run.results)
    assert [each.region.start_line for each in places] == [each["line"] for each in findings]
    rules = [run.tool.driver.rules[each.rule_index].id for each in run.results]
    assert rules == [each["kind"] for each in findings]
    assert {"api", "host-race"} <= set(rules) - {"race"} == set(rules)
    assert not re.search("run_ignored_|run_early_result", result.stderr)


def test_a_wave_that_polls_outside_all_memory_is_stopped(rocm, program, tmp_path):
    _, findings = check(rocm, tmp_path, CDNA, program, "stray", timeout=120)
    assert [each["kind"] for each in findings] == ["out-of-bounds", "unchecked"]


@pytest.mark.skipif(VERSION != "7.2", reason="the buffer's place is that of code object version 5")
def test_the_memory_of_hostcalls_has_no_races(rocm, hipcc, tmp_path):
    program = hipcc("hostcall_memory.hip", "-O2", targets=[CDNA])
    result, findings = check(rocm, tmp_path, CDNA, program)
    assert (result.returncode, findings) == (0, []), result.stderr


def test_a_library_s_own_findings_are_only_counted(rocm, tmp_path):
    library, user = tmp_path / "librocsparse.so", tmp_path / "user"
    flags = ["-O2", "-w", "-shared", "-fPIC", f"--offload-arch={CDNA}"]
    rocm.tool("hipcc", PROGRAMS / "vendor.hip", *flags, "-o", library)
    rocm.tool("gcc", "-g", PROGRAMS / "vendor_user.c", library, "-lamdhip64", "-o", user)
    result, findings = check(rocm, tmp_path, CDNA, user)
    assert (result.returncode, findings) == (0, [])
    assert "1 more wholly inside rocsparse, which --check-libraries shows" in result.stderr
    result, findings = check(rocm, tmp_path, CDNA, user, "bad", flags=["--check-libraries"])
    assert ("race", "rocsparse") in [(each["kind"], each["library"]) for each in findings]
    lines = (PROGRAMS / "vendor_user.c").read_text().splitlines()
    own = [(each["kind"], lines[each["line"] - 1]) for each in findings if not each["library"]]
    assert [(kind, line.rpartition("// ")[2]) for kind, line in own] == [
        (kind, kind) for kind in ("out-of-bounds", "uninitialized")
    ]
