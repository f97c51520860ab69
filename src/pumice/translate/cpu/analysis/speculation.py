"""Choosing what compiled code assumes, from what the first tier has seen."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from pumice.translate.requests import Bets

_RARELY = 16  # a block may meet a partial EXEC once in this many runs and still bet against it
_NOISE = 64  # this much rarer than the worst failure, a failure is not worth a change


class Profile(NamedTuple):
    """Counts since the last version was installed."""

    runs: Sequence[int]  # by block
    partial: Sequence[int]
    refused: Sequence[int]  # runs that compiled code did not take back, since its facts were false
    bails: Sequence[int]  # by instruction


def revise(old: Bets, profile: Profile) -> Bets:
    """Bets only ever weaken, so recompiling comes to an end."""
    floor = max(*profile.partial, *profile.bails, 1) / _NOISE
    seen = {block for block, runs in enumerate(profile.runs) if runs}
    divergent = {
        block
        for block, (runs, partial) in enumerate(zip(profile.runs, profile.partial, strict=True))
        # Once a block is compiled, the first tier sees only the waves that lost some bet.
        if partial * _RARELY > runs and (block not in old.seen or partial >= floor)
    }
    lost = {number for number, bails in enumerate(profile.bails) if bails and bails >= floor}
    bets = Bets(old.seen | seen, old.divergent | divergent, old.lost | lost)
    if bets == old and sum(profile.refused) * _RARELY > sum(profile.runs):
        # A rare loss strands its wave. The bet that an inner loop never ends, for one, makes the
        # outer loop's counter a constant.
        ever_partial = {block for block, partial in enumerate(profile.partial) if partial}
        return bets._replace(divergent=bets.divergent | ever_partial)
    return bets


def blind(profile: Profile, entry: int, seed: int) -> Bets:
    """For code that has not run yet. With a seed, the bets are random and also fail at random."""
    blocks = frozenset(range(len(profile.runs)))
    if not seed:
        return Bets(blocks, blocks - {entry})
    dice = random.Random(f"{seed} {len(profile.bails)}")
    return Bets(
        frozenset(block for block in sorted(blocks) if dice.random() < 0.97 or block == entry),
        frozenset(block for block in sorted(blocks) if dice.random() < 0.6),
        frozenset(number for number in range(len(profile.bails)) if dice.random() < 0.03),
        stress=True,
    )
