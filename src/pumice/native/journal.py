"""What the observers tell the driver. `abi/journal.h` explains each part."""

from ctypes import Structure, c_char, c_int32, c_int64, c_uint32, c_uint64
from enum import IntEnum, auto

from pumice.native.abi import fields

HOST_FRAMES, DEVICE_FRAMES, INSTRUCTION_CLASSES = 32, 8, 8
SPACE_REGISTER = 4


class Entry(IntEnum):
    FINDING = 0
    SPAN = auto()
    REACHES = auto()
    ARRAYS = auto()
    ALLOCATOR = auto()
    DATA_LOADS = auto()


class Problem(IntEnum):
    OUT_OF_BOUNDS = 0
    USE_AFTER_FREE = auto()
    HOST_POINTER = auto()
    UNINITIALIZED = auto()
    RACE = auto()
    BARRIER = auto()
    LEAK = auto()
    UNCHECKED = auto()
    WAIT = auto()
    HAZARD = auto()
    LANE = auto()
    NAN = auto()
    HOST_RACE = auto()
    API = auto()


class Cause(IntEnum):
    NONE = 0
    UNORDERED = auto()
    NO_RELEASE = auto()
    NO_ACQUIRE = auto()
    NARROW_SCOPE = auto()
    NON_COHERENT = auto()
    LANES = auto()
    LOST_UPDATE = auto()
    DEVICE_MEMORY = auto()
    DEAD_SOURCE = auto()
    FAILED_CALL = auto()
    FAILED_LAUNCH = auto()
    DROPPED_ATOMIC = auto()
    DEEP_STACK = auto()
    MISALIGNED = auto()
    WRAPPED_INDEX = auto()
    WRAPPED_GRID = auto()


class Lapse(IntEnum):
    UNFINISHED = 0
    STOPPED = auto()
    NO_TOOL = auto()
    POOL = auto()


class Action(IntEnum):
    NONE = 0
    LOAD = auto()
    STORE = auto()
    ATOMIC = auto()
    BRANCH = auto()
    ADDRESS = auto()
    WAIT = auto()
    SKIP = auto()
    END = auto()
    CALL = auto()
    COMPUTE = auto()
    SHUFFLE = auto()
    CUT = auto()


class AreaKind(IntEnum):
    ALLOCATION = 0
    VARIABLE = auto()
    DEVICE_HEAP = auto()
    BLOCK = auto()


class HostStack(Structure):
    _fields_ = (
        ("returns", c_uint64 * HOST_FRAMES),
        ("call", c_char * 44),
        ("line", c_uint32),
        ("file", c_char * 208),
    )


class Event(Structure):
    _fields_ = (
        ("kernel_object", c_uint64),
        ("pcs", c_uint64 * DEVICE_FRAMES),
        *fields(c_uint32, "action queue gpu"),
        *fields(c_uint32 * 3, "workgroup workitem"),
        ("host", HostStack),
    )


class Area(Structure):
    _fields_ = (*fields(c_uint64, "base size kind"), *fields(HostStack, "made freed"))


class Finding(Structure):
    _fields_ = (
        *fields(c_uint32, "problem space size is_same_launch lapse cause"),
        ("address", c_uint64),
        ("count", c_int64),
        ("error", c_char * 48),
        *fields(Event, "event other"),
        ("area", Area),
        ("mark", c_uint64),
    )


class Tally(Structure):
    _fields_ = (
        ("instructions", c_uint64 * INSTRUCTION_CLASSES),
        *fields(c_uint64, "active_lanes lanes loaded stored lds_loaded lds_stored"),
        *fields(c_uint64, "bank_conflicts waves"),
    )


class Span(Structure):
    _fields_ = (
        *fields(c_uint64, "start end kernel_object bytes"),
        *fields(c_uint32, "gpu queue"),
        *fields(c_uint32 * 3, "grid workgroup_size"),
        ("tally", Tally),
    )


class Reach(Structure):
    _fields_ = fields(c_uint64, "pc low high base size")


class ArraySite(Structure):
    _fields_ = (
        ("pc", c_uint64),
        *fields(c_uint32, "space is_second base size"),
        ("next", c_int32),
        ("has_hit", c_uint32),
        ("outside", c_uint64),
    )


class GdbImage(Structure):
    _fields_ = (*fields(c_uint64, "base text_address text_size"), ("path", c_char * 512))
