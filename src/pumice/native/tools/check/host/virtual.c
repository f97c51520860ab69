/* Virtual memory: each mapping of a handle is an allocation. HIP's graphs get theirs this way too.
 */
#include "tools/check/check.h"

enum { BUCKETS = 1024 };

/* Physical memory by its handle, or what a graph's node has asked for by its address. */
struct record {
    uint64_t key;
    struct area area; /* a handle's has the base of its first mapping */
    bool is_device, is_shared;
    struct record *next;
};

static int (*real_create)(uint64_t pool, size_t size, int type, uint64_t flags, uint64_t *handle);
static int (*real_release)(uint64_t handle);
static int (*real_map)(void *address, size_t size, size_t offset, uint64_t handle, uint64_t flags);
static int (*real_unmap)(void *address, size_t size);
static int (*real_export)(int *file, uint64_t handle, uint64_t flags);

LOCK(lock);
static struct record *handles[BUCKETS], *nodes[BUCKETS];
static bool is_loaded;

static void forget_handles(void)
{
    for (size_t i = 0; is_loaded && i < BUCKETS; i++)
        handles[i] = NULL;
}
AFTER_FORK(forget_handles)

static struct record **link_to(struct record **table, uint64_t key)
{
    struct record **link = &table[key % (BUCKETS - 3)];
    while (*link && (*link)->key != key)
        link = &(*link)->next;
    return link;
}

static void note(struct record **table, uint64_t key, size_t size, bool is_device)
{
    struct record record = {key, {.size = size}, is_device};
    note_stack(&record.area.made);
    HOLD(lock);
    struct record **link = link_to(table, key);
    *link = *link ?: allocate(sizeof record);
    record.next = (*link)->next;
    **link = record;
}

void virtual_note_node(void *address, size_t size)
{
    note(nodes, (uintptr_t)address, size, true);
}

static int create(uint64_t pool, size_t size, int type, uint64_t flags, uint64_t *handle)
{
    int status = real_create(pool, size, type, flags, handle);
    if (!status)
        note(handles, *handle, size, is_device_pool(pool));
    return status;
}

static int release(uint64_t handle)
{
    pthread_mutex_lock(&lock);
    struct record **link = link_to(handles, handle), *it = *link;
    if (it)
        *link = it->next;
    free(it);
    pthread_mutex_unlock(&lock);
    return real_release(handle);
}

/* It may now be written by way of another address. */
static void share(struct record *physical)
{
    struct allocation *first = heap_find(physical->area.base);
    if (first && first->source == SOURCE_MAPPED && !first->is_shared)
        allocation_share(first);
    physical->is_shared = true;
}

static struct allocation *mapping_of(struct record *physical, void *address, size_t size)
{
    if (physical && physical->area.base)
        share(physical);
    else if (physical)
        physical->area.base = (uintptr_t)address;
    bool is_new = physical && physical->is_device && !physical->is_shared;
    return allocation_create(SOURCE_MAPPED, address, size, is_new);
}

static int map(void *address, size_t size, size_t offset, uint64_t handle, uint64_t flags)
{
    int status = real_map(address, size, offset, handle, flags);
    if (status || !heap_is_vacant((uintptr_t)address, size))
        return status;
    struct allocation *it;
    pthread_mutex_lock(&lock);
    const struct record *node = hip_call ? NULL : *link_to(nodes, (uintptr_t)address);
    if (node && node->area.size <= size) {
        it = allocation_create(SOURCE_MAPPED, address, node->area.size, true);
        it->area.made = node->area.made;
        it->padded_size = size;
        it->made_in = epoch_begin(); /* kernels of the graph's last launch may have yet to run */
    } else {
        it = mapping_of(*link_to(handles, handle), address, size);
    }
    pthread_mutex_unlock(&lock);
    heap_add(it);
    return status;
}

static int unmap(void *address, size_t size)
{
    int status = real_unmap(address, size);
    if (!status)
        heap_remove_all(SOURCE_MAPPED, (uintptr_t)address, size);
    return status;
}

static int export(int *file, uint64_t handle, uint64_t flags)
{
    pthread_mutex_lock(&lock);
    struct record *physical = *link_to(handles, handle);
    if (physical)
        share(physical);
    pthread_mutex_unlock(&lock);
    return real_export(file, handle, flags);
}

void virtual_load_runtime(void **amd)
{
    if (!(is_loaded =
              table_length(amd) > SLOT_hsa_amd_vmem_export_shareable_handle)) /* before ROCm 6 */
        return;
    WRAP(amd, SLOT_hsa_amd_vmem_handle_create, create, real_create);
    WRAP(amd, SLOT_hsa_amd_vmem_handle_release, release, real_release);
    WRAP(amd, SLOT_hsa_amd_vmem_map, map, real_map);
    WRAP(amd, SLOT_hsa_amd_vmem_unmap, unmap, real_unmap);
    WRAP(amd, SLOT_hsa_amd_vmem_export_shareable_handle, export, real_export);
}

void virtual_report_leaks(void)
{
    HOLD(lock);
    for (size_t i = 0; i < BUCKETS; i++)
        for (const struct record *it = handles[i]; it; it = it->next)
            if (it->is_device)
                finding_report(&(struct finding){PROBLEM_LEAK, .area = it->area});
}
