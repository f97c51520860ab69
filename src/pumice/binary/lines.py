"""Where an address is in the source of an ELF file that was built with -g."""

import re
from bisect import bisect_right
from contextlib import suppress
from enum import IntEnum, auto
from functools import cache, cached_property
from operator import attrgetter, itemgetter
from typing import NamedTuple

from pumice.binary.dwarf import FAILURES, At, Dwarf, Entry, File, Row, Tag, Unit
from pumice.binary.elf import Elf

_SCOPES = {Tag.SUBPROGRAM, Tag.INLINED_SUBROUTINE, Tag.LEXICAL_BLOCK}
_MOST_LINKS = 8  # from an inlined function to its declaration
_TOOLCHAIN = re.compile(
    r"/(include/(hip|c\+\+)|lib/clang/[^/]+/include|compiler/include|triton/language)/"
    r"|/(device-libs|rocm-device-libs[^/]*)/|/opencl-c(-base)?\.h$"
)
_INSTALLED = re.compile(r"^(/usr(/local)?/(include|lib)|/opt/rocm[^/]*)/|/(site|dist)-packages/")


class Origin(IntEnum):
    """Whose a source file is. Of inlined frames, `min` by this gives the one to name."""

    USER = 0
    LIBRARY = auto()  # installed headers, such as rocPRIM's
    TOOLCHAIN = auto()  # HIP's, Triton's, the compiler's and the C++ library's
    UNKNOWN = auto()


@cache
def origin_of(file: str | None) -> Origin:
    if not file:
        return Origin.UNKNOWN
    if _TOOLCHAIN.search(file):
        return Origin.TOOLCHAIN
    return Origin.LIBRARY if _INSTALLED.search(file) else Origin.USER


class Line(NamedTuple):
    file: str
    number: int


class Frame(NamedTuple):
    function: str  # its symbol, if the DWARF gives one
    line: Line


class Scope:
    """A function's code, or one inlined copy of it."""

    def __init__(self, entry: Entry, caller: "Scope | None") -> None:
        self._entry, self.caller = entry, caller

    @cached_property
    def _entries(self) -> list[Entry]:
        entries = [self._entry]
        while len(entries) < _MOST_LINKS and (source := entries[-1].source()):
            entries.append(source)
        return entries

    @cached_property
    def function(self) -> str:
        """Its symbol, if the DWARF gives one."""
        names = (each.text(name) for name in (At.LINKAGE_NAME, At.NAME) for each in self._entries)
        return next(filter(None, names), "")

    def _line(self, file: At, number: At) -> Line | None:
        named = next((each for each in self._entries if file in each.attributes), None)
        line = next(filter(None, (each.number(number) for each in self._entries)), 0)
        return Line(named.unit.lines.files[named.number(file)].path, line) if named else None

    @cached_property
    def start(self) -> Line | None:
        return self._line(At.DECL_FILE, At.DECL_LINE)

    @cached_property
    def call(self) -> Line | None:
        """Where it was inlined."""
        return self._line(At.CALL_FILE, At.CALL_LINE) if self.caller else None

    @cached_property
    def calls(self) -> tuple[Line, ...]:
        """That line, then where its caller was inlined, and so on."""
        return (self.call, *self.caller.calls) if self.caller and self.call else ()


class Place(NamedTuple):
    line: Line  # whose number is zero if the compiler could not say
    column: int
    scope: Scope | None

    @property
    def lines(self) -> list[Line]:
        """Its own line and those of the inlined calls that lead to it, the innermost first."""
        calls = self.scope.calls if self.scope else ()
        return [each for each in (self.line, *calls) if each.number]


class Sources:
    """Empty if the ELF file has no DWARF, or none that can be read."""

    def __init__(self, data: bytes | memoryview) -> None:
        self._units: list[tuple[range, _Unit]] = []
        with suppress(*FAILURES):
            for unit in map(_Unit, Dwarf(Elf(memoryview(data))).units):
                self._units += [(each, unit) for each in unit.top.ranges()]
        self._units.sort(key=lambda each: each[0].start)

    def _unit_at(self, address: int) -> "_Unit | None":
        index = bisect_right(self._units, address, key=lambda each: each[0].start)
        return self._units[index - 1][1] if index and address in self._units[index - 1][0] else None

    def files(self) -> list[File]:
        with suppress(*FAILURES):
            units = dict.fromkeys(unit for _, unit in self._units)
            return [file for unit in units for file in unit.files]
        return []

    def place_at(self, address: int, guesses: bool = False) -> Place | None:
        """If it `guesses`, code that has no line takes the one before."""
        try:
            unit = self._unit_at(address)
            return unit.place_at(address, guesses) if unit else None
        except FAILURES:
            self._units = []  # rather than read it again for each address
            return None

    def frames_at(self, address: int) -> list[Frame]:
        """The function that the address is in, then those into which that was inlined."""
        place = self.place_at(address, guesses=True)
        if not place or not place.line.number:
            return []
        frames, line, scope = [], place.line, place.scope
        with suppress(*FAILURES):
            while scope:
                frames.append(Frame(scope.function, line))
                line, scope = scope.call or line, scope.caller
        return frames or [Frame("", line)]


class _Unit:
    def __init__(self, unit: Unit) -> None:
        self._unit, self.top = unit, unit.top

    @property
    def files(self) -> list[File]:
        return self._unit.lines.files

    @cached_property
    def _rows(self) -> list[Row]:
        return sorted(self._unit.lines.rows())

    @cached_property
    def _scopes(self) -> list[tuple[int, Scope | None]]:
        """The innermost scope from each address on."""
        extents: list[tuple[int, int, int, Scope]] = []
        nest: list[tuple[int, Scope]] = []
        for depth, entry in self._unit.entries(_SCOPES):
            while nest and nest[-1][0] >= depth:
                nest.pop()
            if entry.tag == Tag.LEXICAL_BLOCK:
                continue
            is_inlined = nest and entry.tag == Tag.INLINED_SUBROUTINE
            nest.append((depth, scope := Scope(entry, nest[-1][1] if is_inlined else None)))
            extents += [(each.start, depth, each.stop, scope) for each in entry.ranges()]
        changes: list[tuple[int, Scope | None]] = [(0, None)]
        around: list[tuple[int, Scope | None]] = [(1 << 66, None)]
        for start, _, end, inner in [*sorted(extents, key=itemgetter(0, 1)), (1 << 65, 0, 0, None)]:
            while around[-1][0] <= start:
                changes.append((max(around.pop()[0], changes[-1][0]), around[-1][1]))
            around.append((end, inner))
            changes.append((start, inner))
        return changes

    def place_at(self, address: int, guesses: bool) -> Place | None:
        rows, index = self._rows, bisect_right(self._rows, address, key=attrgetter("start")) - 1
        if index < 0 or address >= rows[index].end:
            return None
        while guesses and not rows[index].line and rows[index - 1].end == rows[index].start:
            index -= 1
        _, scope = self._scopes[bisect_right(self._scopes, address, key=itemgetter(0)) - 1]
        row = rows[index]
        return Place(Line(self.files[row.file].path, row.line), row.column, scope)
