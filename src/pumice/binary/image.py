"""A code object as a loader leaves it in memory: segments at their addresses, and no sections."""

import struct
from collections.abc import Callable, Iterator
from functools import cached_property

from pumice.binary.elf import PT_DYNAMIC, PT_LOAD, SYMBOL, Symbol

_PF_X = 1
_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ = 4, 5, 6, 10
_SEGMENT = struct.Struct("<II8xQ8xQ16x")


class Image:
    """`read` takes an address relative to the ELF header, and a size."""

    def __init__(self, read: Callable[[int, int], bytes]) -> None:
        self._read = read
        table, count = struct.unpack("<32xQ16xH", read(0, 58))
        self._segments = list(_SEGMENT.iter_unpack(read(table, count * _SEGMENT.size)))

    @property
    def code(self) -> list[range]:
        return [
            range(address, address + size)
            for kind, flags, address, size in self._segments
            if kind == PT_LOAD and flags & _PF_X
        ]

    @cached_property
    def _dynamic(self) -> dict[int, int]:
        for kind, _, address, size in self._segments:
            if kind == PT_DYNAMIC:
                return dict(struct.iter_unpack("<QQ", self._read(address, size)))
        return {}

    @cached_property
    def names(self) -> bytes:
        """The dynamic string table."""
        if _DT_STRTAB not in self._dynamic:
            return b""
        return self._read(self._dynamic[_DT_STRTAB], self._dynamic[_DT_STRSZ])

    def symbols(self) -> Iterator[Symbol]:
        """The dynamic ones that have a name."""
        if _DT_HASH not in self._dynamic:
            return
        count = int.from_bytes(self._read(self._dynamic[_DT_HASH] + 4, 4), "little")
        table = self._read(self._dynamic[_DT_SYMTAB], count * SYMBOL.size)
        for name, info, section, start, size in SYMBOL.iter_unpack(table):
            if name:
                text = self.names[name : self.names.index(0, name)]
                yield Symbol(text.decode(errors="replace"), info & 15, section, start, size)

    def symbol_at(self, address: int) -> Symbol | None:
        holders = (x for x in self.symbols() if x.address <= address < x.address + max(x.size, 1))
        return next(holders, None)
