"""Where the LDS's bytes lie in shared memory.

A kernel lays its matrices out for AMD's loads. Fragments are read in another order, which can meet
the same banks again and again. A swizzle moves each chunk of 16 bytes within its line of 128.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

CHUNK, LINE, _BANK = 16, 128, 4
WIDEST_SWIZZLE = 8 * LINE  # of those that `wgmma` knows, which count from such a boundary
_LINE_BITS, _SEARCHED_TOGETHER = 5, 3


class Pattern(NamedTuple):
    """The addresses in one access of a warp's."""

    size: int
    addresses: tuple[int, ...]

    @classmethod
    def of(cls, size: int, addresses: tuple[int, ...]) -> "Pattern":
        """An xor of all with a constant changes no conflict."""
        return cls(max(size, _BANK), tuple(each ^ addresses[0] for each in addresses))


class Swizzle(NamedTuple):
    flips: tuple[int, ...] = (0,) * _LINE_BITS  # of the chunk's number, for each bit of the line's

    def move(self, address: int) -> int:
        return address ^ _flips_by_line(self)[address // LINE % (1 << _LINE_BITS)]


def passes(size: int, addresses: Sequence[int | None]) -> int:
    """Shared memory takes a line's worth of threads at a time, and a word from each bank. A thread
    with no address does not count."""
    count = LINE // max(size, _BANK)
    groups = (addresses[first : first + count] for first in range(0, len(addresses), count))
    words = ({each // _BANK for each in group if each is not None} for group in groups)
    banks = ([word % (LINE // _BANK) for word in group] for group in words)
    return sum(max(map(each.count, each), default=0) for each in banks)


@cache
def _flips_by_line(swizzle: Swizzle) -> list[int]:
    flips = [0]
    for flip in swizzle.flips:
        flips += [each ^ CHUNK * flip for each in flips]
    return flips


def best_swizzle(patterns: Mapping[Pattern, int]) -> Swizzle:
    """The patterns come with how often each occurs."""
    commonest = Counter(patterns).most_common(6)

    def cost(swizzle: Swizzle) -> int:
        return sum(
            count * passes(size, [*map(swizzle.move, addresses)])
            for (size, addresses), count in commonest
        )

    best = Swizzle()
    for first in range(_LINE_BITS - _SEARCHED_TOGETHER + 1):
        before, after = best.flips[:first], best.flips[first + _SEARCHED_TOGETHER :]
        choices = product(range(LINE // CHUNK), repeat=_SEARCHED_TOGETHER)
        best = min(best, *(Swizzle((*before, *each, *after)) for each in choices), key=cost)
    return best
