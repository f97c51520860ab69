"""DWARF 2 to 5: entries, their ranges, and line tables.

One test of rocPRIM has a million entries, over which pyelftools takes minutes.
"""

from bisect import bisect_right
from collections.abc import Container, Iterator
from enum import IntEnum
from functools import cached_property
from itertools import pairwise
from os.path import join, normpath
from typing import Any, NamedTuple

from pumice.binary.elf import DamagedError, Elf
from pumice.errors import Error

# What reading damaged DWARF raises.
FAILURES = Error, LookupError, TypeError, ValueError
SHF_COMPRESSED, _COMPRESSION_HEADER, _LARGEST_SECTION = 0x800, 24, 1 << 31


class Tag(IntEnum):
    LEXICAL_BLOCK, INLINED_SUBROUTINE, SUBPROGRAM = 0x0B, 0x1D, 0x2E
    ARRAY_TYPE, POINTER_TYPE, REFERENCE_TYPE, CONST_TYPE = 0x01, 0x0F, 0x10, 0x26
    FORMAL_PARAMETER, VARIABLE = 0x05, 0x34


class At(IntEnum):
    LOCATION, NAME, STMT_LIST, LOW_PC, HIGH_PC, COMP_DIR = 0x02, 0x03, 0x10, 0x11, 0x12, 0x1B
    ABSTRACT_ORIGIN, DECL_FILE, DECL_LINE, FRAME_BASE, SPECIFICATION = 0x31, 0x3A, 0x3B, 0x40, 0x47
    RANGES, CALL_FILE, CALL_LINE, LINKAGE_NAME = 0x55, 0x58, 0x59, 0x6E
    STR_OFFSETS_BASE, ADDR_BASE, RNGLISTS_BASE, LOCLISTS_BASE = 0x72, 0x73, 0x74, 0x8C
    BYTE_SIZE, LANGUAGE, CONST_VALUE, COUNT, DECLARATION = 0x0B, 0x13, 0x1C, 0x37, 0x3C
    TYPE, ALIGNMENT = 0x49, 0x88


class Form(IntEnum):
    ADDR, STRING, SDATA, STRP, REF_ADDR, REF4, INDIRECT = 0x01, 0x08, 0x0D, 0x0E, 0x10, 0x13, 0x16
    SEC_OFFSET, EXPRLOC, LINE_STRP, IMPLICIT_CONST = 0x17, 0x18, 0x1F, 0x21
    LOCLISTX, RNGLISTX = 0x22, 0x23


# The other forms, by their layout and by their meaning.
_SIZES = {
    form: size
    for size, forms in {
        0: (0x19, 0x21),
        1: (0x0B, 0x0C, 0x11, 0x25, 0x29),
        2: (0x05, 0x12, 0x26, 0x2A),
        3: (0x27, 0x2B),
        4: (0x06, 0x13, 0x1C, 0x28, 0x2C),
        8: (0x01, 0x07, 0x14, 0x20, 0x24),
        16: (0x1E,),
    }.items()
    for form in forms
}
_OFFSETS = 0x0E, 0x10, 0x17, 0x1D, 0x1F, 0x1F20, 0x1F21
_BLOCKS = {0x03: 2, 0x04: 4, 0x09: 0, 0x0A: 1, 0x18: 0}  # the size of the length, unless in LEB128
_STRING_INDICES, _ADDRESS_INDICES = {0x1A, *range(0x25, 0x29)}, {0x1B, *range(0x29, 0x2D)}
# What a line table says of a file.
_PATH, _DIRECTORY, _MD5, _LLVM_SOURCE = 1, 2, 5, 0x2001


class Cursor:
    def __init__(self, data: bytes, at: int = 0) -> None:
        self.data, self.at = data, at

    def take(self, size: int) -> bytes:
        self.at += size
        if self.at > len(self.data):
            raise DamagedError("its DWARF is cut short")
        return self.data[self.at - size : self.at]

    def fixed(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def unsigned(self) -> int:
        value = shift = 0
        while True:
            byte = self.data[self.at]
            self.at += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
            shift = min(shift + 7, 128)

    def signed(self) -> int:
        start, value = self.at, self.unsigned()
        return value - ((self.data[self.at - 1] & 0x40) << 7 * (self.at - start) - 6)

    def string(self) -> bytes:
        return self.take(self.data.index(0, self.at) + 1 - self.at)[:-1]

    def length(self) -> tuple[int, int]:
        """From the start of a unit: where it ends, and the size of its offsets."""
        length, size = self.fixed(4), 4
        if length == 0xFFFFFFFF:
            length, size = self.fixed(8), 8
        return self.at + length, size


class Attribute(NamedTuple):
    form: int
    value: Any  # as it is stored: an index or an offset is not followed
    start: int  # in .debug_info
    end: int


class Entry(NamedTuple):
    unit: "Unit"
    tag: int
    attributes: dict[int, Attribute]

    def number(self, name: At) -> int:
        return self.attributes[name].value if name in self.attributes else 0

    def text(self, name: At) -> str:
        attribute = self.attributes.get(name)
        return self.unit.text(attribute.form, attribute.value) if attribute else ""

    def address(self, name: At) -> int:
        if name in self.attributes and self.attributes[name].form in _ADDRESS_INDICES:
            return self.unit.address(self.number(name))
        return self.number(name)

    def ranges(self) -> list[range]:
        """Without those at address zero, where a linker puts the code that it has dropped."""
        found = []
        if At.RANGES in self.attributes:
            found = list(self.unit.ranges(self.attributes[At.RANGES]))
        elif high := self.attributes.get(At.HIGH_PC):
            low = self.address(At.LOW_PC)
            is_address = high.form == Form.ADDR or high.form in _ADDRESS_INDICES
            found = [range(low, self.address(At.HIGH_PC) if is_address else low + high.value)]
        return [each for each in found if each.start and each]

    def source(self) -> "Entry | None":
        """The entry that has the attributes which this one leaves out."""
        link = self.attributes.get(At.ABSTRACT_ORIGIN) or self.attributes.get(At.SPECIFICATION)
        if not link:
            return None
        offset = link.value + self.unit.start * (link.form != Form.REF_ADDR)
        return self.unit.dwarf.entry_at(offset)


class File(NamedTuple):
    path: str
    md5: bytes = b""
    text: str = ""  # with -gembed-source


class Row(NamedTuple):
    start: int
    end: int
    file: int
    line: int  # zero if the compiler could not say
    column: int


class _Abbreviation(NamedTuple):
    tag: int
    has_children: bool
    attributes: list[tuple[int, int, int]]  # name, form, and any implicit constant
    size: int | None  # if all its entries have the same


class Dwarf:
    def __init__(self, elf: Elf) -> None:
        self._elf = elf
        self._sections: dict[str, bytes] = {}
        self.units: list[Unit] = []
        cursor = Cursor(self.section("info"))
        while cursor.at < len(cursor.data):
            self.units.append(Unit(self, cursor))
            cursor.at = self.units[-1].end

    def section(self, name: str) -> bytes:
        if name not in self._sections:
            self._sections[name] = b""
            for section in self._elf.named(f".debug_{name}")[:1]:
                data = bytes(section.data)
                self._sections[name] = _expand(data) if section.flags & SHF_COMPRESSED else data
        return self._sections[name]

    def entry_at(self, offset: int) -> Entry:
        index = bisect_right(self.units, offset, key=lambda unit: unit.start)
        return self.units[index - 1].entry_at(offset)


def _expand(data: bytes) -> bytes:
    import zlib

    import zstandard

    size, packed = Cursor(data, 8).fixed(8), data[_COMPRESSION_HEADER:]
    if not 0 < size <= _LARGEST_SECTION:
        raise DamagedError("a compressed section is too large")
    try:
        if data[0] == 1:
            return zlib.decompressobj().decompress(packed, size)
        return (
            zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True).read(size)
        )
    except (zlib.error, zstandard.ZstdError) as error:
        raise DamagedError(f"a section does not unpack ({error})") from None


class Unit:
    """Of one source file, for a machine with 64-bit addresses."""

    def __init__(self, dwarf: Dwarf, cursor: Cursor) -> None:
        self.dwarf, self.start = dwarf, cursor.at
        self.end, self.offset_size = cursor.length()
        self.version = cursor.fixed(2)
        kind = cursor.take(2)[0] if self.version >= 5 else 0
        self._table = cursor.fixed(self.offset_size)
        # An address's size, a type's signature and place, or a split unit's id.
        cursor.take({0: 1, 2: 8 + self.offset_size, 4: 8}.get(kind, 0))
        self._first = cursor.at
        self._sizes = _SIZES | dict.fromkeys(_OFFSETS, self.offset_size)
        if self.version == 2:
            self._sizes[Form.REF_ADDR] = 8

    @cached_property
    def _abbreviations(self) -> dict[int, _Abbreviation]:
        cursor, table = Cursor(self.dwarf.section("abbrev"), self._table), {}
        while code := cursor.unsigned():
            tag, has_children, attributes = cursor.unsigned(), bool(cursor.fixed(1)), []
            while any(pair := (cursor.unsigned(), cursor.unsigned())):
                attributes.append((*pair, cursor.signed() if pair[1] == Form.IMPLICIT_CONST else 0))
            is_fixed = all(form in self._sizes for _, form, _ in attributes)
            size = sum(self._sizes[form] for _, form, _ in attributes) if is_fixed else None
            table[code] = _Abbreviation(tag, has_children, attributes, size)
        return table

    def value(self, cursor: Cursor, form: int) -> Any:
        if form in self._sizes:
            return cursor.fixed(self._sizes[form])
        if form in _BLOCKS:
            return cursor.take(cursor.fixed(_BLOCKS[form]) if _BLOCKS[form] else cursor.unsigned())
        if form == Form.STRING:
            return cursor.string()
        return cursor.signed() if form == Form.SDATA else cursor.unsigned()

    def _entry(self, cursor: Cursor, abbreviation: _Abbreviation) -> Entry:
        attributes = {}
        for name, form, constant in abbreviation.attributes:
            form = cursor.unsigned() if form == Form.INDIRECT else form
            start, value = cursor.at, self.value(cursor, form)
            attributes[name] = Attribute(form, constant or value, start, cursor.at)
        return Entry(self, abbreviation.tag, attributes)

    def entry_at(self, offset: int) -> Entry:
        cursor = Cursor(self.dwarf.section("info"), offset)
        return self._entry(cursor, self._abbreviations[cursor.unsigned()])

    @cached_property
    def top(self) -> Entry:
        return self.entry_at(self._first)

    def entries(self, tags: Container[int] | None = None) -> Iterator[tuple[int, Entry]]:
        """Those with these tags, or all, each with its depth."""
        cursor, depth = Cursor(self.dwarf.section("info"), self._first), 0
        while cursor.at < self.end:
            if not (code := cursor.unsigned()):
                depth -= 1
                continue
            abbreviation = self._abbreviations[code]
            if tags is None or abbreviation.tag in tags:
                yield depth, self._entry(cursor, abbreviation)
            elif abbreviation.size is None:
                self._entry(cursor, abbreviation)
            else:
                cursor.at += abbreviation.size
            depth += abbreviation.has_children

    def _indexed(self, section: str, base: At, index: int, size: int) -> int:
        return Cursor(self.dwarf.section(section), self.top.number(base) + index * size).fixed(size)

    def address(self, index: int) -> int:
        return self._indexed("addr", At.ADDR_BASE, index, 8)

    def text(self, form: int, value: Any) -> str:
        if form in _STRING_INDICES:
            value = self._indexed("str_offsets", At.STR_OFFSETS_BASE, value, self.offset_size)
        if form != Form.STRING:
            section = self.dwarf.section("line_str" if form == Form.LINE_STRP else "str")
            value = Cursor(section, value).string()
        return str(value.decode(errors="surrogateescape"))

    def list_at(self, attribute: Attribute, section: str, base: At) -> Cursor:
        """A list of ranges or of locations, in DWARF 5."""
        offset = attribute.value
        if attribute.form in (Form.RNGLISTX, Form.LOCLISTX):
            offset = self.top.number(base) + self._indexed(section, base, offset, self.offset_size)
        return Cursor(self.dwarf.section(section), offset)

    def ranges(self, attribute: Attribute) -> Iterator[range]:
        if self.version < 5:
            return self.old_list(Cursor(self.dwarf.section("ranges"), attribute.value))
        return self.new_list(self.list_at(attribute, "rnglists", At.RNGLISTS_BASE))

    def old_list(self, cursor: Cursor) -> Iterator[range]:
        base = self.top.address(At.LOW_PC)
        while any(pair := (cursor.fixed(8), cursor.fixed(8))):
            if pair[0] == (1 << 64) - 1:
                base = pair[1]
            else:
                yield range(base + pair[0], base + pair[1])

    def new_list(self, cursor: Cursor, has_locations: bool = False) -> Iterator[range]:
        """A location follows its range, and the caller moves the cursor past it."""
        base = self.top.address(At.LOW_PC)
        while kind := cursor.fixed(1):
            kind -= has_locations and kind > 5  # there, 5 is a default location
            if kind == 4:
                yield range(base + cursor.unsigned(), base + cursor.unsigned())
                continue
            start = self.address(cursor.unsigned()) if kind < 4 else cursor.fixed(8)
            if kind in (1, 5):
                base = start
            elif kind in (3, 7):
                yield range(start, start + cursor.unsigned())
            else:
                yield range(start, self.address(cursor.unsigned()) if kind < 4 else cursor.fixed(8))

    @cached_property
    def lines(self) -> "LineTable":
        return LineTable(self)


class LineTable:
    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        cursor = Cursor(unit.dwarf.section("line"), unit.top.attributes[At.STMT_LIST].value)
        self._end, offset_size = cursor.length()
        version = cursor.fixed(2)
        cursor.take(2 * (version >= 5))
        self._start = cursor.fixed(offset_size) + cursor.at
        self._step = cursor.take(3 if version >= 4 else 2)[0]
        self._line_base = int.from_bytes(cursor.take(1), signed=True)
        self._line_range, self._special = cursor.take(2)
        self._operand_counts = b"\0" + cursor.take(self._special - 1)
        home = unit.top.text(At.COMP_DIR)
        directories, files = self._names(cursor) if version >= 5 else self._old_names(cursor)
        if version >= 5:  # the first is the home itself, which may be relative
            home, directories[0] = directories[0], ""
        self.files = [
            File(
                normpath(join(home, directories[each.get(_DIRECTORY, 0)], each[_PATH])),  # noqa: PTH118
                each[_MD5].to_bytes(16, "little") if _MD5 in each else b"",
                each.get(_LLVM_SOURCE, ""),
            )
            for each in files
        ]

    def _names(self, cursor: Cursor) -> tuple[list[str], list[dict[int, Any]]]:
        def field(kind: int, form: int) -> Any:
            value = self._unit.value(cursor, form)
            return self._unit.text(form, value) if kind in (_PATH, _LLVM_SOURCE) else value

        def table() -> list[dict[int, Any]]:
            layout = [(cursor.unsigned(), cursor.unsigned()) for _ in range(cursor.fixed(1))]
            count = min(cursor.unsigned(), self._start - cursor.at)
            return [{kind: field(kind, form) for kind, form in layout} for _ in range(count)]

        return [each[_PATH] for each in table()], table()

    def _old_names(self, cursor: Cursor) -> tuple[list[str], list[dict[int, Any]]]:
        """Both are numbered from one."""
        directories = [self._unit.text(Form.STRING, each) for each in iter(cursor.string, b"")]
        files: list[dict[int, Any]] = [{_PATH: ""}]
        for name in iter(cursor.string, b""):
            directory, _, _ = (cursor.unsigned() for _ in range(3))
            files.append({_PATH: self._unit.text(Form.STRING, name), _DIRECTORY: directory})
        return ["", *directories], files

    def rows(self) -> Iterator[Row]:
        """Those that have code, one sequence after another."""
        cursor = Cursor(self._unit.dwarf.section("line"), self._start)
        while cursor.at < self._end:
            states = list(self._sequence(cursor))
            for state, following in pairwise(states):
                if states[0][0] and state[0] < following[0]:
                    yield Row(state[0], following[0], *state[1:])

    def _sequence(self, cursor: Cursor) -> Iterator[tuple[int, int, int, int]]:
        address, file, line, column = 0, 1, 1, 0
        while cursor.at < self._end:
            opcode = cursor.data[cursor.at]
            cursor.at += 1
            if opcode >= self._special:
                steps, lines = divmod(opcode - self._special, self._line_range or 1)
                address, line = address + steps * self._step, line + self._line_base + lines
                yield address, file, line, column
                continue
            match opcode:
                case 0:
                    extended = cursor.take(cursor.unsigned())
                    if extended[0] == 1:
                        yield address, file, line, column
                        return
                    if extended[0] == 2:
                        address = int.from_bytes(extended[1:], "little")
                case 1:
                    yield address, file, line, column
                case 2:
                    address += cursor.unsigned() * self._step
                case 3:
                    line += cursor.signed()
                case 4:
                    file = cursor.unsigned()
                case 5:
                    column = cursor.unsigned()
                case 8:
                    address += (255 - self._special) // (self._line_range or 1) * self._step
                case 9:
                    address += cursor.fixed(2)
                case _:
                    for _ in range(self._operand_counts[opcode]):
                        cursor.unsigned()
