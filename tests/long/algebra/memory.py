"""GPU buffers that end where mapped memory ends."""

from ctypes import CDLL, Structure, byref, c_int, c_size_t, c_uint64, c_void_p

import numpy as np

SLOTS = 20  # two for each array: itself, and the pointers to a batch
SLOT_SIZE = 16 << 20
PINNED = DEVICE = 1
READ_WRITE = 3
ANY_DIRECTION = 4


class Fault(Exception):
    """HIP has returned an error. After a kernel's fault, so will every later call."""


class Properties(Structure):
    _fields_ = (
        ("type", c_int),
        ("handle_type", c_int),
        ("location", c_int * 2),
        ("unused", c_uint64 * 2),
    )


class Memory:
    """Slots of mapped memory, each followed by as much that is reserved and never mapped."""

    def __init__(self):
        self.library = CDLL("libamdhip64.so")
        start, size, zero = c_void_p(), c_size_t(SLOT_SIZE), c_size_t(0)
        whole = c_size_t(2 * SLOTS * SLOT_SIZE)
        self.hip("hipMemAddressReserve", byref(start), whole, zero, None, zero)
        self.ends = [start.value + (2 * slot + 1) * SLOT_SIZE for slot in range(SLOTS)]
        properties, access = Properties(PINNED, 0, (DEVICE, 0)), (c_int * 3)(DEVICE, 0, READ_WRITE)
        for end in self.ends:
            handle, slot = c_void_p(), c_void_p(end - SLOT_SIZE)
            self.hip("hipMemCreate", byref(handle), size, byref(properties), zero)
            self.hip("hipMemMap", slot, size, zero, handle, zero)
            self.hip("hipMemSetAccess", slot, size, access, c_size_t(1))

    def hip(self, function, *arguments):
        if error := getattr(self.library, function)(*arguments):
            raise Fault(f"{function} returned {error}")

    def _copy(self, target, source, size):
        self.hip("hipMemcpy", c_void_p(target), c_void_p(source), c_size_t(size), ANY_DIRECTION)

    def put(self, slot, values):
        assert values.nbytes <= SLOT_SIZE, "the size is too large"
        address = self.ends[slot] - values.nbytes
        self._copy(address, values.ctypes.data, values.nbytes)
        return address

    def get(self, slot, count, dtype):
        """The slot's last values."""
        values = np.empty(count, dtype)
        self._copy(values.ctypes.data, self.ends[slot] - values.nbytes, values.nbytes)
        return values
