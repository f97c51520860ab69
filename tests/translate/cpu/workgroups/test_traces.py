import json
import sys

import pytest

from tests.rocm import TIERS, pumice
from tests.translate.cpu.workgroups import traces

TARGETS = "gfx942", "gfx1100"


@pytest.fixture
def run(tmp_path):
    """Gives how many workgroups a trace has taken, and what was printed."""

    def agreeing(target, case, environment=TIERS["traced"]):
        options = "--gpu", target, "--threads", 1, "--stats", tmp_path / "stats"
        command = sys.executable, traces.__file__, target, *case.split()
        result = pumice("run", *options, "--", *command, environment=environment)
        assert result.stdout == "agreed\n", result.stderr
        return json.loads((tmp_path / "stats").read_text())["traced_workgroups"], result.stderr

    return agreeing


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("case", "least"),
    [("row_sums", 95), ("overwritten", 19), ("late_branch", 17), ("wrapping", 45)],
)
def test_traced_workgroups_equal_numpy(run, target, case, least):
    assert run(target, case)[0] >= least


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", ["through_memory", "through_a_flag"])
def test_a_load_sees_the_store_that_comes_before_it(run, target, case):
    run(target, case)


@pytest.mark.parametrize(
    ("target", "cpu"), [("gfx942", ""), ("gfx1100", "x86-64-v3"), ("gfx942", "x86-64-v2")]
)
def test_a_result_that_no_cache_holds_is_the_same(run, target, cpu):
    assert run(target, "large", TIERS["traced"] | {"PUMICE_HOST_CPU": cpu})[0] > 2_000_000


@pytest.mark.parametrize(("target", "wave"), [("mi300x", 2), ("gfx1100", 4), ("gfx1201", 4)])
def test_each_workgroup_has_its_own_ids_and_a_fault_names_them(run, target, wave):
    traced, printed = run(target, "places")
    assert traced >= 30
    assert f"workgroup (2, 1, 0), wave {wave}, lane 0" in printed


@pytest.mark.parametrize("kernel", ["copy", "copy_first"])
def test_a_fault_has_the_same_place_in_every_tier(run, kernel):
    tiers = "traced", "compiled", "threaded"
    results = [run("gfx942", f"protected {kernel}", TIERS[tier]) for tier in tiers]
    (place,) = {printed.splitlines()[1].partition(", lane")[0] for _, printed in results}
    assert [traced for traced, _ in results] == [4, 0, 0]
    assert place.endswith("workgroup (5, 0, 0), wave 2")


def test_a_hot_kernel_gets_a_trace_and_a_later_run_starts_with_it(run, tmp_path):
    environment = {"PUMICE_CACHE_DIR": str(tmp_path / "cache")}
    assert any(run("gfx942", "hot_rows", environment)[0] for _ in range(20))
    assert run("gfx942", "few_rows", environment)[0] == 3
