import tracemalloc
from collections import Counter
from dataclasses import dataclass

from pumice.testing import plan
from pumice.testing.results import Case, Output, Result, Status
from pumice.testing.resume import Journal


@dataclass(frozen=True)
class Numbers:
    name: str
    count: int
    fingerprint: str | None = None
    is_exclusive = False

    def cases(self, process):
        return (f"Suite.{'long_' * 30}{number}" for number in range(self.count))


def listings(*programs):
    return {each: plan.Listing.of(each, "gfx1030", None) for each in programs}


def drawn(among, size, seed):
    selections = plan.select(among, "gfx1030", size, str(seed))
    return {(each.program.name, name) for each in selections for name in each.names}


def test_a_sample_is_uniform_over_programs_of_different_sizes():
    among = listings(Numbers("small", 2), Numbers("large", 18))
    times = Counter(case for seed in range(1000) for case in drawn(among, 5, seed))
    assert len(times) == 20
    assert all(195 < count < 305 for count in times.values())  # 250, give or take 4 sigma


def test_a_larger_sample_holds_a_smaller_one():
    among = listings(Numbers("one", 100))
    assert drawn(among, 5, 1) < drawn(among, 50, 1) < drawn(among, 500, 1)
    assert drawn(among, 5, 1) != drawn(among, 5, 2)


def test_sampling_never_holds_the_whole_list():
    tracemalloc.start()
    assert len(drawn(listings(Numbers("huge", 40_000)), 10, 1)) == 10
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000  # the names are 6 MB


def test_batches_hold_each_case_once():
    among = listings(Numbers("one", 2500), Numbers("two", 1))
    batches = plan.cut(plan.select(among, "gfx1030"), jobs=4, timeout=1)
    assert [name for each in batches for name in each.names] == [
        name for listing in among.values() for name in listing
    ]
    assert len(batches) >= 4


def test_a_journal_survives_a_torn_line(tmp_path):
    results = [
        Result(Case("suite", name), "gfx90a", Status.FAILED, 1, "", "\udcff") for name in "ab"
    ]
    for seed, result in enumerate(results):
        journal = Journal(tmp_path / "journal", "subject", seed)
        journal.add(result)
        journal.close()
        with (tmp_path / "journal").open("a") as file:
            file.write('{"case": ["sui')
    journal = Journal(tmp_path / "journal", "subject", 5)
    journal.close()
    assert (journal.seed, journal.events) == (0, results)


def test_endless_output_keeps_its_start_and_end():
    output = Output()
    for text in ("first\n", "x" * 10**6, *["line\n"] * 10**4, "last\n"):
        output.add(text)
    assert str(output).startswith("first\nx")
    assert str(output).endswith("line\nlast\n")
    assert len(str(output)) < 65_000
