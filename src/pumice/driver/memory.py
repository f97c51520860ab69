"""A process's allocations. A GPU address is the CPU's, so this only keeps account of them."""

import errno
import threading
from bisect import bisect_right, insort
from itertools import count
from operator import attrgetter

from pumice.driver.gpu import Gpu
from pumice.driver.uapi import MemoryFlag
from pumice.native import abi

PAGE = 1 << abi.PAGE_BITS
ADDRESS_LIMIT = 1 << abi.ADDRESS_BITS
_OFFSET_BITS = 16  # an mmap offset is a handle with room for a doorbell's place below it
_address = attrgetter("address")


class Allocation:
    def __init__(self, handle: int, gpu: Gpu, address: int, size: int, flags: int) -> None:
        self.handle = handle
        self.gpu = gpu
        self.address = address
        self.size = size
        self.flags = flags
        self.mapped_to: set[int] = set()  # GPU ids
        self.has_view = False  # the CPU has mapped it

    @property
    def mmap_offset(self) -> int:
        return self.handle << _OFFSET_BITS


def check_range(address: int, size: int) -> None:
    if not size or address % PAGE or address + size > ADDRESS_LIMIT:
        raise OSError(errno.EINVAL, "not a range of pages")


class Memory:
    def __init__(self) -> None:
        self._lock = threading.Lock()  # code is looked up on other connections
        self._handles = count(1)
        self._by_handle: dict[int, Allocation] = {}
        self._by_address: list[Allocation] = []

    def allocate(self, gpu: Gpu, address: int, size: int, flags: int) -> Allocation:
        check_range(address, size)
        if flags & MemoryFlag.VRAM:
            gpu.charge(size)
        allocation = Allocation(next(self._handles), gpu, address, size, flags)
        with self._lock:
            self._by_handle[allocation.handle] = allocation
            insort(self._by_address, allocation, key=_address)
        return allocation

    def free(self, allocation: Allocation) -> None:
        if allocation.flags & MemoryFlag.VRAM:
            allocation.gpu.charge(-allocation.size)
        with self._lock:
            del self._by_handle[allocation.handle]
            index = bisect_right(self._by_address, allocation.address, key=_address) - 1
            while self._by_address[index] is not allocation:
                index -= 1
            del self._by_address[index]

    def free_all(self) -> None:
        for allocation in reversed(list(self._by_address)):
            self.free(allocation)

    def __getitem__(self, handle: int) -> Allocation:
        if handle not in self._by_handle:
            raise OSError(errno.EINVAL, "no such allocation")
        return self._by_handle[handle]

    def at_offset(self, mmap_offset: int) -> Allocation:
        return self[mmap_offset >> _OFFSET_BITS]

    def containing(self, address: int) -> Allocation | None:
        with self._lock:
            index = bisect_right(self._by_address, address, key=_address)
            before = self._by_address[index - 1] if index else None
        return before if before and address < before.address + before.size else None
