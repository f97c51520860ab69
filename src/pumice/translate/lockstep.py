"""Where a wave that runs on alone could overwrite LDS that another has yet to load.

On a card a workgroup's waves advance together, so a store that follows a load rarely overtakes
another wave's load even with no barrier between, and shipped libraries rely on that. A wave
therefore lets the others catch up before the first such store after a barrier. Pausing at every
one would cost a tiled matrix product, which interleaves dozens, much of its speed.
"""

from collections.abc import Sequence
from operator import or_
from typing import NamedTuple

from pumice.translate.dataflow import solve


class Summary(NamedTuple):
    """What a block does with LDS. A store is its last instruction."""

    successors: list[int]
    loads: bool
    stores: bool
    ends_at_barrier: bool


def overtaking_stores(blocks: Sequence[Summary], entry: int) -> set[int]:
    """The blocks that end with one."""

    def has_loaded(index: int, before: bool) -> dict[int, bool]:
        block = blocks[index]
        after = (before or block.loads) and not block.ends_at_barrier
        return dict.fromkeys(block.successors, after)

    def is_unpaused(index: int, before: bool) -> dict[int, bool]:
        block = blocks[index]
        after = (before and index not in stores) or block.ends_at_barrier
        return dict.fromkeys(block.successors, after)

    loaded = solve({entry: False}, has_loaded, or_).items()
    stores = {n for n, before in loaded if blocks[n].stores and (before or blocks[n].loads)}
    unpaused = solve({entry: True}, is_unpaused, or_)
    return {index for index in stores if unpaused[index]}
