"""A linked AMDGPU code object: its target, segments, symbols, relocations and kernel metadata."""

import io
import struct
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgpack

from pumice.binary.descriptor import Descriptor
from pumice.errors import Error

_VERSIONS = {2: 4, 3: 5, 4: 6}  # by the ELF header's ABI version
_METADATA_NOTE = 32
_MACHINES = {0x36: "gfx1030", 0x3F: "gfx90a"}  # for code with no metadata to name its target


class Segment(NamedTuple):
    address: int
    size: int  # in memory, where zeros follow the data
    data: bytes


class Symbol(NamedTuple):
    address: int
    size: int
    is_variable: bool


class Relocation(NamedTuple):
    address: int
    type: int
    symbol: str
    addend: int


@dataclass(frozen=True)
class Argument:
    kind: str  # the metadata's value kind, such as by_value or hidden_block_count_x
    offset: int
    size: int
    name: str = ""
    type_name: str = ""
    alignment: int = 1  # of what a pointer into LDS points to


@dataclass(frozen=True)
class KernelInfo:
    name: str
    address: int  # of its descriptor
    descriptor: Descriptor
    arguments: tuple[Argument, ...]
    kernarg_size: int
    max_workgroup_size: int
    required_workgroup_size: tuple[int, ...] | None


class CodeObject:
    def __init__(self, data: bytes) -> None:
        from elftools.common.exceptions import ELFError  # slow to import
        from elftools.elf.elffile import ELFFile

        self.data = data
        try:
            self._parse(ELFFile(io.BytesIO(data)))
        except (ELFError, struct.error, ValueError, KeyError, TypeError, OverflowError) as error:
            raise Error(f"the code object is damaged ({type(error).__name__}: {error})") from None

    def _parse(self, elf: Any) -> None:
        if elf["e_machine"] != "EM_AMDGPU":
            raise Error("this ELF file is not for an AMD GPU")
        if elf["e_type"] != "ET_DYN":
            raise Error("the code object is not linked; link it with `ld.lld -shared`")
        if elf["e_ident"]["EI_ABIVERSION"] not in _VERSIONS:
            raise Error("only versions 4 to 6 of code objects are supported")
        self.version = _VERSIONS[elf["e_ident"]["EI_ABIVERSION"]]
        self.segments = []
        for each in elf.iter_segments("PT_LOAD"):
            self.segments.append(Segment(each["p_vaddr"], each["p_memsz"], each.data()))
            if not len(self.segments[-1].data) == each["p_filesz"] <= each["p_memsz"]:
                raise ValueError("it is cut short")
        self.size = max(segment.address + segment.size for segment in self.segments)
        self._parse_symbols(elf)

        self.metadata: dict[str, Any] = {}
        for section in elf.iter_sections("SHT_NOTE"):
            for note in section.iter_notes():
                if note["n_name"] == "AMDGPU" and note["n_type"] == _METADATA_NOTE:
                    self._add_metadata(msgpack.unpackb(note["n_descdata"]))
        machine = elf["e_flags"] & 0xFF
        named = self.metadata.get("amdhsa.target", "").partition("--")[2]
        self.target_id: str = named or _MACHINES.get(machine, f"machine {machine:#x}")
        kernels = map(self._kernel, self.metadata.get("amdhsa.kernels", ()))
        self.kernels = {kernel.name: kernel for kernel in kernels}

    def _parse_symbols(self, elf: Any) -> None:
        self.symbols: dict[str, Symbol] = {}
        self.relocations: list[Relocation] = []
        names = []
        for table in elf.iter_sections("SHT_DYNSYM"):
            for symbol in table.iter_symbols():
                names.append(symbol.name)
                if symbol["st_shndx"] != "SHN_UNDEF":
                    is_variable = (
                        symbol["st_info"]["type"] == "STT_OBJECT" and symbol.name[-3:] != ".kd"
                    )
                    self.symbols[symbol.name] = Symbol(
                        symbol["st_value"], symbol["st_size"], is_variable
                    )
        for table in elf.iter_sections("SHT_RELA"):
            if elf.get_section(table["sh_link"])["sh_type"] != "SHT_SYMTAB":  # the linker's own
                self.relocations += [
                    Relocation(
                        each["r_offset"],
                        each["r_info_type"],
                        names[each["r_info_sym"]],
                        each["r_addend"],
                    )
                    for each in table.iter_relocations()
                ]

    def _add_metadata(self, metadata: dict[str, Any]) -> None:
        """Each object that was linked in has a note of its own."""
        kernels = [*self.metadata.get("amdhsa.kernels", ()), *metadata.get("amdhsa.kernels", ())]
        self.metadata |= metadata | {"amdhsa.kernels": kernels}

    def _kernel(self, entry: dict[str, Any]) -> KernelInfo:
        address = self.symbols[entry[".symbol"]].address
        segment = self.segment_at(address)
        arguments = (
            Argument(
                kind=each[".value_kind"],
                offset=each[".offset"],
                size=each[".size"],
                name=each.get(".name", ""),
                type_name=each.get(".type_name", ""),
                alignment=each.get(".pointee_align", 1),
            )
            for each in entry.get(".args", ())
        )
        required = entry.get(".reqd_workgroup_size")
        return KernelInfo(
            entry[".name"],
            address,
            Descriptor.parse(segment.data, address - segment.address),
            tuple(arguments),
            entry[".kernarg_segment_size"],
            entry[".max_flat_workgroup_size"],
            tuple(required) if required else None,
        )

    @property
    def target(self) -> str:
        return self.target_id.partition(":")[0]

    def segment_at(self, address: int) -> Segment:
        for segment in self.segments:
            if 0 <= address - segment.address < segment.size:
                return segment
        raise ValueError(f"no segment holds address {address:#x}")
