from pumice.translate.cpu.analysis.speculation import Profile, revise
from pumice.translate.requests import Bets


def test_a_rare_partial_wave_does_not_spoil_the_bet_on_exec():
    profile = Profile(runs=[4000, 4000, 0], partial=[10, 3000, 0], refused=[0] * 3, bails=[0] * 9)
    bets = revise(Bets(), profile)
    assert (bets.seen, bets.divergent) == ({0, 1}, {1})


def test_a_bet_that_keeps_losing_goes_and_the_others_stay():
    old = Bets(seen=frozenset({0, 1}), lost=frozenset({0}))
    bets = revise(old, Profile(runs=[3, 4000], partial=[3, 0], refused=[0, 0], bails=[0, 2, 4000]))
    assert (bets.divergent, bets.lost) == (set(), {0, 2})


def test_a_rare_loss_counts_if_its_wave_cannot_come_back():
    old = Bets(seen=frozenset({0, 1, 2}))
    nested_loops = Profile(runs=[50, 4096, 4096], partial=[0, 0, 1], refused=[0] * 3, bails=[0] * 9)
    assert revise(old, nested_loops) == old
    assert revise(old, nested_loops._replace(refused=[50, 4096, 0])).divergent == {2}
