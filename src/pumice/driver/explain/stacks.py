"""From addresses in a process, of kernels or of the host, to functions and source lines."""

import os
import struct
from bisect import bisect_right
from contextlib import suppress
from functools import cached_property, lru_cache
from mmap import PROT_READ, mmap
from pathlib import Path

from pumice.binary.elf import PT_LOAD, STT_FUNC, Elf, SectionType
from pumice.binary.lines import Sources
from pumice.binary.names import demangle
from pumice.driver.explain.locations import Locations
from pumice.driver.journal import Frame
from pumice.driver.state.process import Call
from pumice.errors import Error
from pumice.isa.decoder import LONGEST_INSTRUCTION, Decoder
from pumice.isa.targets import Target

_MOST_DWARF = 64 << 20  # more would take minutes to read


def _mappings(call: Call) -> list[tuple[range, str]]:
    """Those of files."""
    found = []
    with suppress(OSError):
        for line in os.fsdecode(Path(f"/proc/{call.process.pid}/maps").read_bytes()).splitlines():
            bounds, *_, path = line.split(maxsplit=5)
            if path.startswith("/"):
                found.append((range(*(int(each, 16) for each in bounds.split("-"))), path))
    return found


def _file_at(mappings: list[tuple[range, str]], address: int) -> tuple[str, int]:
    """Its path, and where it starts."""
    path = next((path for extent, path in mappings if address in extent), "")
    return path, next((extent.start for extent, each in mappings if each == path), 0)


@lru_cache(maxsize=1024)
def _line_of(path: str, number: int) -> str:
    with suppress(OSError):
        if Path(path).is_file():
            return b"".join(Path(path).read_bytes().split(b"\n")[number - 1 : number]).decode(
                "latin1"
            )
    return ""


class _HostFile:
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            data = mmap(file.fileno(), 0, prot=PROT_READ)
        self._elf = elf = Elf(memoryview(data))
        table = elf.first(SectionType.SYMBOLS, SectionType.DYNAMIC_SYMBOLS)
        symbols = (each for each in elf.symbols(table) if each.type == STT_FUNC)
        self._functions = sorted((each.address, each.size, each.name) for each in symbols)
        self.first_address = min(segment.address for segment in elf.segments(PT_LOAD)) & -4096

    @cached_property
    def _sources(self) -> Sources:
        size = sum(len(each.data) for each in self._elf.named(".debug_info"))
        return Sources(self._elf.data if size < _MOST_DWARF else b"")

    def places(self, module: str, address: int) -> list[Frame]:
        """The innermost first. There are several where functions were inlined."""
        index = bisect_right(self._functions, (address, 1 << 64))
        start, size, name = self._functions[index - 1] if index else (0, 0, "")
        start, name = (start, name) if address < start + size else (0, "")
        offset = address - start
        if not (frames := self._sources.frames_at(address)):
            return [Frame(demangle(name), None, None, module, offset)]
        frames[-1] = frames[-1]._replace(function=name)
        return [Frame(demangle(each.function), *each.line, module, offset) for each in frames]


class Stacks:
    """For one process. What it has read of files and code objects is kept."""

    def __init__(self) -> None:
        self._files: dict[str, _HostFile] = {}
        self._sources: dict[int, Sources] = {}  # by allocation

    def kernel(self, call: Call, code_epoch: int, kernel_object: int) -> tuple[str, bool]:
        """Its name, and whether it is the runtime's."""
        name = self._function(call, code_epoch, kernel_object)[0] or f"at {kernel_object:#x}"
        with suppress(OSError):
            return name, call.loaded_at(kernel_object, code_epoch).is_the_runtimes
        return name, False

    def _function(self, call: Call, code_epoch: int, address: int) -> tuple[str, int]:
        with suppress(OSError, KeyError, ValueError, struct.error):  # it may have been unloaded
            if symbol := call.loaded_at(address, code_epoch).symbol_at(address):
                return demangle(symbol.name.removesuffix(".kd")), address - symbol.address
        return "", 0

    def device(self, call: Call, code_epoch: int, pc: int) -> list[Frame]:
        """The innermost first. There are several where functions were inlined."""
        name, offset = self._function(call, code_epoch, pc)
        frames = []
        if allocation := call.process.memory.containing(pc):
            if allocation.handle not in self._sources:
                code_object = Locations(call).code_object(allocation.address)
                self._sources[allocation.handle] = Sources(code_object)
            frames = self._sources[allocation.handle].frames_at(pc - allocation.address)
        places = [Frame(demangle(each.function) or name, *each.line, "", offset) for each in frames]
        return places or [Frame(name, None, None, "", offset)]

    def instruction(self, call: Call, target: Target, pc: int) -> str:
        with suppress(OSError):
            code = call.connection.read(pc, LONGEST_INSTRUCTION)
            return Decoder(target).decode(code, 0).form.name
        return ""

    def host(self, call: Call, returns: list[int]) -> list[Frame]:
        """From return addresses. Pumice's own frames are left out."""
        places = []
        mappings = _mappings(call) if any(returns) else []
        for address in (each - 1 for each in returns if each):
            path, start = _file_at(mappings, address)
            if not Path(path).name.startswith("libpumice"):
                places += self._host_places(
                    Path(f"/proc/{call.process.pid}"), path, address - start
                )
        return places

    def module(self, call: Call, address: int) -> str:
        return Path(_file_at(_mappings(call), address)[0]).name if address else ""

    def source(self, call: Call, code_epoch: int, pc: int) -> str:
        """The text of the user's lines that an instruction comes from, if that can be read."""
        root = f"/proc/{call.process.pid}/root"
        frames = (each for each in self.device(call, code_epoch, pc) if each.is_the_users)
        return "".join(_line_of(f"{root}/{each.file}", each.line or 0) for each in frames)

    def _host_places(self, process: Path, path: str, offset: int) -> list[Frame]:
        """The process may have a root of its own, with mounts that we do not see."""
        with suppress(OSError, ValueError, Error):
            if path not in self._files:
                root = process / "root"
                self._files[path] = _HostFile(root / Path(path).relative_to(root.readlink()))
            file = self._files[path]
            return file.places(Path(path).name, file.first_address + offset)
        return [Frame("", None, None, Path(path).name, offset)]
