"""A linked AMDGPU code object: its target, segments, symbols, relocations and kernel metadata."""

from dataclasses import dataclass
from typing import NamedTuple

from pumice.binary import declarations, elf, metadata
from pumice.binary.descriptor import DESCRIPTOR_SIZE, DESCRIPTOR_SUFFIX, Descriptor
from pumice.binary.elf import DamagedError, Elf, SectionType, Segment, Symbol
from pumice.errors import Error

VERSIONS = range(4, 7)


class Relocation(NamedTuple):
    address: int
    type: int
    symbol: str
    addend: int


@dataclass(frozen=True)
class KernelInfo(metadata.KernelMetadata):
    address: int  # of its descriptor
    descriptor: Descriptor


class CodeObject:
    def __init__(self, data: bytes) -> None:
        self.data = data
        file = Elf(memoryview(data))
        if file.machine != elf.EM_AMDGPU:
            raise Error("this ELF file is not for an AMD GPU")
        if file.type != elf.ET_DYN:
            raise Error("the code object is not linked; link it with `ld.lld -shared`")
        self.version = metadata.version(file)
        if self.version not in VERSIONS:
            raise Error("only versions 4 to 6 of code objects are supported")
        self.target_id = metadata.target_id(file)
        self.segments = file.segments(elf.PT_LOAD)
        if not self.segments:
            raise DamagedError("it has no segments")
        self.size = max(segment.address + segment.size for segment in self.segments)
        self._read_symbols(file)
        self.metadata = metadata.read(file)
        self.declarations = declarations.read(file)
        kernels = (self._kernel(metadata.kernel(each)) for each in self.metadata["amdhsa.kernels"])
        self.kernels = {kernel.name: kernel for kernel in kernels}

    def _read_symbols(self, file: Elf) -> None:
        symbols = file.symbols(file.first(SectionType.DYNAMIC_SYMBOLS))
        self.symbols = {each.name: each for each in symbols if each.section}
        self.relocations: list[Relocation] = []
        for section in file.sections:
            if section.type != SectionType.RELOCATIONS:
                continue
            if file.section(section.link).type == SectionType.SYMBOLS:  # the linker's own
                continue
            rows = elf.table(elf.RELOCATION, section.data, section.name)
            for address, kind, index, addend in rows:
                if index >= len(symbols):
                    raise DamagedError("a relocation has no symbol")
                self.relocations.append(Relocation(address, kind, symbols[index].name, addend))

    def _kernel(self, kernel: metadata.KernelMetadata) -> KernelInfo:
        if kernel.descriptor_symbol not in self.symbols:
            raise DamagedError(f"kernel {kernel.name!r} has no descriptor")
        address = self.symbols[kernel.descriptor_symbol].address
        segment = self.segment_at(address)
        offset = address - segment.address
        data = elf.cut(segment.data, offset, DESCRIPTOR_SIZE, "a descriptor")
        return KernelInfo(**vars(kernel), address=address, descriptor=Descriptor.parse(bytes(data)))

    @property
    def target(self) -> str:
        return self.target_id.partition(":")[0]

    @property
    def variables(self) -> list[Symbol]:
        objects = (each for each in self.symbols.values() if each.type == elf.STT_OBJECT)
        return [each for each in objects if not each.name.endswith(DESCRIPTOR_SUFFIX)]

    def segment_at(self, address: int) -> Segment:
        for segment in self.segments:
            if 0 <= address - segment.address < segment.size:
                return segment
        raise DamagedError(f"no segment holds address {address:#x}")
