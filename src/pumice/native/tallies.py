"""What waves count for coverage and the profile. `abi/tallies.h` explains each part."""

from ctypes import Structure, c_int32, c_uint32, c_uint64

from pumice.native.abi import fields


class BlockTally(Structure):
    _fields_ = fields(c_uint64, "waves lanes diverted splits")


class Traffic(Structure):
    _fields_ = (
        *fields(c_uint64, "loaded stored coalesced in_cache_lines"),
        *fields(c_uint64, "lds_loaded lds_stored scratch_loaded scratch_stored scalar_loaded"),
        *fields(c_uint64, "bank_conflicts atomics"),
    )


class TrafficTally(Structure):
    _fields_ = (*fields(Traffic, "total before"), *fields(c_uint64, "run is_compiled"))


class TallyKey(Structure):
    _fields_ = (
        ("entry", c_uint64),
        *fields(c_uint32, "unit workgroup_size lds_size"),
        ("call", c_int32),
        *fields(c_uint64, "kernel_object caller"),
    )


class UnitTally(Structure):
    _fields_ = (("key", TallyKey), *fields(c_uint64, "self next launches"))
