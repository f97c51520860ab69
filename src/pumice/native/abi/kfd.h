/* The part of Linux's KFD interface that is handled inside the process. */
#pragma once

#include <stdint.h>

enum { KFD_CREATE_EVENT = 8, KFD_DESTROY_EVENT, KFD_SET_EVENT, KFD_RESET_EVENT, KFD_WAIT_EVENTS };
enum { KFD_CREATE_QUEUE = 0x02, KFD_ACQUIRE_VM = 0x15, KFD_SVM = 0x20 };
enum { KFD_EVENT_SIGNAL = 0, KFD_EVENT_DEBUG = 5, KFD_EVENT_MEMORY = 8 };
enum { KFD_WAIT_COMPLETE, KFD_WAIT_TIMEOUT, KFD_WAIT_FAIL };

struct kfd_ioctl_create_event_args {
    uint64_t event_page_offset;
    uint32_t event_trigger_data, event_type, auto_reset, node_id, event_id, event_slot_index;
};

struct kfd_memory_exception_data {
    uint32_t not_present, read_only, no_execute, imprecise;
    uint64_t va;
    uint32_t gpu_id, error_type;
};

struct kfd_event_data {
    union {
        struct kfd_memory_exception_data memory_exception_data;
        uint64_t last_event_age;
    };
    uint64_t kfd_event_data_ext;
    uint32_t event_id, pad;
};

struct kfd_ioctl_wait_events_args {
    uint64_t events_ptr;
    uint32_t num_events, wait_for_all, timeout, wait_result;
};

/* The start of a queue's context save area, which says where its errors go. */
struct kfd_context_save_area_header {
    uint32_t wave_state[4], debug_offset, debug_size;
    uint64_t err_payload_addr;
    uint32_t err_event_id, reserved;
};

enum queue_error {
    ERROR_WAVE_TRAP = 2,
    ERROR_ILLEGAL_INSTRUCTION = 4,
    ERROR_MEMORY_VIOLATION = 5,
    ERROR_DIMENSIONS = 16,
    ERROR_LDS_SIZE = 17,
    ERROR_CODE = 18,
    ERROR_PACKET = 20,
    ERROR_WORKGROUP_SIZE = 21,
};
