from pumice.translate.cpu.analysis.speculation import Profile, revise
from pumice.translate.requests import Assumptions


def test_a_rare_partial_wave_does_not_spoil_the_guard_on_exec():
    profile = Profile(
        runs=[4000, 4000, 0], partial=[10, 3000, 0], refused=[0] * 3, failures=[0] * 9
    )
    assumed = revise(Assumptions(), profile)
    assert (assumed.seen, assumed.divergent) == ({0, 1}, {1})


def test_a_guard_that_keeps_failing_goes_and_the_others_stay():
    old = Assumptions(seen=frozenset({0, 1}), failed=frozenset({0}))
    assumed = revise(
        old, Profile(runs=[3, 4000], partial=[3, 0], refused=[0, 0], failures=[0, 2, 4000])
    )
    assert (assumed.divergent, assumed.failed) == (set(), {0, 2})


def test_a_rare_failure_counts_if_its_wave_cannot_come_back():
    old = Assumptions(seen=frozenset({0, 1, 2}))
    nested_loops = Profile(
        runs=[50, 4096, 4096], partial=[0, 0, 1], refused=[0] * 3, failures=[0] * 9
    )
    assert revise(old, nested_loops) == old
    assert revise(old, nested_loops._replace(refused=[50, 4096, 0])).divergent == {2}


def test_many_blocks_that_few_waves_reach_wait_for_a_second_version():
    def profile(rare):
        runs = [5, 4000, 500, *[5] * rare]
        return Profile(runs, partial=[0] * len(runs), refused=[0] * len(runs), failures=[], entry=1)

    first = revise(Assumptions(), profile(200))
    assert first.seen == {1, 2}
    assert len(revise(first, profile(200)).seen) == 203
    assert len(revise(Assumptions(), profile(20)).seen) == 23
