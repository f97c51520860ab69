"""The list of loaded code objects that ROCr keeps for debuggers. The driver finds DWARF by it."""

import ctypes
import os
import threading
import weakref
from collections import deque
from ctypes import Structure, c_char_p, c_uint64


class _Link(Structure):
    """glibc's link_map."""

    _fields_ = (("bias", c_uint64), ("name", c_char_p), ("dynamic", c_uint64), ("next", c_uint64))


class DebugList:
    """Links are never taken out, since the driver may be following them. Idle ones are reused."""

    def __init__(self) -> None:
        self._head = (c_uint64 * 5)(1)  # an r_debug: its version, then the first link
        self.address = ctypes.addressof(self._head)
        self._links: list[_Link] = []
        self._idle: deque[_Link] = deque()
        self._lock = threading.Lock()

    def add(self, owner: object, bias: int, data: bytes) -> None:
        """For as long as `owner` lives."""
        with self._lock:
            if not self._idle:
                self._links.append(_Link(next=self._head[1]))
                self._head[1] = ctypes.addressof(self._links[-1])
                self._idle.append(self._links[-1])
            link = self._idle.popleft()
        offset = ctypes.cast(c_char_p(data), ctypes.c_void_p).value
        link.name = f"memory://{os.getpid()}#offset={offset}&size={len(data)}".encode()
        link.bias = bias
        weakref.finalize(owner, self._drop, link, data).atexit = False

    def _drop(self, link: _Link, kept_alive: bytes) -> None:
        link.bias = 0
        self._idle.append(link)
