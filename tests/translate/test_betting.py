from pumice.translate.betting import Profile, revise
from pumice.translate.requests import Bets


def test_a_rare_partial_wave_does_not_spoil_the_bet_on_exec():
    bets = revise(Bets(), Profile(runs=[4000, 4000, 0], partial=[10, 3000, 0], bails=[0] * 9))
    assert (bets.seen, bets.divergent) == ({0, 1}, {1})


def test_a_bet_that_keeps_losing_goes_and_the_others_stay():
    old = Bets(seen=frozenset({0, 1}), lost=frozenset({0}))
    bets = revise(old, Profile(runs=[3, 4000], partial=[3, 0], bails=[0, 2, 4000]))
    assert (bets.divergent, bets.lost) == (set(), {0, 2})
