"""The order of a loop's lanewise nodes, where they are those of several waves."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest

from pumice.semantics.ssa import Node
from pumice.translate.cpu.frame import REGISTERS
from pumice.translate.cpu.schedule import Phase, most_live, slices_at_once

_ENOUGH = 5  # waves side by side, to keep a core busy
_SHORT = 64  # nodes, whose slices may all stay in registers


def side_by_side(
    phase: Phase, wave_of: Callable[[Node], int], vector_bits: int
) -> tuple[list[Node], int]:
    """A few waves take each step in turn, as slices otherwise do. Also gives the slices at once."""
    waves: dict[int, list[Node]] = defaultdict(list)
    for node in phase.lanewise:
        waves[wave_of(node)].append(node)
    if len(waves) < 2:
        return phase.lanewise, slices_at_once(phase, vector_bits)
    lists = [*waves.values()]
    registers, live = REGISTERS[vector_bits], max(map(most_live, lists))
    fit = max(registers // live, 1 + (live <= registers))
    groups = -(-len(lists) // min(fit, _ENOUGH))
    size = -(-len(lists) // groups)
    merged = (x for n in range(0, len(lists), size) for x in _in_turns(lists[n : n + size]))
    slices = 8 if len(phase.lanewise) <= _SHORT else 2 if min(fit, _ENOUGH) >= 2 * size else 1
    return _after_arguments([*merged]), slices


def _in_turns(lists: Sequence[list[Node]]) -> Iterator[Node]:
    """They end together, since the first also has what all share."""
    rows = [*zip_longest(*map(reversed, lists))]
    return (node for row in reversed(rows) for node in row if node)


def _after_arguments(nodes: list[Node]) -> list[Node]:
    waiting, ordered, pending = set(nodes), [], nodes[::-1]
    while pending:
        if arguments := [arg for arg in pending[-1].args if arg in waiting]:
            pending += arguments
        elif (node := pending.pop()) in waiting:
            waiting.remove(node)
            ordered.append(node)
    return ordered
