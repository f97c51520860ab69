"""The source lines of a code object that was built with -g or -gline-tables-only."""

import io
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from operator import itemgetter
from pathlib import PurePosixPath
from typing import Any, NamedTuple


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


class LineTable:
    """Empty if the ELF file has no DWARF, or none that can be read."""

    def __init__(self, elf: bytes) -> None:
        self._spans: list[tuple[int, int, Line]] = []
        if b".debug_line" in elf:
            with suppress(Exception):  # pyelftools fails in many ways on a damaged file
                self._spans = sorted(_spans(elf))

    def line_at(self, address: int) -> Line | None:
        index = bisect_right(self._spans, address, key=itemgetter(0))
        return self._spans[index - 1][2] if index and address < self._spans[index - 1][1] else None


def _spans(elf: bytes) -> Iterator[tuple[int, int, Line]]:
    from elftools.elf.elffile import ELFFile

    dwarf: Any = ELFFile(io.BytesIO(elf)).get_dwarf_info(relocate_dwarf_sections=False)
    for unit in dwarf.iter_CUs():
        if not (program := dwarf.line_program_for_CU(unit)):
            continue
        rows = [entry.state for entry in program.get_entries() if entry.state]
        files, line = _files(program), None
        for row, following in pairwise(rows):
            if row.end_sequence:
                line = None
            elif row.line:  # else the compiler could not say, and the last is the best guess
                line = Line(files[row.file], row.line)
            if line and row.address < following.address:
                yield row.address, following.address, line


def _files(program: Any) -> list[str]:
    """By their numbers, which start at one before DWARF 5."""
    padding = [b""] * (program["version"] < 5)
    directories = [*padding, *program["include_directory"]]
    paths = ((directories[each.dir_index], each.name) for each in program["file_entry"])
    named = (PurePosixPath(*(part.decode(errors="replace") for part in path)) for path in paths)
    return [""] * len(padding) + list(map(str, named))
