"""The variables that a function's source declares, from the DWARF of its code object."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

from pumice.binary.dwarf import FAILURES, At, Cursor, Dwarf, Entry, Form, Tag, Unit
from pumice.binary.elf import Elf

_MOST_DWARF = 8 << 20  # more would take longer to read than most programs run
_SCOPES = Tag.SUBPROGRAM, Tag.INLINED_SUBROUTINE, Tag.LEXICAL_BLOCK
_FRAME_OFFSET, _OPENCL = 0x91, 0x15
_IN_LDS = b"\x32\x16\x18"  # how clang ends such a location, where it gives one
_POINTER_SIZE = 8


class Variable(NamedTuple):
    name: str
    size: int
    alignment: int = 1  # if the source asks for one
    symbol: str = ""


class InFrame(NamedTuple):
    variable: Variable
    offset: int
    scope: list[range]


@dataclass
class Function:
    """With what was inlined into it."""

    symbol: str
    ranges: list[range]
    line: tuple[int, int]  # the file's number too
    statics: list[Variable] = field(default_factory=list)  # its own that may be in LDS
    inlined: list[int] = field(default_factory=list)  # the keys of those functions
    in_frame: list[InFrame] = field(default_factory=list)
    local_sizes: set[int] = field(default_factory=set)


def _key(entry: Entry) -> int:
    return next((each.start for each in entry.attributes.values()), 0)


def _declaration(entry: Entry) -> Entry:
    return (entry.source() if At.ABSTRACT_ORIGIN in entry.attributes else None) or entry


def _types(entry: Entry) -> Iterator[Entry]:
    """Its type, through qualifiers and arrays, as far as the first that has a size."""
    while link := entry.attributes.get(At.TYPE):
        offset = link.value + entry.unit.start * (link.form != Form.REF_ADDR)
        yield (entry := entry.unit.dwarf.entry_at(offset))
        if At.BYTE_SIZE in entry.attributes or entry.tag in (Tag.POINTER_TYPE, Tag.REFERENCE_TYPE):
            return


def _counts(array: Entry) -> Iterator[int]:
    info, entry = array.unit.dwarf.section("info"), array
    while info[end := max(each.end for each in entry.attributes.values())]:
        yield (entry := array.unit.entry_at(end)).number(At.COUNT)


def _variable(entry: Entry, symbol: str = "") -> Variable:
    *outer, last = entry, *_types(entry)
    size = last.number(At.BYTE_SIZE) or _POINTER_SIZE
    size *= prod(n for each in outer if each.tag == Tag.ARRAY_TYPE for n in _counts(each))
    alignment = max(each.number(At.ALIGNMENT) for each in (*outer, last))
    return Variable(entry.text(At.NAME), size, alignment or 1, symbol)


def _location(entry: Entry) -> bytes | None:
    """Nothing if it is a list."""
    location = entry.attributes.get(At.LOCATION)
    return None if not location else location.value if isinstance(location.value, bytes) else b""


def _may_be_in_lds(entry: Entry) -> bool:
    """From version 18 on, clang does not even say which are."""
    location = _location(entry)
    if location is not None:
        return location.endswith(_IN_LDS)
    is_constant = any(each.tag == Tag.CONST_TYPE for each in _types(entry))
    return not is_constant and entry.attributes.keys().isdisjoint((At.DECLARATION, At.CONST_VALUE))


class Declared:
    def __init__(self, code_object: bytes) -> None:
        self._functions: dict[int, Function] = {}
        self._anywhere: list[Variable] = []  # at file scope, that may be in LDS
        with suppress(*FAILURES):
            dwarf = Dwarf(Elf(memoryview(code_object)))
            for unit in dwarf.units if len(dwarf.section("info")) <= _MOST_DWARF else ():
                self._read(unit)

    def __bool__(self) -> bool:
        return any(each.statics or each.local_sizes for each in self._functions.values())

    def function_at(self, address: int) -> Function | None:
        functions = self._functions.values()
        return next((e for e in functions if any(address in each for each in e.ranges)), None)

    def shared_by(self, function: Function) -> list[Variable]:
        """Those that it may have in LDS, the likeliest first."""
        inlined = (self._functions[each] for each in function.inlined if each in self._functions)
        statics = [each for owner in (function, *inlined) for each in owner.statics]
        return list(dict.fromkeys([*statics, *self._anywhere]))

    def _read(self, unit: Unit) -> None:
        nest: list[tuple[int, Entry, Function]] = []
        orphans: list[Entry] = []
        known = len(self._functions)
        has_locals = False  # a function's static variables come before its parameters
        for depth, entry in unit.entries((*_SCOPES, Tag.VARIABLE, Tag.FORMAL_PARAMETER)):
            while nest and nest[-1][0] >= depth:
                nest.pop()
            if entry.tag == Tag.SUBPROGRAM:
                function, has_locals = Function(_symbol(entry), entry.ranges(), _line(entry)), False
                if function.symbol and At.DECLARATION not in entry.attributes:
                    self._functions[_key(entry)] = function
                    function.inlined.append(_key(_declaration(entry)))
                nest.append((depth, entry, function))
            elif entry.tag in _SCOPES and nest:
                nest[-1][2].inlined.append(_key(_declaration(entry)))
                nest.append((depth, entry, nest[-1][2]))
                has_locals = True
            elif entry.tag == Tag.VARIABLE and not (nest and has_locals) and _may_be_in_lds(entry):
                if nest and not nest[-1][2].symbol:
                    orphans.append(entry)
                else:
                    self._add_static(entry, nest[-1][2] if nest else None)
            elif nest:
                has_locals |= entry.tag == Tag.FORMAL_PARAMETER
                if nest[-1][2].ranges:
                    _add_local(entry, nest[-1][1], nest[-1][2])
        # Where clang 17 has inlined a function, only their lines tell whose its variables are.
        functions = list(self._functions.values())[known:]
        for entry in orphans:
            line = max((each.line for each in functions if each.line <= _line(entry)), default=None)
            for owner in (each for each in functions if each.line == line):
                self._add_static(entry, owner)

    def _add_static(self, entry: Entry, owner: Function | None) -> None:
        name = entry.text(At.NAME)
        if owner and entry.unit.top.number(At.LANGUAGE) != _OPENCL:
            name = f"_ZZ{owner.symbol}E{len(name)}{name}"
        variable = _variable(entry, entry.text(At.LINKAGE_NAME) or name)
        (owner.statics if owner else self._anywhere).append(variable)
        if owner:
            owner.local_sizes.add(variable.size * (_location(entry) is None))


def _line(entry: Entry) -> tuple[int, int]:
    entry = entry if At.DECL_LINE in entry.attributes else entry.source() or entry
    return entry.number(At.DECL_FILE), entry.number(At.DECL_LINE)


def _symbol(function: Entry) -> str:
    """As it stands in the symbols of its static variables."""
    entry = function
    while At.NAME not in entry.attributes and (source := entry.source()):
        entry = source
    name = entry.text(At.NAME)
    return entry.text(At.LINKAGE_NAME)[2:] or f"{len(name)}{name}" * bool(name)


def _add_local(entry: Entry, scope: Entry, function: Function) -> None:
    variable, location = _variable(_declaration(entry)), _location(entry)
    if location and location[0] == _FRAME_OFFSET:
        cursor = Cursor(location, 1)
        offset = cursor.signed()
        if location[cursor.at :] in (b"", b"\x31\x16\x18"):  # or else a pointer to it is there
            function.in_frame.append(InFrame(variable, offset, scope.ranges()))
            return
    function.local_sizes.add(variable.size)
