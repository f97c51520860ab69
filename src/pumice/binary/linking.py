"""What a program or a library asks of the dynamic loader."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

from pumice.binary.elf import Elf, Section, SectionType, table, unpack

_NEEDED, _SONAME, _RPATH, _RUNPATH = 1, 14, 15, 29
_DYNAMIC = struct.Struct("<qQ")
# The last field of each is the distance to the next of its chain.
_NEED, _NEEDED_VERSION = struct.Struct("<4xIII"), struct.Struct("<8xII")
_DEFINITION, _DEFINED_NAME = struct.Struct("<12xII"), struct.Struct("<I")
_LONGEST_CHAIN = 512


@dataclass(frozen=True)
class Linking:
    soname: str = ""
    needed: tuple[str, ...] = ()
    rpath: str = ""
    runpath: str = ""
    versions: frozenset[str] = frozenset()  # of the symbols that it defines
    needed_versions: dict[str, list[str]] = field(default_factory=dict)  # by library


def _chain(layout: struct.Struct, section: Section, offset: int) -> Iterator[tuple[int, ...]]:
    """Each record's offset, then its fields."""
    for _ in range(_LONGEST_CHAIN):
        *fields, distance = unpack(layout, section.data, offset, "a symbol version")
        yield offset, *fields
        if not distance:
            return
        offset += distance


def read_linking(elf: Elf) -> Linking:
    if not (dynamic := elf.first(SectionType.DYNAMIC)):
        return Linking()
    strings = elf.strings(dynamic)
    texts = [
        (tag, strings[value])
        for tag, value in table(_DYNAMIC, dynamic.data, "the dynamic section")
        if tag in (_NEEDED, _SONAME, _RPATH, _RUNPATH)
    ]
    defined, needed = set(), {}
    if section := elf.first(SectionType.VERSIONS_DEFINED):
        for offset, first in _chain(_DEFINITION, section, 0):
            (name,) = unpack(_DEFINED_NAME, section.data, offset + first, "a version")
            defined.add(strings[name])
    if section := elf.first(SectionType.VERSIONS_NEEDED):
        for offset, file, first in _chain(_NEED, section, 0):
            versions = _chain(_NEEDED_VERSION, section, offset + first)
            needed[strings[file]] = [strings[name] for _, name in versions]
    single = dict(texts)
    return Linking(
        single.get(_SONAME, ""),
        tuple(text for tag, text in texts if tag == _NEEDED),
        single.get(_RPATH, ""),
        single.get(_RUNPATH, ""),
        frozenset(defined),
        needed,
    )
