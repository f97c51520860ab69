"""What the launcher shares with the driver and with PTX. `native/abi/cuda_abi.h` explains it."""

from ctypes import Structure, c_int32, c_int64, c_uint8, c_uint32, c_uint64

from pumice.native.abi import CodeKey, fields

WARP = 32
ANY_SIZE = 0xFFFFFFFF
MOST_ARGUMENTS, WATCHED_ARGUMENTS = 3584, 64
BOUNDED_ARGUMENTS = 16
LEAF_BITS, ROOT_OFFSET = 30, 1 << 18
PAGE_OF_NVIDIA, PAGE_OF_HOST = 1, 2
CALL_SLOTS = 1024
PACKET_GRID, PACKET_SCRATCH, PACKET_LDS = 12, 24, 28
CHANGE_ALLOCATE, CHANGE_FREE, CHANGE_FORGET, CHANGE_COOPERATE = range(4)


class Variant(Structure):
    _fields_ = (
        ("size", c_uint32 * 3),
        *fields(c_uint32, "is_ragged is_flat lds_size scratch_size heeds_failures"),
        *fields(c_uint32, "checks_bounds resident"),
        *fields(c_uint64, "pointers aligned on_host multiples"),
    )


class Request(Structure):
    _fields_ = (("key", CodeKey), ("variant", Variant), ("kernarg", c_uint64))


class Translation(Structure):
    _fields_ = (
        *fields(c_uint64, "entry arguments shared multiples"),
        ("code_offset", c_int32),
        *fields(c_uint32, "code_size kernarg_size threads extra_lds carveout"),
        *fields(c_uint8, "is_internal can_fail checks_pages calls_host"),
    )


class Bounds(Structure):
    _fields_ = fields(c_uint64, "start size")


class Launch(Structure):
    _fields_ = (
        *fields(c_uint64, "entry kernarg packet queue dispatch_id"),
        *fields(c_uint64, "pages failed fault tickets calls"),
        *fields(c_uint32, "serial follows_fallible"),
        ("follows_any", c_uint64),
        ("code_bounds", Bounds),
        ("bounds", Bounds * BOUNDED_ARGUMENTS),
        ("packet_copy", c_uint8 * 64),
        ("kernarg_copy", c_uint8 * MOST_ARGUMENTS),
    )


class Fault(Structure):
    _fields_ = (
        *fields(c_uint32, "is_set serial kind wave lane"),
        ("block", c_uint32 * 3),
        ("offset", c_int64),
        ("address", c_uint64),
        ("running", c_uint32),
    )


class Call(Structure):
    _fields_ = (
        *fields(c_uint64, "asked answered address value expected"),
        *fields(c_uint32, "atomic size"),
    )


class Tickets(Structure):
    _fields_ = (("next", c_uint64), ("uses", c_uint64 * CALL_SLOTS))


def argument_at(offset: int) -> int | None:
    """Which qword of the arguments lies at an offset in the launch."""
    index = (offset - Launch.kernarg_copy.offset) // 8
    return index if index >= 0 else None
