"""Buffers: GPU memory that frees itself, from a pool, since each mapping costs several ioctls."""

import ctypes
import os
import threading
from collections import defaultdict, deque
from contextlib import suppress
from typing import Any

from pumice.errors import Error
from pumice.native.uapi import MemoryFlag
from pumice.runtime.thunk.kfd import PAGE, Mapping, Thunk
from pumice.runtime.thunk.nodes import native_library
from pumice.runtime.thunk.topology import Agent

_LARGEST_KEPT, _MOST_KEPT = 1 << 20, 32 << 20


class Buffer:
    """NumPy can wrap one, and then keeps it alive."""

    def __init__(
        self, pool: "Pool", mapping: Mapping, size: int, kind: MemoryFlag, is_reusable: bool
    ) -> None:
        self.address = mapping.address
        self.size = size
        self._returned = pool.returned
        self._remains = mapping, kind, is_reusable

    def __del__(self) -> None:
        # This may run in any thread, in the middle of anything, so it takes no lock.
        self._returned.append(self._remains)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "shape": (self.size,),
            "typestr": "|u1",
            "data": (self.address, False),
        }

    def view(self) -> memoryview:
        """Good for as long as the buffer is."""
        return memoryview((ctypes.c_char * self.size).from_address(self.address)).cast("B")


class Pool:
    def __init__(self, thunk: Thunk, agent: Agent) -> None:
        self.thunk = thunk
        self.agent = agent
        self.returned: deque[tuple[Mapping, MemoryFlag, bool]] = deque()
        self._kept: dict[tuple[MemoryFlag, int], list[Mapping]] = defaultdict(list)
        self._kept_size = 0
        self._lock = threading.Lock()

    def allocate(
        self, size: int, kind: MemoryFlag = MemoryFlag.USERPTR, is_reusable: bool = True
    ) -> Buffer:
        """Zeroed memory. What held code is not reused, so that its translations go with it."""
        pages = max(size + -size % PAGE, PAGE)
        self.collect()
        with self._lock:
            kept = self._kept.get((kind, pages))
            mapping = kept.pop() if kept else None
            self._kept_size -= pages * bool(mapping)
        if mapping:
            ctypes.memset(mapping.address, 0, pages)
        return Buffer(self, mapping or self._map(pages, kind), size, kind, is_reusable)

    def allocate_array(self, size: int, kind: MemoryFlag, is_zeroed: bool) -> Buffer:
        """`pumice check` is told of it, and it then gets pages of its own."""
        if self.thunk.is_hardware or not native_library().pumice_is_checking():
            return self.allocate(size, kind)
        self.collect()
        buffer = Buffer(self, self._map(max(size, 1), kind), size, kind, is_reusable=False)
        arguments = ctypes.c_void_p(buffer.address), ctypes.c_size_t(size), not is_zeroed
        native_library().pumice_check_array(*arguments)
        return buffer

    def _map(self, size: int, kind: MemoryFlag) -> Mapping:
        for _ in range(2 if size < 1 << 47 else 0):
            with suppress(MemoryError):
                return self.thunk.allocate(self.agent, size, kind)
            self.trim()
        if MemoryFlag.VRAM not in kind:
            raise Error(f"the host is out of memory: cannot allocate {size:,} bytes")
        free, total = self.thunk.available(self.agent), self.agent.vram_size
        raise Error(
            f"the device is out of memory: {size:,} bytes are wanted, and {free:,} of "
            f"{total:,} are free"
        )

    def collect(self) -> None:
        """Take back the buffers that have died."""
        while self.returned and self.thunk.pid == os.getpid():
            with self._lock:
                if not self.returned:
                    return
                mapping, kind, is_reusable = self.returned.popleft()
                if is_reusable and mapping.size <= min(_LARGEST_KEPT, _MOST_KEPT - self._kept_size):
                    self._kept[kind, mapping.size].append(mapping)
                    self._kept_size += mapping.size
                else:
                    self.thunk.free(mapping)

    def trim(self) -> None:
        """Give the driver back all that is unused."""
        self.collect()
        with self._lock:
            kept, self._kept, self._kept_size = self._kept, defaultdict(list), 0
        for mappings in kept.values():
            for mapping in mappings:
                self.thunk.free(mapping)
