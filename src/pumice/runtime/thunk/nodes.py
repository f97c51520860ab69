"""The system calls through which a process reaches KFD: Linux's, or Pumice's stand-ins."""

import ctypes
import os
import threading
from ctypes import c_int, c_long, c_size_t, c_ulong, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from pumice.driver.config import Config
from pumice.driver.instance import Instance
from pumice.isa.targets import DEFAULT_TARGET
from pumice.native import library_path

LIBC = ctypes.CDLL(None, use_errno=True)
_lock = threading.Lock()
_FIRST_TARGETS = DEFAULT_TARGET, "gfx90a"
_own_drivers: list[Instance] = []


class Nodes:
    """`root` is where /sys is to be read: the stand-ins do not reach Python's own `open`."""

    def __init__(
        self, library: Any, prefix: str, root: Path, driver: Instance | None = None
    ) -> None:
        self.own_driver = driver
        self.root = root
        self._open, self._ioctl, self._mmap, self._munmap = (
            library[prefix + name] for name in ("open", "ioctl", "mmap", "munmap")
        )
        self._ioctl.argtypes = c_int, c_ulong, c_void_p
        self._mmap.argtypes = c_void_p, c_size_t, c_int, c_int, c_int, c_long
        self._mmap.restype = c_long
        self._munmap.argtypes = c_void_p, c_size_t

    def open(self, path: str) -> int:
        return _checked(self._open(os.fsencode(path), os.O_RDWR | os.O_CLOEXEC))

    def ioctl(self, fd: int, request: int, argument: Any) -> None:
        _checked(self._ioctl(fd, request, ctypes.addressof(argument)))

    def mmap(
        self, address: int, size: int, protection: int, flags: int, fd: int = -1, offset: int = 0
    ) -> int:
        return _checked(self._mmap(address, size, protection, flags, fd, offset))

    def munmap(self, address: int, size: int) -> None:
        self._munmap(address, size)


def _checked(result: int) -> int:
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


@cache
def native_library() -> Any:
    return (
        LIBC if hasattr(LIBC, "pumice_ioctl") else ctypes.CDLL(str(library_path()), use_errno=True)
    )


def linux_nodes() -> Nodes:
    return Nodes(LIBC, "", Path("/"))


def pumice_nodes(backend: str | None = None) -> Nodes:
    """Under `pumice run` the driver is that run's. Otherwise the process starts its own."""
    with _lock:
        driver = None if os.environ.get("PUMICE_DRIVER") else _own_driver(backend)
    directory = driver.directory if driver else Path(os.environ["PUMICE_DRIVER"])
    native_library().pumice_attach(os.fsencode(directory))
    return Nodes(native_library(), "pumice_", directory, driver)


def _own_driver(backend: str | None) -> Instance:
    """The first caller chooses the back end."""
    if _own_drivers:
        return _own_drivers[0]
    each = Config.choose([DEFAULT_TARGET], backend=backend)  # none has to share its memory
    driver = Instance(each._replace(targets=_FIRST_TARGETS, plugs=True))
    driver.spawn()
    os.register_at_fork(after_in_child=driver.disown)
    _own_drivers.append(driver)
    return driver
