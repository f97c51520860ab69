/* The slots of the HSA runtime's tables of functions, as hsa_api_trace.h orders them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct api_table {
    uint32_t major, size, step, reserved;
    void *entries[];
};

enum core_slot {
    SLOT_hsa_queue_create = 7,
    SLOT_hsa_signal_load_relaxed = 39,
    SLOT_hsa_signal_load_scacquire,
    SLOT_hsa_signal_store_relaxed,
    SLOT_hsa_signal_store_screlease,
    SLOT_hsa_signal_wait_relaxed,
    SLOT_hsa_signal_wait_scacquire,
    SLOT_hsa_executable_freeze = 86,
    SLOT_hsa_code_object_reader_create_from_memory = 116,
    SLOT_hsa_code_object_reader_destroy,
};

enum amd_slot {
    SLOT_hsa_amd_signal_async_handler = 7,
    SLOT_hsa_amd_memory_pool_get_info = 11,
    SLOT_hsa_amd_memory_pool_allocate = 13,
    SLOT_hsa_amd_memory_pool_free,
    SLOT_hsa_amd_memory_lock = 22,
    SLOT_hsa_amd_memory_unlock,
    SLOT_hsa_amd_ipc_memory_create = 30,
    SLOT_hsa_amd_ipc_memory_attach,
    SLOT_hsa_amd_ipc_memory_detach,
    SLOT_hsa_amd_memory_lock_to_pool = 42,
    SLOT_hsa_amd_svm_attributes_set = 46,
    SLOT_hsa_amd_portable_export_dmabuf = 53,
    SLOT_hsa_amd_vmem_handle_create = 57,
    SLOT_hsa_amd_vmem_handle_release,
    SLOT_hsa_amd_vmem_map,
    SLOT_hsa_amd_vmem_unmap,
    SLOT_hsa_amd_vmem_export_shareable_handle = 63,
};

/* An older runtime's table ends early. */
static inline size_t table_length(void **entries)
{
    return (((struct api_table *)entries - 1)->size - sizeof(struct api_table)) / sizeof *entries;
}
