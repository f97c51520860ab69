"""All that there is to say about the kernels of one code object."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from pumice.binary import metadata
from pumice.binary.code_object import VERSIONS
from pumice.binary.contents import Piece
from pumice.binary.elf import DamagedError, Elf
from pumice.binary.metadata import KernelMetadata
from pumice.binary.names import demangle_untrusted
from pumice.inspection.functions import Function, Functions
from pumice.inspection.occupancy import Occupancy, occupancy
from pumice.inspection.support import CALL, checker, software_gpu
from pumice.isa.assembly import Line, Printer
from pumice.isa.targets import Target

_printer = cache(Printer)


class Listing(NamedTuple):
    name: str
    lines: list[Line]


@dataclass(frozen=True)
class Kernel:
    name: str
    member: str
    metadata: KernelMetadata
    code_size: int
    occupancy: Occupancy | None
    lacking: list[str]  # what keeps Pumice from running it
    assembly: list[Line] | None


def _assembly(function: Function, gpu: Target, wave_size: int) -> list[Line]:
    return list(_printer(gpu, wave_size).lines(bytes(function.code), function.address))


class _Code:
    """One code object."""

    def __init__(self, piece: Piece, elf: Elf) -> None:
        self._piece = piece
        self._version = metadata.version(elf)
        self._functions = Functions(elf)
        self._lacking_in_calls: set[str] | None = None
        self.gpu = software_gpu(piece.target_id)

    @cached_property
    def device_functions(self) -> list[Function]:
        return self._functions.device_functions()

    @property
    def has_calls(self) -> bool:
        return self._lacking_in_calls is not None

    def _lacking(self, function: Function, gpu: Target, wave_size: int) -> set[str]:
        """Any device function may be reached through a pointer, so after a call they all count."""
        remarks = checker(gpu, wave_size).remarks
        lacking = set(remarks(bytes(function.code)))
        if CALL not in lacking:
            return lacking
        if self._lacking_in_calls is None:
            others = (remarks(bytes(each.code)) for each in self.device_functions)
            self._lacking_in_calls = {name for each in others for name in each}
        return (lacking | self._lacking_in_calls) - {CALL}

    def kernel(self, kernel: KernelMetadata, name: str, disassemble: bool) -> Kernel:
        function, descriptor = self._functions.kernel(kernel), self._functions.descriptor(kernel)
        target, wave_size, assembly = self._piece.target_id, descriptor.wave_size, None
        if self.gpu and wave_size in self.gpu.wave_sizes:
            lacking = self._lacking(function, self.gpu, wave_size)
            assembly = _assembly(function, self.gpu, wave_size) if disassemble else None
        else:
            lacking = {f"{target} in wave{wave_size}" if self.gpu else target}
        if self._version not in VERSIONS:
            lacking.add(f"code object v{self._version}")
        waves = occupancy(target.partition(":")[0], kernel, descriptor.spans_two_units)
        member, size = self._piece.member, len(function.code)
        return Kernel(name, member, kernel, size, waves, sorted(lacking), assembly)


class Reader:
    def __init__(self, pattern: re.Pattern[str], disassemble: bool) -> None:
        self._pattern = pattern
        self._disassemble = disassemble
        self._names: dict[str, str] = {}  # each target has the same ones

    def _learn(self, symbols: list[str]) -> None:
        new = [symbol for symbol in symbols if symbol not in self._names]
        self._names.update(zip(new, demangle_untrusted(new), strict=True))

    def _is_wanted(self, symbol: str) -> bool:
        return any(map(self._pattern.search, (symbol, self._names[symbol])))

    def read(self, piece: Piece) -> tuple[list[Kernel], list[Listing]]:
        """Its kernels, and the text of the device functions that are wanted or may be called."""
        if not piece.elf or metadata.version(piece.elf) < 3:  # whose metadata is of another kind
            return [], []
        entries = metadata.read(piece.elf)["amdhsa.kernels"]
        if not entries and metadata.count_kernels(piece.elf):
            raise DamagedError("it has kernels, but no metadata for them")
        self._learn(list(map(metadata.kernel_name, entries)))
        wanted = [each for each in entries if self._is_wanted(metadata.kernel_name(each))]
        if not wanted and not self._disassemble:
            return [], []
        code = _Code(piece, piece.elf)
        kernels = [
            code.kernel(each, self._names[each.name], self._disassemble)
            for each in map(metadata.kernel, wanted)
        ]
        if not self._disassemble or not code.gpu:
            return kernels, []
        self._learn([each.symbol for each in code.device_functions])
        is_wide = kernels and kernels[0].metadata.wave_size == 64
        wave_size = 64 if is_wide else code.gpu.wave_sizes[0]
        return kernels, [
            Listing(self._names[each.symbol], _assembly(each, code.gpu, wave_size))
            for each in code.device_functions
            if code.has_calls or self._is_wanted(each.symbol)
        ]
