"""The order of a region's products: one batch's loads, the last one's `mma`s, and the sums of the
one before that.

Left to itself, ptxas puts off the additions to an accumulator until it has no registers left.
"""

from collections.abc import Iterator

from pumice.translate.cuda.thread import Thread

_TERMS_IN_BATCH = 4  # of four registers each
Stages = Iterator[None]  # writes a stage of one tile's code at each step


class Pipeline:
    """Unless it `is_strict`, ptxas may mix the batches with the code that uses their results."""

    def __init__(self, ir: Thread, is_strict: bool) -> None:
        self._ir = ir
        self._is_strict = is_strict
        self._earlier: list[Stages] = []
        self._batch: list[Stages] = []
        self._terms = 0

    def add(self, tile: Stages, terms: int) -> None:
        """Writes its first stage."""
        next(tile)
        self._batch.append(tile)
        self._terms += terms
        if self._terms >= _TERMS_IN_BATCH:
            self._advance()
            if self._is_strict:
                self._ir.divide_schedule()

    def drain(self) -> None:
        while self._earlier or self._batch:
            self._advance()

    def _advance(self) -> None:
        unfinished = [tile for tile in self._earlier if next(tile, True) is None]
        self._earlier, self._batch, self._terms = unfinished + self._batch, [], 0
