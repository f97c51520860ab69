"""Finding the messages of messages.toml in a log, in one pass."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path

from pumice.doctor.text import Block, squeeze

_CHOICE = re.compile(r"\{([^{}]*)\}")
_HOLE = re.compile(r"(<[a-z0-9-]+>|\.\.\.)")
_GAP = ".{0,100}?"
_GRAM = 4  # bytes in an `unsigned int`


def _grams(text: bytes) -> memoryview:
    return memoryview(text)[: len(text) // _GRAM * _GRAM].cast("I")


class Wording:
    """One way to put a message, with no choices left in it."""

    def __init__(self, template: str, parts: Mapping[str, str]) -> None:
        pieces = _HOLE.split(template)
        self._literals = [squeeze(piece) for piece in pieces[::2]]
        self._holes = [_GAP if hole == "..." else parts[hole[1:-1]] for hole in pieces[1::2]]
        # Cut a text into grams, and wherever a literal lies in it, one of its cuts is among them.
        self.cuts = [
            [frozenset(_grams(literal[shift:])) for shift in range(_GRAM)]
            for literal in self._literals
            if len(literal) >= 2 * _GRAM - 1
        ]
        longest = max(self.cuts, key=lambda cuts: len(cuts[0]), default=None)
        self.keys: list[int | None] = [max(cut) for cut in longest] if longest else [None]

    def may_be_among(self, grams: set[int]) -> bool:
        """Hundreds of searches through 100 MB take too long, and this rules most of them out."""
        return all(any(cut <= grams for cut in cuts) for cuts in self.cuts)

    @cached_property
    def _pattern(self) -> re.Pattern[bytes]:
        holes = [f"({hole})".encode() for hole in self._holes]
        pairs = zip(map(re.escape, self._literals), [*holes, b""], strict=True)
        return re.compile(b"".join(literal + hole for literal, hole in pairs))

    def matches(self, text: bytes) -> Iterator[re.Match[bytes]]:
        if all(literal in text for literal in self._literals):
            yield from self._pattern.finditer(text)


def _expand(template: str) -> list[str]:
    if not (choice := _CHOICE.search(template)):
        return [template]
    before, rest = template[: choice.start()], _expand(template[choice.end() :])
    return [before + option + after for option in choice[1].split("|") for after in rest]


class Catalogue:
    def __init__(self) -> None:
        data = tomllib.loads(Path(__file__).with_name("messages.toml").read_text("utf-8"))
        self._differing = set(data["differing"])
        self.messages = list(data["messages"])
        self._wordings = [
            (name, Wording(text, data["parts"]))
            for name, templates in data["messages"].items()
            for template in templates
            for text in _expand(template)
        ]
        self._grams: set[int] = set()
        # A wording is looked at only if one of its keys occurs, or if it is too short to have any.
        self._by_key: defaultdict[int | None, list[int]] = defaultdict(list)
        for index, (_, wording) in enumerate(self._wordings):
            self._grams.update(*(cut for cuts in wording.cuts for cut in cuts))
            for key in wording.keys:
                self._by_key[key].append(index)

    def _candidates(self, block: Block) -> Iterator[tuple[str, Wording]]:
        grams = self._grams.intersection(_grams(block.squeezed))
        indices = {index for key in (*grams, None) for index in self._by_key.get(key, ())}
        wordings = (self._wordings[index] for index in sorted(indices))
        return (each for each in wordings if each[1].may_be_among(grams))

    def find(self, blocks: Iterable[Block]) -> dict[str, list[str]]:
        """The messages that a log has, each with lines that show it."""
        found: dict[str, list[str]] = {}
        values: dict[str, dict[bytes, list[str]]] = {name: {} for name in self._differing}
        for block in blocks:
            for name, wording in self._candidates(block):
                for match in () if name in found else wording.matches(block.squeezed):
                    if name not in values:
                        found[name] = block.quote(*match.span())
                        break
                    if (value := match.groups()[-1]) not in values[name]:
                        values[name][value] = block.quote(*match.span())
                    if len(values[name]) > 1:
                        found[name] = [line for lines in values[name].values() for line in lines]
                        break
        return found


catalogue = cache(Catalogue)
