"""Where a product's matrices lie among its arguments."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from pumice.semantics.ssa import PLACES, Product
from pumice.translate.llvm import Typed

A, B = 0, 1


class Factors(NamedTuple):
    """A or B."""

    arguments: tuple[int, ...]  # their numbers
    steps: tuple[tuple[int, int], ...]  # along K: which of those it is in, and from which lane on
    starts: tuple[int, ...]  # what each row of the result adds to the lane


class Operand(NamedTuple):
    which: int  # A or B
    arrays: tuple[Typed, ...]  # the lanes of its arguments


class Chain(NamedTuple):
    """Products that are added to one accumulator in turn."""

    result: Typed
    c: tuple[Typed, ...]  # the lanes of its arguments, or none if the result holds it
    products: list[tuple[Operand, Operand]]


def operands(chains: Sequence[Chain]) -> list[Operand]:
    """Each only once."""
    return [*dict.fromkeys(x for chain in chains for pair in chain.products for x in pair)]


def words_of(product: Product) -> int:
    """Its places count whole numbers, while its arguments here are dwords."""
    return 2 if product.formats[A] == "f64" else 1


@cache
def factors_of(product: Product, which: int) -> Factors:
    first, words = product.rows[0][1 + which], words_of(product)
    places = [divmod(first + step[which], PLACES) for step in product.steps]
    arguments = sorted({words * number + n for number, _ in places for n in range(words)})
    return Factors(
        tuple(arguments),
        tuple((arguments.index(words * number), lane) for number, lane in places),
        tuple(row[1 + which] - first for row in product.rows),
    )


def result_count(product: Product) -> int:
    return words_of(product) * (max(c for c, _, _ in product.rows) // PLACES + 1)


def in_result(place: int, wave_size: int) -> int:
    """The index of an element of C in the result, whose arguments lie as registers do."""
    return place // PLACES * wave_size + place % PLACES
