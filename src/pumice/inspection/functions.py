"""Where each kernel and device function lies in a code object, linked or not."""

from bisect import bisect_right
from typing import NamedTuple

from pumice.binary import elf
from pumice.binary.descriptor import DESCRIPTOR_SIZE, DESCRIPTOR_SUFFIX, Descriptor
from pumice.binary.elf import DamagedError, Elf, SectionType, Symbol
from pumice.binary.metadata import KernelMetadata

# s_code_end, s_nop and zeros, which fill the room after hand-written code that gives no size.
_PADDING = (b"\0\0\x9f\xbf", b"\0\0\x80\xbf", bytes(4))
_MOST_PADDING = 4096


class Function(NamedTuple):
    symbol: str
    address: int
    code: memoryview


class Functions:
    def __init__(self, file: Elf) -> None:
        self._file = file
        table = file.first(SectionType.SYMBOLS, SectionType.DYNAMIC_SYMBOLS)
        symbols = file.symbols(table, labels=False)
        self._symbols = {each.name: each for each in symbols if each.section}
        functions = (each for each in symbols if each.type == elf.STT_FUNC)
        self._starts = sorted({(each.section, each.address) for each in functions})
        self._unread = 2 * len(file.data)

    def _contents(self, symbol: Symbol, size: int) -> memoryview:
        section = self._file.section(symbol.section)
        return elf.cut(section.data, symbol.address - section.address, size, repr(symbol.name))

    def symbol(self, name: str) -> Symbol:
        if name not in self._symbols:
            raise DamagedError(f"it has no symbol {name!r}")
        return self._symbols[name]

    def descriptor(self, kernel: KernelMetadata) -> Descriptor:
        symbol = self.symbol(kernel.descriptor_symbol)
        return Descriptor.parse(bytes(self._contents(symbol, DESCRIPTOR_SIZE)))

    def kernel(self, kernel: KernelMetadata) -> Function:
        name = kernel.descriptor_symbol.removesuffix(DESCRIPTOR_SUFFIX)
        return self._function(self.symbol(name))

    def device_functions(self) -> list[Function]:
        sized = (each for each in self._symbols.values() if each.type == elf.STT_FUNC and each.size)
        others = (each for each in sized if each.name + DESCRIPTOR_SUFFIX not in self._symbols)
        return list(map(self._function, others))

    def _function(self, symbol: Symbol) -> Function:
        code = self._contents(symbol, symbol.size or self._room(symbol))
        self._unread -= len(code)
        if self._unread < 0:
            raise DamagedError("its functions overlap")
        for _ in range(0 if symbol.size else _MOST_PADDING // 4):
            if code[-4:] not in _PADDING:
                break
            code = code[:-4]
        return Function(symbol.name, symbol.address, code)

    def _room(self, symbol: Symbol) -> int:
        section = self._file.section(symbol.section)
        place = bisect_right(self._starts, (symbol.section, symbol.address))
        following = self._starts[place : place + 1]
        ends = [address for index, address in following if index == symbol.section]
        return min([*ends, section.address + len(section.data)]) - symbol.address
