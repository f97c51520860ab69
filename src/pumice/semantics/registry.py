"""The table from an instruction's name to its meaning, and the usual shapes of a meaning."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from pumice.isa.instruction import Slot
from pumice.semantics.operands import SOURCES, Operands, UnsupportedError
from pumice.semantics.values import I64, Format, Value

Meaning = Callable[[Operands], None]
MEANINGS: dict[str, Meaning] = {}
_FAMILIES: dict[str, Meaning] = {}


def define(names: str, meaning: Callable[..., None], /, **parameters: Any) -> None:
    """`names` are separated by spaces: generations spell some instructions differently."""
    for name in names.split():
        assert name not in MEANINGS, name
        MEANINGS[name] = partial(meaning, **parameters)


def define_family(pattern: str, meaning: Meaning) -> None:
    """For instructions that spell their many parameters in their names."""
    _FAMILIES[pattern] = meaning


def find_meaning(name: str) -> Meaning | None:
    families = (each for pattern, each in _FAMILIES.items() if re.fullmatch(pattern, name))
    return MEANINGS.get(name) or next(families, None)


def instruction(names: str) -> Callable[[Meaning], Meaning]:
    def register(meaning: Meaning) -> Meaning:
        define(names, meaning)
        return meaning

    return register


@dataclass(frozen=True)
class Lanewise:
    """A vector instruction that is a function of its sources alone.

    A function with a floating-point result takes that format's `Arithmetic` first.
    """

    result: Format
    sources: tuple[Format, ...]
    function: Callable[..., Value]
    slots: tuple[Slot, ...] = SOURCES
    saturates: bool = False  # an integer instruction that honours `clamp`
    clamped: Callable[..., Value] | None = None  # or one that has another function for it
    keeps_high_half: bool = False
    flushes: bool | None = None  # whatever MODE says; see `Arithmetic`

    @property
    def selects(self) -> bool:
        """Whether the result is one of the sources, as a minimum is."""
        return self.flushes is False

    def compute(self, wave: Operands, values: list[Value]) -> Value:
        if self.result.floating:
            fp = wave.arithmetic(self.result, self.flushes)
            return self.function(fp, *(map(fp.input, values) if self.flushes else values))
        if not wave.modifiers.clamp or any(source.floating for source in self.sources):
            return self.function(*values)
        if self.clamped:
            return self.clamped(*values)
        if not self.saturates:
            raise UnsupportedError
        exact = self.function(*(value.to(I64) for value in values))
        return exact.view(I64).saturate(self.result).to(self.result)

    def __call__(self, wave: Operands) -> None:
        sources = zip(self.slots, self.sources, strict=False)
        values = [wave.read(*each, signals=self.selects) for each in sources]
        wave.write(self.compute(wave, values), self.result, self.keeps_high_half, self.flushes)


ACCUMULATE = (Slot.SRC0, Slot.SRC1, Slot.DST)
LANEWISE: dict[str, Lanewise] = {}


def lanewise(
    names: str,
    result: Format,
    sources: tuple[Format, ...],
    function: Callable[..., Value],
    **options: Any,
) -> None:
    operation = Lanewise(result, sources, function, **options)
    LANEWISE.update(dict.fromkeys(names.split(), operation))
    define(names, operation)
