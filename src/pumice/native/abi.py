"""What the C library shares with the driver and with generated code. `abi/abi.h` explains it."""

from ctypes import (
    Structure,
    c_char,
    c_int32,
    c_int64,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    sizeof,
)
from enum import IntEnum, auto
from typing import Any

STRESS_BITS, RAMPS, RAMP_REGISTERS, PROBES, SCALAR_FILE, LANE_BITS = 136, 144, 8, 8336, 13456, 6
FIRST_VGPR, FIRST_NAN_ORIGIN = 256, 64
LDS_MARGIN, PAGE_BITS, ADDRESS_BITS = 3 << 19, 12, 47
PAGE = 1 << PAGE_BITS
BUDGET, BARRIER_COST = 100000, 8
BLOCK_ENDED, PC_WAVE_SHIFT = 0xFFFFFFFF, 26
PAGE_IS_SHARED, PREFETCHERS, TRACE_PREFETCHERS, RUN_SLOTS = 0x80, 56, 224, 256
COUNTER_WAITS, COUNTER_RELEASES, COUNTER_INVALIDATIONS = 13, 14, 15
POLL_COST = 10_000
SCALAR_SHADOWS, MODE_SHADOWED = 256, 1 << 28
INFO_WAVE_SHIFT, INFO_FIRST_SHIFT, PACKED_ID_BITS, LDS_GRANULE = 6, 31, 10, 512
NO_GUARD, EXEC_GUARD = -1, -2
UNIT_GUARDS = 2
FACT_CONSTANT, FACT_RAMP, FACT_ACTIVE_RAMP, FACT_STORED_RAMP, FACT_PAIR = range(5)
KFD_NODE = 1
MOST_GPUS, MOST_QUEUES = 32, 1024
NO_SGPR, NO_LANE = 36, 64
MAX_WAVES, PATH_SAMPLES, PATH_STEPS, SHAPE_WORDS = 32, 5, 512, 6
PART_SETTING, PART_OPTION, PART_NAME = range(0x100, 0x103)


def fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


def ramp_registers(vgpr: int) -> range:
    start = RAMPS + RAMP_REGISTERS * vgpr
    return range(start, start + 1 + LANE_BITS)


def access_kind(space: int, size: int, atomic: int) -> int:
    return space | size << 8 | atomic << 16


class LdsLoad(Structure):
    _fields_ = (("strides", c_int64 * 6), ("pc", c_int32), *fields(c_uint32, "size how"))


class Run(Structure):
    _fields_ = fields(c_uint64, "start end")


class WaveIds(Structure):
    _fields_ = (("bases", c_uint32 * 3), ("number", c_uint32))


class Wave(Structure):
    """Up to the registers."""

    _fields_ = (
        *fields(c_uint64, "entry lds variant version"),
        *fields(c_uint32, "lds_size scratch_size size pc block budget guard_site at_barrier"),
        *fields(c_uint64, "runs scratch scratch_capacity next_free"),
        ("counters", c_uint64 * 16),
        *fields(c_uint32, "awaits patience"),
        *fields(c_uint64, "observed debugged is_tainted last_addresses tallies follower leader"),
        *fields(c_uint64, "running ids last_ids neighbour leapt_to"),
        *fields(c_uint32, "is_alone resumed_at paused_at is_workgroup streams"),
    )


SCALARS_OFFSET = -(-sizeof(Wave) // 64) * 64
VECTORS_OFFSET = SCALARS_OFFSET + 4 * SCALAR_FILE


class UnitHeader(Structure):
    _fields_ = (
        *fields(c_uint32, "op_count block_count entry_block"),
        ("code_offset", c_int32),
        *fields(c_uint32, "code_size may_poll"),
        ("given", c_uint16 * 2),
        ("tally", c_uint32),
    )


class Op(Structure):
    _fields_ = (("key", c_uint64), ("operands", c_uint32 * 8), *fields(c_int32, "offset end"))


class Block(Structure):
    _fields_ = (
        *fields(c_uint32, "first count next target cost"),
        ("is_return_point", c_uint16),
        *fields(c_uint8, "awaits_others polls"),
    )


class VersionHeader(Structure):
    _fields_ = fields(c_uint32, "fact_count has_barrier starts_plainly size")


class TraceHeader(Structure):
    _fields_ = (("shape", c_uint32 * SHAPE_WORDS), *fields(c_uint32, "size stored"))


class BlockEntry(Structure):
    _fields_ = fields(c_uint32, "first count enterable")


class Fact(Structure):
    _fields_ = (*fields(c_uint32, "kind number unknown"), ("strides", c_uint32 * LANE_BITS))


class Blob(Structure):
    _fields_ = fields(c_uint32, "code_size import_count")


class Import(Structure):
    _fields_ = (("slot", c_uint32), ("name", c_char * 28))


class Request(IntEnum):
    HELLO = 0
    IOCTL = auto()
    MMAP = auto()
    EVENT_PAGE = auto()
    KERNEL = auto()
    UNIT = auto()
    VERSION = auto()
    TRACE = auto()
    REPORT = auto()
    RECALL = auto()
    REMEMBER = auto()
    UNMAPPED = auto()
    RESTORE = auto()
    SYSFS = auto()
    CUDA = auto()
    JOURNAL = auto()
    LOADED = auto()
    TALLIES = auto()
    PLUG = auto()
    STOP = auto()


class Order(IntEnum):
    DONE = len(Request)
    READ = auto()
    WRITE = auto()
    MOVE_TO_FILE = auto()
    VIEW_FILE = auto()
    KEEP_FILE = auto()
    SEND_FILE = auto()
    BACKEND = auto()
    PRINT = auto()
    MAP = auto()
    UNMAP = auto()
    ALLOW = auto()
    FORBID = auto()
    ALIAS = auto()
    FORGET_CODE = auto()
    HANDLERS = auto()
    START_QUEUE = auto()
    STOP_QUEUE = auto()
    UPDATE_QUEUE = auto()


class Message(Structure):
    _fields_ = (("kind", c_uint32), ("value", c_int32), *fields(c_uint64, "address size length"))


class Queue(IntEnum):
    AQL = 0
    SDMA = auto()
    PM4 = auto()


class Tier(IntEnum):
    AUTO = 0
    THREADED = auto()
    COMPILED = auto()
    TRACED = auto()


class Tool(IntEnum):
    NONE = 0
    CHECK = auto()
    CHECK_LEAKS = auto()
    TRACE = auto()
    PROFILE = auto()


class Settings(Structure):
    _fields_ = (
        *fields(c_uint32, "process threads tier stress"),
        ("timeout", c_uint64),
        *fields(c_uint32, "uses_cuda tool shuffles tallies debugs"),
        ("seed", c_uint64),
    )


class ProcessPage(Structure):
    _fields_ = (("evicted_time", c_uint64), *fields(c_uint32, "is_evicted xnack_gpus"))


class Extent(Structure):
    _fields_ = fields(c_uint64, "address size")


class QueueSetup(Structure):
    _fields_ = (
        *fields(c_uint64, "ring read_index write_index save_area"),
        *fields(c_uint32, "ring_size kind gpu gpu_id lds_size resident_waves"),
        *fields(c_uint32, "priority generation compute_units xccs cache_line lds_banks"),
    )


class CodeKey(Structure):
    _fields_ = (("address", c_uint64), *fields(c_uint32, "gpu_id wave_size mode code_epoch"))


class Shader(Structure):
    _fields_ = fields(c_uint32, "wave_size rsrc1 rsrc2")


class Kernel(Structure):
    _fields_ = (
        ("entry", c_uint64),
        *fields(c_uint32, "wave_size mode"),
        *fields(c_uint16, "vgprs preload_offset"),
        *fields(c_uint8, "preload_count id_count packs_ids is_internal has_ids_in_ttmps"),
        ("named_barriers", c_uint8),
        *fields(
            c_uint8, "scratch_descriptor dispatch_pointer queue_pointer kernarg_pointer dispatch_id"
        ),
        *fields(c_uint8, "scratch_size preload"),
        ("workgroup_id", c_uint8 * 3),
        ("workgroup_info", c_uint8),
    )


class Layout(Structure):
    _fields_ = (("count", c_uint32), ("strides", c_uint32 * LANE_BITS * 3))


HEAT_COLD, HEAT_WARM, HEAT_HOT = range(3)
WARM_STEPS = 4


class BlockProfile(Structure):
    _fields_ = fields(c_uint32, "runs partial refused")


class Profile(Structure):
    _fields_ = (("key", CodeKey), ("unit", UnitHeader), ("layout", Layout), ("heat", c_uint32))


class Fault(IntEnum):
    UNMAPPED = 0
    SCRATCH = auto()
    MISALIGNED = auto()
    NO_CODE = auto()
    TRAP = auto()
    INSTRUCTION = auto()
    PACKET = auto()
    COPY_PACKET = auto()
    DIMENSIONS = auto()
    WORKGROUP_SIZE = auto()
    LDS_SIZE = auto()
    TRANSLATION = auto()
    TIMEOUT = auto()
    BACKEND = auto()
    COMMAND = auto()


class PathStep(Structure):
    _fields_ = (*fields(c_uint32, "wave block"), ("exec", c_uint64))


class Path(Structure):
    _fields_ = (*fields(c_uint32, "length instructions"), ("steps", PathStep * PATH_STEPS))


class TraceRequest(Structure):
    _fields_ = (
        ("key", CodeKey),
        ("unit", UnitHeader),
        ("layout", Layout),
        ("untraced", c_uint32),
        ("shape", c_uint32 * SHAPE_WORDS),
        ("ids", WaveIds * MAX_WAVES),
        ("path_count", c_uint64),
        ("paths", Path * PATH_SAMPLES),
    )


class Report(Structure):
    _fields_ = (
        *fields(c_uint32, "fault gpu_id code_epoch"),
        ("workgroup", c_uint32 * 3),
        *fields(c_uint32, "wave lane"),
        *fields(c_uint64, "kernel_object pc address has_no_descriptor"),
    )


class WavePosition(Structure):
    _fields_ = (("pc", c_uint64), ("workgroup", c_uint32 * 3), *fields(c_uint32, "wave at_barrier"))


class Part(Structure):
    _fields_ = fields(c_uint32, "kind size")


class Counters(Structure):
    _fields_ = (
        *fields(c_uint64, "dispatches cpu_fallbacks traced_workgroups"),
        ("hooks", c_uint64 * 2),
    )
