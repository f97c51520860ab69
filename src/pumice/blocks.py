"""Lets an allocator show `pumice check` its blocks. Without the checker these calls do nothing.

This file also runs in Pythons that have no Pumice installed, so it imports nothing of it.
"""

import ctypes
import os
import sys
from ctypes import c_size_t, c_void_p

_LIBRARY = ctypes.PyDLL(None)  # which keeps the interpreter's lock, and so the order of the calls
_IS_PRESENT = hasattr(_LIBRARY, "pumice_check_allocated")
_NOT_THE_USERS = ("<", os.path.dirname(os.__file__), os.path.dirname(__file__) or "<")  # noqa: PTH120


def _caller() -> tuple[bytes, int]:
    """The innermost line that is neither Python's, an installed package's nor Pumice's."""
    frame = sys._getframe(2)
    while frame.f_back and (
        (file := frame.f_code.co_filename).startswith(_NOT_THE_USERS) or "-packages/" in file
    ):
        frame = frame.f_back
    return os.fsencode(frame.f_code.co_filename), frame.f_lineno


def redzone() -> int:
    """How many bytes to leave unused after each block, so that an overrun meets no other block."""
    return int(_LIBRARY.pumice_check_redzone()) if _IS_PRESENT else 0


def allocated(address: int, size: int, is_written: bool = False) -> None:
    """Launches from now on may use these bytes, which lie in a pool or in the host's own memory."""
    if _IS_PRESENT:
        _LIBRARY.pumice_check_allocated(c_void_p(address), c_size_t(size), is_written, *_caller())


def freed(address: int) -> None:
    """Launches from now on may not use the block that starts there. Earlier ones still may."""
    if _IS_PRESENT:
        _LIBRARY.pumice_check_freed(c_void_p(address), *_caller())
