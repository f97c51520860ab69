"""Between lanes of several parts, as memory has them, and a vector for each part, with AVX2.

Only its shuffles within each half of a vector are cheap. So the halves are loaded apart, and put in
their places last. LLVM, left to itself, would take thrice as many shuffles, most of them across.
"""

from collections.abc import Sequence
from itertools import chain

from pumice.translate.llvm import Function, Typed

HALF = 16  # bytes


def take_part(ir: Function, halves: Sequence[Typed], parts: int, which: int) -> Typed:
    """The `halves` hold the lanes in order, and each lane has two or four parts."""

    def take(rows: list[Typed], which: int) -> Typed:
        if len(rows) == 1:
            return rows[0]
        size = rows[0].lanes // 2
        own = range(which % 2, size, 2)
        order = [row + half + n for half in (0, size) for row in (0, 2 * size) for n in own]
        pairs = zip(rows[::2], rows[1::2], strict=True)
        return take([ir.shuffle(a, b, order) for a, b in pairs], which // 2)

    def rows(first: int) -> list[Typed]:
        return [ir.concatenate([halves[n], halves[n + parts]]) for n in range(first, first + parts)]

    return ir.concatenate([take(rows(n), which) for n in range(0, len(halves), 2 * parts)])


def join_parts(ir: Function, parts: Sequence[Typed]) -> Typed:
    """Two or four of them, lane after lane."""
    size = 2 if parts[0].element == "i64" else 4

    def join(rows: list[Typed]) -> list[Typed]:
        if len(rows) == 1:
            return rows
        pairs = zip(join(rows[::2]), join(rows[1::2]), strict=True)
        return [ir.shuffle(a, b, order(first)) for a, b in pairs for first in (0, size // 2)]

    def order(first: int) -> list[int]:
        own = range(first, first + size // 2)
        return [half + n + row for half in (0, size) for n in own for row in (0, 2 * size)]

    def halves(start: int) -> list[Typed]:
        rows = join([ir.shuffle(each, None, range(start, start + 2 * size)) for each in parts])
        return [ir.shuffle(row, None, range(n, n + size)) for n in (0, size) for row in rows]

    return ir.concatenate([*chain(*map(halves, range(0, parts[0].lanes, 2 * size)))])
