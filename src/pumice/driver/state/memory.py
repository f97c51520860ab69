"""A process's allocations. A GPU address is the CPU's, so this only keeps account of them."""

import errno
import os
import threading
from bisect import bisect_right, insort
from collections.abc import Iterator
from itertools import count
from operator import attrgetter

from pumice.binary.descriptor import Descriptor
from pumice.driver.state.gpu import Gpu
from pumice.native import abi
from pumice.native.uapi import MemoryFlag

ADDRESS_LIMIT = 1 << abi.ADDRESS_BITS
_OFFSET_BITS = 16  # an mmap offset is a handle with room for a doorbell's place below it
_address = attrgetter("address")


class Buffer:
    """The memory itself, which several allocations in several processes may name."""

    def __init__(self, gpu: Gpu, size: int, flags: int) -> None:
        self.gpu = gpu
        self.size = size
        self.flags = flags
        # An APU has one memory, which the host's buffers come from too.
        self.is_vram = bool(flags & (MemoryFlag.VRAM | MemoryFlag.GTT * gpu.target.is_apu))
        self.is_nvidia_memory = False
        self.residents = 0  # processes that hold it and are not evicted
        self.file: int | None = None  # once it is shared
        self.ipc_name = b""
        self.metadata = b""

    def __del__(self) -> None:
        if self.file is not None:
            os.close(self.file)


class Allocation:
    """A handle to a buffer: KFD's, or a render node's. Its address is zero if it has none."""

    def __init__(self, handle: int, node: int, buffer: Buffer, address: int) -> None:
        self.handle = handle
        self.node = node
        self.buffer = buffer
        self.address = address
        self.host_address = 0  # of the user's own memory, if the GPU sees it at another
        self.size = buffer.size
        self.mapped_to: frozenset[Gpu] = frozenset()
        self.places: set[int] = set()  # where a render node has mapped it
        self.viewed = 0  # how much of it the CPU has mapped
        self.has_code = False
        self.kernels: dict[int, Descriptor] = {}  # those that the checker has seen, by entry

    @property
    def mmap_offset(self) -> int:
        return self.handle << _OFFSET_BITS


def check_range(address: int, size: int) -> None:
    if not size or address % abi.PAGE or address + size > ADDRESS_LIMIT:
        raise OSError(errno.EINVAL, "not a range of pages")


class Memory:
    def __init__(self) -> None:
        self._lock = threading.Lock()  # code is looked up on other connections
        self._handles = count(1)
        self._by_handle: dict[int, Allocation] = {}
        self._by_address: list[Allocation] = []

    def __iter__(self) -> Iterator[Allocation]:
        return iter(self._by_handle.values())

    def add(self, node: int, buffer: Buffer, address: int) -> Allocation:
        allocation = Allocation(next(self._handles), node, buffer, address)
        with self._lock:
            self._by_handle[allocation.handle] = allocation
            if address:
                insort(self._by_address, allocation, key=_address)
        return allocation

    def remove(self, allocation: Allocation) -> None:
        with self._lock:
            del self._by_handle[allocation.handle]
            if allocation.address:
                index = bisect_right(self._by_address, allocation.address, key=_address) - 1
                while self._by_address[index] is not allocation:
                    index -= 1
                del self._by_address[index]

    def find(self, handle: int, node: int = abi.KFD_NODE) -> Allocation:
        allocation = self._by_handle.get(handle)
        if not allocation or allocation.node != node:
            raise OSError(errno.EINVAL if node == abi.KFD_NODE else errno.ENOENT, "no such handle")
        return allocation

    def at_offset(self, mmap_offset: int) -> Allocation:
        allocation = self._by_handle.get(mmap_offset >> _OFFSET_BITS)
        if not allocation or allocation.mmap_offset != mmap_offset:
            raise OSError(errno.EINVAL, "no such allocation")
        return allocation

    def containing(self, address: int, size: int = 1) -> Allocation | None:
        with self._lock:
            index = bisect_right(self._by_address, address, key=_address)
            before = self._by_address[index - 1] if index else None
        return before if before and address + size <= before.address + before.size else None
