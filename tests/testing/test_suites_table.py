from pumice.testing.results import Activity, Case, Report, Result, Status
from tests.long import suites


def verdict(**counts):
    report = Report(["gfx90a"])
    report.add(Activity("suite", "gfx90a", 1))
    for status, count in counts.items():
        for number in range(count):
            report.add(Result(Case("suite", f"{status}{number}"), "gfx90a", Status[status.upper()]))
    return suites.print_table({"made-up": report}, seed=1)


def test_one_case_in_twenty_may_time_out():
    assert verdict(passed=19, timed_out=1)
    assert not verdict(passed=18, timed_out=1)


def test_only_a_known_failure_is_forgiven_and_it_is_still_counted(tmp_path, monkeypatch, capsys):
    known = tmp_path / "known.toml"
    known.write_text('[[failure]]\nsuite = "made-up"\ncases = "failed*"\ncause = "theirs"')
    monkeypatch.setattr(suites, "KNOWN_FAILURES", known)
    assert verdict(passed=3, failed=2, skipped=1)
    assert "| made-up | gfx90a | 3 | 0 | 2 | 1 | 0 |" in capsys.readouterr().out
    assert not verdict(passed=3, crashed=1)
