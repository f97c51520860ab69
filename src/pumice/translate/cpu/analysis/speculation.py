"""Choosing what compiled code assumes, from what the first tier has seen."""

import random
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from pumice.translate.requests import Assumptions

_RARELY = 64  # a block may meet a partial EXEC once in this many runs and still assume a full one
_NOISE = 64  # this much rarer than the worst failure, a failure is not worth a change
_SELDOM = 16  # a block that fewer than one wave in this many reaches can wait for a second version
_MANY_BLOCKS = 100  # fewer of those are compiled too quickly to risk that


class Profile(NamedTuple):
    """Counts since the last version was installed."""

    runs: Sequence[int]  # by block
    partial: Sequence[int]
    refused: Sequence[int]  # runs that compiled code did not take back, since its facts were false
    failures: Sequence[int]  # of guards, by site
    entry: int = 0  # the block at which waves start


def revise(old: Assumptions, profile: Profile) -> Assumptions:
    """Assumptions only ever weaken, so recompiling comes to an end."""
    floor = max(*profile.partial, *profile.failures, 1) / _NOISE
    seen = {block for block, runs in enumerate(profile.runs) if runs}
    if not old.seen:
        seen -= _seldom_run(profile)
    divergent = {
        block
        for block, (runs, partial) in enumerate(zip(profile.runs, profile.partial, strict=True))
        # Once a block is compiled, the first tier sees only the waves that failed a guard.
        if partial * _RARELY > runs and (block not in old.seen or partial >= floor)
    }
    failed = {
        number for number, failures in enumerate(profile.failures) if failures and failures >= floor
    }
    assumed = old._replace(divergent=old.divergent | divergent, failed=old.failed | failed)
    if new := seen - old.seen:
        runs = _with_counts_of(new, profile.runs, old.runs)
        partial = _with_counts_of(new, profile.partial, old.partial)
        return assumed._replace(seen=old.seen | new, runs=runs, partial=partial)
    if assumed == old and sum(profile.refused) * _RARELY > sum(profile.runs):
        # A rare failure strands its wave. Assuming that an inner loop never ends, for one, makes
        # the outer loop's counter a constant.
        ever_partial = {block for block, partial in enumerate(profile.partial) if partial}
        return assumed._replace(divergent=assumed.divergent | ever_partial)
    return assumed


def _with_counts_of(blocks: set[int], counts: Sequence[int], old: Sequence[int]) -> tuple[int, ...]:
    both = enumerate(zip_longest(counts, old, fillvalue=0))
    return tuple(count if block in blocks else earlier for block, (count, earlier) in both)


def _seldom_run(profile: Profile) -> set[int]:
    """Such as the code for an array's last tile. If there is much, a first version does without."""
    waves = profile.runs[profile.entry]
    blocks = {block for block, runs in enumerate(profile.runs) if 0 < runs * _SELDOM < waves}
    return blocks if len(blocks) >= _MANY_BLOCKS else set()


def unprofiled(profile: Profile, seed: int) -> Assumptions:
    """For code that has not run yet. With a seed, guards are placed and failed at random."""
    blocks, entry = frozenset(range(len(profile.runs))), profile.entry
    if not seed:
        return Assumptions(blocks, blocks - {entry})
    dice = random.Random(f"{seed} {len(profile.failures)}")
    return Assumptions(
        frozenset(block for block in sorted(blocks) if dice.random() < 0.97 or block == entry),
        frozenset(block for block in sorted(blocks) if dice.random() < 0.6),
        frozenset(number for number in range(len(profile.failures)) if dice.random() < 0.03),
        stress=True,
        runs=tuple(dice.randrange(100) for _ in blocks),
        partial=tuple(dice.randrange(30) for _ in blocks),
    )
