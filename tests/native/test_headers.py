"""What the C library knows of ROCm's and Linux's interfaces, against their own headers."""

import re

from scripts.build_native import NATIVE

IOCTLS = "CREATE_QUEUE CREATE_EVENT DESTROY_EVENT SET_EVENT RESET_EVENT WAIT_EVENTS ACQUIRE_VM SVM"
# Ours, and what it must equal. `ours::` holds the library's headers.
NUMBERS = {
    "PACKET_VENDOR": "HSA_PACKET_TYPE_VENDOR_SPECIFIC",
    "PACKET_INVALID": "HSA_PACKET_TYPE_INVALID",
    "PACKET_DISPATCH": "HSA_PACKET_TYPE_KERNEL_DISPATCH",
    "PACKET_AND": "HSA_PACKET_TYPE_BARRIER_AND",
    "PACKET_OR": "HSA_PACKET_TYPE_BARRIER_OR",
    "BARRIER_BIT": "1 << HSA_PACKET_HEADER_BARRIER",
    "FORMAT_BARRIER_VALUE": "HSA_AMD_PACKET_TYPE_BARRIER_VALUE",
    **{f"CONDITION_{each}": f"HSA_SIGNAL_CONDITION_{each}" for each in ("EQ", "NE", "LT")},
    "CONDITION_GE": "HSA_SIGNAL_CONDITION_GTE",
    "AMD_QUEUE_READ_INDEX": "offsetof(amd_queue_t, read_dispatch_id)",
    **{f"KFD_{each}": f"_IOC_NR(AMDKFD_IOC_{each})" for each in IOCTLS.split()},
    **{f"KFD_EVENT_{each}": f"KFD_IOC_EVENT_{each}" for each in ("SIGNAL", "MEMORY")},
    "KFD_EVENT_DEBUG": "KFD_IOC_EVENT_DEBUG_EVENT",
    **{f"KFD_WAIT_{e}": f"KFD_IOC_WAIT_RESULT_{e}" for e in ("COMPLETE", "TIMEOUT", "FAIL")},
    "ERROR_WAVE_TRAP": "EC_QUEUE_WAVE_TRAP",
    "ERROR_ILLEGAL_INSTRUCTION": "EC_QUEUE_WAVE_ILLEGAL_INSTRUCTION",
    "ERROR_MEMORY_VIOLATION": "EC_QUEUE_WAVE_MEMORY_VIOLATION",
    "ERROR_DIMENSIONS": "EC_QUEUE_PACKET_DISPATCH_DIM_INVALID",
    "ERROR_LDS_SIZE": "EC_QUEUE_PACKET_DISPATCH_GROUP_SEGMENT_SIZE_INVALID",
    "ERROR_CODE": "EC_QUEUE_PACKET_DISPATCH_CODE_INVALID",
    "ERROR_PACKET": "EC_QUEUE_PACKET_UNSUPPORTED",
    "ERROR_WORKGROUP_SIZE": "EC_QUEUE_PACKET_DISPATCH_WORK_GROUP_SIZE_INVALID",
}
# A field is `name`, or `ours=theirs`.
STRUCTS = [
    (
        "amd_signal",
        "amd_signal_t",
        "kind value event_mailbox_ptr event_id start_ts end_ts queue_ptr",
    ),
    (
        "packet",
        "hsa_kernel_dispatch_packet_t",
        "header setup workgroup_size=workgroup_size_x grid_size=grid_size_x private_segment_size "
        "group_segment_size kernel_object kernarg_address completion_signal",
    ),
    ("packet", "hsa_barrier_and_packet_t", "dependencies=dep_signal completion_signal"),
    ("packet", "hsa_amd_barrier_value_packet_t", "signal value mask condition=cond"),
    (
        "kfd_ioctl_create_event_args",
        None,
        "event_page_offset event_trigger_data event_type auto_reset event_id event_slot_index",
    ),
    ("kfd_ioctl_wait_events_args", None, "events_ptr num_events wait_for_all timeout wait_result"),
    ("kfd_event_data", None, "memory_exception_data last_event_age=signal_event_data event_id"),
    (
        "kfd_memory_exception_data",
        "kfd_hsa_memory_exception_data",
        "not_present=failure.NotPresent no_execute=failure.NoExecute va gpu_id",
    ),
    ("kfd_context_save_area_header", None, "err_payload_addr err_event_id"),
]
PRELUDE = """
#include <cstddef>
#include <cstdint>
#include <stdbool.h>
#define _Atomic
#define _Static_assert static_assert
namespace ours {
#include "abi/hsa.h"
#include "abi/hsa_tables.h"
#include "abi/kfd.h"
}
#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa_api_trace.h>
#include <linux/kfd_ioctl.h>
"""


def facts():
    yield from (f"ours::{name} == ({value})" for name, value in NUMBERS.items())
    for name, theirs, fields in STRUCTS:
        if not theirs:
            yield f"sizeof(ours::{name}) == sizeof({name})"
        for field in fields.split():
            mine, _, other = field.partition("=")
            yield f"offsetof(ours::{name}, {mine}) == offsetof({theirs or name}, {other or mine})"
    slots = re.findall(r"SLOT_(\w+)", (NATIVE / "abi/hsa_tables.h").read_text())
    assert len(slots) > 20
    for name in slots:
        table = "AmdExtTable" if name.startswith("hsa_amd_") else "CoreApiTable"
        yield f"offsetof({table}, {name}_fn) == sizeof(ours::api_table) + 8 * ours::SLOT_{name}"
    yield "offsetof(ours::api_table, size) == offsetof(ApiTableVersion, minor_id)"


def test_numbers_structs_and_slots_are_rocms_and_linuxs(rocm):
    source = PRELUDE + "".join(f"static_assert({fact});\n" for fact in facts())
    flags = "-fsyntax-only", "-w", "-DAMD_INTERNAL_BUILD", f"-I{NATIVE}", "-I/usr/include/hsa"
    assert rocm.tool("g++", *flags, "-x", "c++", "-", input=source) == ""
