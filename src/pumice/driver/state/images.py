"""The code that lies in a process's memory, read when it is first needed."""

import errno
import struct
import threading
from functools import cached_property

from pumice.binary.descriptor import DESCRIPTOR_SIZE, DESCRIPTOR_SUFFIX, Descriptor
from pumice.binary.elf import ELF_MAGIC, Symbol
from pumice.binary.image import Image
from pumice.cache import digest
from pumice.driver.connection import Connection
from pumice.driver.state.memory import Allocation, Memory
from pumice.native.uapi import MemoryFlag

_RUNTIME_PREFIX = b"__amd_rocclr_"  # of the copy and fill kernels that HIP and OpenCL bring


class Text:
    def __init__(self, address: int, code: bytes) -> None:
        self.address = address
        self.code = code

    @cached_property
    def digest(self) -> bytes:
        return digest(self.code)


class Loaded:
    """An allocation with code in it: a code object, or kernels with no ELF header."""

    def __init__(self, connection: Connection, allocation: Allocation) -> None:
        self._connection = connection
        self._allocation = allocation
        self._texts: dict[range, Text] = {}
        self.image: Image | None = None
        if self._read(0, len(ELF_MAGIC)) == ELF_MAGIC:
            try:
                self.image = Image(self._read)
            except struct.error:
                raise OSError(errno.EFAULT, "not a code object") from None

    def _read(self, offset: int, size: int) -> bytes:
        size = max(0, min(size, self._allocation.size - offset))
        return self._connection.read(self._allocation.address + offset, size)

    @property
    def is_bare_and_the_runtimes(self) -> bool:
        """Its kernels lie in the host's memory. Bare code in VRAM is another loader's."""
        return not self.image and not self._allocation.buffer.flags & MemoryFlag.VRAM

    @cached_property
    def is_the_runtimes(self) -> bool:
        return _RUNTIME_PREFIX in self.image.names if self.image else self.is_bare_and_the_runtimes

    def text_at(self, address: int, window: int) -> Text:
        """The segment that holds `address`. Bare code has none, so `window` bytes stand in."""
        offset = address - self._allocation.address
        for segment in self.image.code if self.image else [range(offset, offset + window)]:
            if offset in segment:
                if segment not in self._texts:
                    code = self._read(segment.start, len(segment))
                    self._texts[segment] = Text(self._allocation.address + segment.start, code)
                return self._texts[segment]
        raise OSError(errno.EFAULT, "not code")

    @cached_property
    def descriptors(self) -> dict[int, Descriptor]:
        """Those of a code object's kernels, by their addresses."""
        symbols = self.image.symbols() if self.image else ()
        offsets = [each.address for each in symbols if each.name.endswith(DESCRIPTOR_SUFFIX)]
        first = min(offsets, default=0)
        data = self._read(first, max(offsets, default=0) + DESCRIPTOR_SIZE - first)
        return {self._allocation.address + n: Descriptor.parse(data, n - first) for n in offsets}

    def symbol_at(self, address: int) -> Symbol | None:
        base = self._allocation.address
        symbol = self.image.symbol_at(address - base) if self.image else None
        return symbol and symbol._replace(address=base + symbol.address)


class Images(threading.local):
    """Each reads through the connection that found it, so each connection's thread has its own."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._code_epoch: int | None = None
        self._loaded: dict[int, Loaded] = {}

    def at(self, connection: Connection, address: int, code_epoch: int) -> Loaded:
        allocation = self._memory.containing(address)
        if not allocation:
            raise OSError(errno.EFAULT, "not allocated")
        allocation.has_code = True
        if code_epoch != self._code_epoch:
            self._code_epoch, self._loaded = code_epoch, {}
        loaded = self._loaded.get(allocation.handle) or Loaded(connection, allocation)
        if loaded.image:  # bare code appears with no notice, so it is never kept
            self._loaded[allocation.handle] = loaded
        return loaded
