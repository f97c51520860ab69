"""Where an address is in the source of an ELF file that was built with -g."""

import re
from bisect import bisect_right
from contextlib import suppress
from enum import IntEnum, auto
from functools import cache, cached_property
from itertools import pairwise
from operator import itemgetter
from os.path import normpath
from pathlib import PurePosixPath
from typing import IO, Any, NamedTuple

_NAMING = "DW_AT_linkage_name", "DW_AT_abstract_origin", "DW_AT_specification", "DW_AT_name"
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


class Sources:
    """Empty if the ELF file has no DWARF, or none that can be read."""

    def __init__(self, file: IO[bytes]) -> None:
        from elftools.elf.elffile import ELFFile

        self._units: list[_Unit] = []
        with suppress(Exception):  # pyelftools fails in many ways on a damaged file
            elf = ELFFile(file)
            if elf.get_section_by_name(".debug_line"):
                dwarf = elf.get_dwarf_info(relocate_dwarf_sections=False)
                self._units = [_Unit(dwarf, unit) for unit in dwarf.iter_CUs()]

    def frames_at(self, address: int) -> list[Frame]:
        """The function that the address is in, then those into which that was inlined."""
        with suppress(Exception):
            for unit in self._units:
                if unit.covers(unit.top, address) and (line := unit.line_at(address)):
                    return unit.frames_at(address, line)
        return []


class _Unit:
    def __init__(self, dwarf: Any, unit: Any) -> None:
        self._dwarf, self._unit, self.top = dwarf, unit, unit.get_top_DIE()

    @cached_property
    def _program(self) -> Any:
        return self._dwarf.line_program_for_CU(self._unit)

    @cached_property
    def _files(self) -> list[str]:
        """By their numbers, which start at one before DWARF 5."""
        padding = [b""] * (self._program["version"] < 5)
        directories = [*padding, *self._program["include_directory"]]
        home = self.top.attributes.get("DW_AT_comp_dir")
        paths = (
            (home.value if home else b"", directories[each.dir_index], each.name)
            for each in self._program["file_entry"]
        )
        named = (PurePosixPath(*(part.decode(errors="replace") for part in path)) for path in paths)
        return [""] * len(padding) + [normpath(path) for path in named]

    @cached_property
    def _spans(self) -> list[tuple[int, int, Line]]:
        rows = [entry.state for entry in self._program.get_entries() if entry.state]
        spans, line = [], None
        for row, following in pairwise(rows):
            if row.end_sequence:
                line = None
            elif row.line:  # else the compiler could not say, and the last is the best guess
                line = Line(self._files[row.file], row.line)
            if line and row.address < following.address:
                spans.append((row.address, following.address, line))
        return sorted(spans)

    def line_at(self, address: int) -> Line | None:
        index = bisect_right(self._spans, address, key=itemgetter(0))
        return self._spans[index - 1][2] if index and address < self._spans[index - 1][1] else None

    def covers(self, entry: Any, address: int) -> bool:
        attributes = entry.attributes
        if "DW_AT_ranges" in attributes:
            start = self.top.attributes.get("DW_AT_low_pc")
            base = start.value if start else 0
            lists, offset = self._dwarf.range_lists(), attributes["DW_AT_ranges"].value
            for each in lists.get_range_list_at_offset(offset, self._unit):
                if hasattr(each, "base_address"):
                    base = each.base_address
                elif each.begin_offset <= address - base * (not each.is_absolute) < each.end_offset:
                    return True
        elif "DW_AT_high_pc" in attributes:
            low, high = attributes["DW_AT_low_pc"].value, attributes["DW_AT_high_pc"]
            return bool(low <= address < high.value + low * ("addr" not in high.form))
        return False

    def _scopes(self, parent: Any, address: int) -> list[Any]:
        """The functions around the address, the innermost first."""
        for entry in parent.iter_children():
            if entry.tag == "DW_TAG_namespace" or self.covers(entry, address):
                inner = self._scopes(entry, address)
                if entry.tag in ("DW_TAG_subprogram", "DW_TAG_inlined_subroutine"):
                    return [*inner, entry]
                if inner:
                    return inner
        return []

    def frames_at(self, address: int, line: Line) -> list[Frame]:
        frames = []
        for entry in self._scopes(self.top, address):
            frames.append(Frame(_name(entry), line))
            if "DW_AT_call_line" in entry.attributes:
                file = self._files[entry.attributes["DW_AT_call_file"].value]
                line = Line(file, entry.attributes["DW_AT_call_line"].value)
        return frames or [Frame("", line)]


def _name(entry: Any) -> str:
    for name in _NAMING:
        if attribute := entry.attributes.get(name):
            if isinstance(attribute.value, bytes):
                return attribute.value.decode(errors="replace")
            return _name(entry.get_DIE_from_attribute(name))
    return ""
