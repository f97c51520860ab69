"""The page that the driver shares with each process, which also shows whether that one lives.

The process maps a locked file and closes it. The lock then lasts exactly as long as the address
space does, as KFD's own state would: through closed descriptors, but not through exec.
"""

import fcntl
import os
from ctypes import sizeof

from pumice.native import abi
from pumice.native.abi import PAGE


class Page:
    def __init__(self) -> None:
        self._ours = os.memfd_create("pumice-process")
        try:
            os.write(self._ours, bytes(sizeof(abi.ProcessPage)).ljust(PAGE, b"\0"))
            self.theirs = os.open(f"/proc/self/fd/{self._ours}", os.O_RDONLY)
        except OSError:
            os.close(self._ours)
            raise
        fcntl.flock(self.theirs, fcntl.LOCK_EX)

    def close(self) -> None:
        os.close(self._ours)

    def write(self, field: str, value: int) -> None:
        place = getattr(abi.ProcessPage, field)
        os.pwrite(self._ours, value.to_bytes(place.size, "little"), place.offset)

    def tell_eviction(self, is_evicted: bool, evicted_time: int) -> None:
        self.write("evicted_time", evicted_time)
        self.write("is_evicted", is_evicted)

    def wait_for_end(self) -> None:
        fcntl.flock(self._ours, fcntl.LOCK_SH)

    def has_ended(self) -> bool:
        try:
            fcntl.flock(self._ours, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True
