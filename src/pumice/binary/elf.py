"""64-bit ELF files, read in place, with every offset and size checked.

A ROCm library holds thousands of them, and they may come from anywhere. pyelftools is too slow
for the first, and trusts its input too much for the second.
"""

import struct
from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

from pumice.errors import Error

ELF_MAGIC = b"\x7fELF"
EM_X86_64, EM_AMDGPU = 62, 224
ET_DYN = 3
PT_LOAD, PT_DYNAMIC = 1, 2
SHF_ALLOC = 2
STT_OBJECT, STT_FUNC = 1, 2
_IDENTITY = ELF_MAGIC + b"\2\1"  # 64 bits, little-endian
_HEADER = struct.Struct("<8xB7xHH12xQQI4xH2xHH")
_SECTION, _SEGMENT = struct.Struct("<IIQQQQIIQ8x"), struct.Struct("<I4xQQ8xQQ8x")
SYMBOL, _NOTE = struct.Struct("<IBxHQQ"), struct.Struct("<III")
RELOCATION = struct.Struct("<QIIq")  # the place, the type, the symbol's index, and the addend
_INDEX_IS_ELSEWHERE = 0xFFFF
_MOST_SECTIONS, _MOST_SYMBOLS, _MOST_NOTES = 1 << 18, 1 << 23, 1 << 16
_LONGEST_NAME = 1 << 16


class DamagedError(Error):
    """A file breaks its format, or a limit that no real file comes near."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"the file is damaged: {reason}")


def cut(data: memoryview, offset: int, size: int, what: str) -> memoryview:
    if offset < 0 or size < 0 or offset + size > len(data):
        raise DamagedError(f"{what} is cut short")
    return data[offset : offset + size]


def unpack(layout: struct.Struct, data: memoryview, offset: int, what: str) -> tuple[Any, ...]:
    return layout.unpack(cut(data, offset, layout.size, what))


def table(layout: struct.Struct, data: memoryview, what: str) -> Iterator[tuple[Any, ...]]:
    if len(data) % layout.size:
        raise DamagedError(f"{what} is cut short")
    return layout.iter_unpack(data)


class SectionType(IntEnum):
    SYMBOLS = 2
    RELOCATIONS = 4
    DYNAMIC = 6
    NOTES = 7
    NO_BITS = 8
    DYNAMIC_SYMBOLS = 11
    VERSIONS_DEFINED = 0x6FFFFFFD
    VERSIONS_NEEDED = 0x6FFFFFFE


class Section(NamedTuple):
    name: str
    type: int
    flags: int
    address: int
    offset: int  # in the file
    link: int
    info: int
    alignment: int
    data: memoryview


class Segment(NamedTuple):
    address: int
    size: int  # in memory, where zeros follow the data
    data: memoryview


class Symbol(NamedTuple):
    name: str
    type: int
    section: int  # 0 if it is not defined here
    address: int
    size: int


class Strings:
    """A string table. Names may overlap, but not so much that reading them takes for ever."""

    def __init__(self, data: memoryview) -> None:
        self._data = bytes(data)
        self._allowance = 8 * len(data)

    def __getitem__(self, offset: int) -> str:
        end = self._data.find(0, offset, offset + _LONGEST_NAME) if offset < len(self._data) else -1
        self._allowance += 64 - (end - offset)
        if end < 0 or self._allowance < 0:
            raise DamagedError("a name lies outside its string table, or is too long")
        return self._data[offset:end].decode(errors="replace")


def is_elf(data: memoryview) -> bool:
    return data[: len(_IDENTITY)] == _IDENTITY


class Elf:
    def __init__(self, data: memoryview) -> None:
        self.data = data
        header = unpack(_HEADER, data, 0, "the ELF header")
        if not is_elf(data):
            raise Error("this is not a 64-bit little-endian ELF file")
        self.abi_version: int = header[0]
        self.type: int = header[1]
        self.machine: int = header[2]
        self.flags: int = header[5]
        self._segment_table, self._section_table = header[3:5]
        self._segment_count, self._section_count, self._names_section = header[6:]

    @cached_property
    def _headers(self) -> list[tuple[Any, ...]]:
        if not self._section_table:
            raise Error("the ELF file has no section headers")
        what = "the table of sections"
        count = self._section_count or unpack(_SECTION, self.data, self._section_table, what)[5]
        if not 0 < count <= _MOST_SECTIONS:
            raise DamagedError(f"it claims {count} sections, and the limit is {_MOST_SECTIONS}")
        headers = cut(self.data, self._section_table, count * _SECTION.size, what)
        return list(_SECTION.iter_unpack(headers))

    @property
    def size(self) -> int:
        """Where the file ends, if other data follow it."""
        ends = (each[4] + each[5] for each in self._headers[1:] if each[1] != SectionType.NO_BITS)
        return int(max([self._section_table + len(self._headers) * _SECTION.size, *ends]))

    @cached_property
    def sections(self) -> list[Section]:
        contents = [
            cut(self.data, offset, size, "a section")
            if kind not in (0, SectionType.NO_BITS)
            else self.data[:0]
            for _, kind, _, _, offset, size, *_ in self._headers
        ]
        if sum(map(len, contents)) > len(self.data):
            raise DamagedError("its sections overlap")
        index = self._names_section
        if index == _INDEX_IS_ELSEWHERE:
            index = self._headers[0][6]
        if index >= len(contents):
            raise DamagedError("its sections have no names")
        names = Strings(contents[index])
        return [
            Section._make((names[header[0]], *header[1:5], *header[6:], data))  # data has the size
            for header, data in zip(self._headers, contents, strict=True)
        ]

    def section(self, index: int) -> Section:
        if index >= len(self.sections):
            raise DamagedError(f"it has no section {index}")
        return self.sections[index]

    def header_offset(self, index: int) -> int:
        """Where a section's header lies in the file."""
        return int(self._section_table + index * _SECTION.size)

    def named(self, name: str) -> list[Section]:
        return [each for each in self.sections if each.name == name]

    def first(self, *types: SectionType) -> Section | None:
        """A section of the first type that the file has."""
        return next((each for kind in types for each in self.sections if each.type == kind), None)

    def strings(self, section: Section) -> Strings:
        return Strings(self.section(section.link).data)

    def symbols(self, section: Section | None, labels: bool = True) -> list[Symbol]:
        """Hand-written code can have millions of labels: local symbols with no type."""
        if not section:
            return []
        if len(section.data) > _MOST_SYMBOLS * SYMBOL.size:
            raise DamagedError(f"it has more than {_MOST_SYMBOLS} symbols, which is the limit")
        names = self.strings(section)
        return [
            Symbol(names[name], info & 15, index, address, size)
            for name, info, index, address, size in table(SYMBOL, section.data, "a symbol")
            if info or labels
        ]

    def segments(self, kind: int) -> list[Segment]:
        size = self._segment_count * _SEGMENT.size
        headers = cut(self.data, self._segment_table, size, "the table of segments")
        segments = [
            Segment(address, in_memory, cut(self.data, offset, in_file, "a segment"))
            for each, offset, address, in_file, in_memory in _SEGMENT.iter_unpack(headers)
            if each == kind
        ]
        if any(len(each.data) > each.size for each in segments):
            raise DamagedError("a segment is smaller than its data")
        if sum(len(each.data) for each in segments) > 2 * len(self.data):
            raise DamagedError("its segments overlap")
        return segments

    def notes(self, owner: bytes, kind: int) -> Iterator[memoryview]:
        count = 0
        for data in (each.data for each in self.sections if each.type == SectionType.NOTES):
            position = 0
            while position < len(data):
                name_size, size, its_kind = unpack(_NOTE, data, position, "a note")
                start = position + _NOTE.size + (name_size + 3 & ~3)
                name = cut(data, position + _NOTE.size, name_size, "a note")
                contents = cut(data, start, size, "a note")
                if its_kind == kind and name == owner + b"\0":
                    yield contents
                position = start + (size + 3 & ~3)
                if (count := count + 1) > _MOST_NOTES:
                    raise DamagedError(f"it has more than {_MOST_NOTES} notes, which is the limit")
