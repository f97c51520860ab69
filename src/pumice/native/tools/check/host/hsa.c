/* The calls through which the HSA runtime gives out memory, to HIP, to OpenCL or to the program. */
#include "calls.h"

enum { SVM_GRAIN = 0, SVM_COARSE = 1, SVM_ACCESSIBLE = 0x200, SVM_IN_PLACE };
enum { LEAST_PADDING = 8 << 10, MOST_PADDING = 1 << 20, QUARANTINE = 256 << 20 };

struct registration {
    void *host;
    struct area area;
    struct allocation *pages; /* those that it has to itself, if any */
    struct registration *next;
};

static int (*real_allocate)(uint64_t pool, size_t size, uint32_t flags, void **address);
static int (*real_free)(void *address);
static int (*real_export)(void *address, size_t size, void *handle);
static int (*real_export_file)(void *address, size_t size, int *file, uint64_t *offset);
static int (*real_attach)(void *handle, size_t size, uint32_t count, void *agents, void **address);
static int (*real_detach)(void *address);
static int (*real_set)(void *address, size_t size, uint64_t (*attributes)[2], size_t count);
static int (*real_lock)(void *host, size_t size, void *agents, int count, void **address);
static int (*real_lock_to_pool)(void *host, size_t size, void *agents, int count, uint64_t pool,
                                uint32_t flags, void **address);
static int (*real_unlock)(void *host);

LOCK(lock);
static struct allocation *oldest_freed, **newest_freed = &oldest_freed;
static size_t quarantined;
static struct registration *registrations;

static void forget_memory(void)
{
    oldest_freed = NULL;
    newest_freed = &oldest_freed;
    registrations = NULL;
}
AFTER_FORK(forget_memory)

static int free_now(struct allocation *it)
{
    void *address = it->region.memory;
    heap_remove(it);
    return real_free(address);
}

/* Really free the oldest, until so much is left. */
static void release(size_t most)
{
    for (;;) {
        pthread_mutex_lock(&lock);
        struct allocation *it = quarantined > most ? oldest_freed : NULL;
        if (it && !(oldest_freed = it->next_freed))
            newest_freed = &oldest_freed;
        quarantined -= it ? it->padded_size : 0;
        pthread_mutex_unlock(&lock);
        if (!it)
            return;
        free_now(it);
    }
}

static int allocate_padded(uint64_t pool, size_t size, uint32_t flags, void **address)
{
    size_t padded = whole_pages(size + MIN(MAX(size, LEAST_PADDING), MOST_PADDING));
    if (!size || padded < size)
        return real_allocate(pool, size, flags, address);
    int status = real_allocate(pool, padded, flags, address);
    if (status) {
        release(0);
        status = real_allocate(pool, padded = size, flags, address);
    }
    if (status)
        return status;
    struct allocation *it = allocation_create(SOURCE_HSA, *address, size, is_device_pool(pool));
    it->padded_size = whole_pages(padded);
    it->region.is_fine = !(it->region.is_coarse = is_coarse_pool(pool));
    it->region.is_the_runtimes = current_call && !hip_call && !it->region.states;
    it->region.has_holes = slabs_may_be_in(it);
    allocation_poison(it);
    heap_add(it);
    return status;
}

/* An address that could come again, as on gfx8 or under some sanitizers, is kept for a while. */
static int free_or_quarantine(void *address)
{
    struct allocation *it = heap_find((uintptr_t)address);
    if (!it || it->region.memory != address || it->source > SOURCE_POOL || it->is_quarantined)
        return real_free(address);
    if (heap_is_sparse(it->region.base))
        return free_now(it);
    if (!it->freed_in)
        note_stack(&it->area.freed);
    it->freed_in = FIRST_EPOCH;
    it->is_quarantined = true;
    allocation_drop_shadows(it);
    size_t size = it->padded_size;
    pthread_mutex_lock(&lock);
    *newest_freed = it;
    newest_freed = &it->next_freed;
    quarantined += size;
    pthread_mutex_unlock(&lock);
    release(MAX(QUARANTINE, size));
    return 0;
}

static int export_padded(void *address, size_t size, void *handle)
{
    struct allocation *it = heap_find((uintptr_t)address);
    if (!it)
        return real_export(address, size, handle);
    allocation_share(it);
    bool is_padded = it->region.memory == address && it->padded_size > whole_pages(size);
    return real_export(address, is_padded ? it->padded_size : size, handle);
}

static int export_file(void *address, size_t size, int *file, uint64_t *offset)
{
    struct allocation *it = heap_find((uintptr_t)address);
    if (it)
        allocation_share(it);
    return real_export_file(address, size, file, offset);
}

static int attach(void *handle, size_t size, uint32_t count, void *agents, void **address)
{
    int status = real_attach(handle, size, count, agents, address);
    uint64_t start = status ? 0 : (uintptr_t)*address;
    if (start && size && start % PAGE == 0 && heap_is_vacant(start, size))
        heap_add(allocation_create(SOURCE_IMPORTED, *address, size, false));
    return status;
}

static int detach(void *address)
{
    heap_remove_all(SOURCE_IMPORTED, (uintptr_t)address, 1);
    return real_detach(address);
}

/* Managed memory is mapped pages to which the GPU is then given access. Advice on the program's own
 * memory looks the same. */
static int note_managed(void *address, size_t size, uint64_t (*attributes)[2], size_t count)
{
    int status = real_set(address, size, attributes, count);
    uint64_t start = (uintptr_t)address, kind = count ? attributes[0][0] : 0;
    struct allocation *it = status ? NULL : heap_find(start);
    for (size_t n = 0; it && it->source == SOURCE_MANAGED && n < count; n++)
        if (attributes[n][0] == SVM_GRAIN)
            it->region.is_fine = attributes[n][1] != SVM_COARSE && size >= it->region.size;
    if (status || !size || start % PAGE || (kind != SVM_ACCESSIBLE && kind != SVM_IN_PLACE) ||
        !heap_is_vacant(start, size))
        return status;
    it = allocation_create(SOURCE_MANAGED, address, size, false);
    it->can_leak = true;
    heap_add(it);
    if (hip_is_loaded() && !(current_call && current_call->roles & ADVISES)) {
        it->region.is_fine = true;
        guards_adopt(it);
    }
    return status;
}

/* Registered memory may share its first and last page with other data, and other registrations. */
static void count_ends(const struct area *area, int change)
{
    uint64_t ends[] = {area->base, area->base + area->size - 1};
    for (size_t n = 0; n < LENGTH(ends); n++) {
        struct allocation *page = heap_loose_page(ends[n], true);
        if (page)
            page->registered_ends += change;
    }
}

bool hsa_is_registered(uint64_t address, size_t size, struct area *nearest)
{
    uint64_t least = UINT64_MAX;
    HOLD(lock);
    for (const struct registration *it = registrations; it; it = it->next) {
        if (is_within(it->area.size, address - it->area.base, size))
            return true;
        if (nearest && distance_from(&it->area, address) < least) {
            *nearest = it->area;
            least = distance_from(nearest, address);
        }
    }
    return false;
}

/* Whether it starts a block of glibc's that has a mapping of its own. */
static bool is_mapped_block(uint64_t address)
{
    enum { HEADER = 16, IS_MAPPED = 2 };
    const uint64_t *header = (void *)(address - HEADER);
    return address % PAGE == HEADER && !header[0] && header[1] % PAGE == IS_MAPPED;
}

/* A page that holds other data too cannot be closed, and nor can a thread's stack. */
static struct allocation *own_pages(const struct area *area, bool is_coarse)
{
    enum { LARGEST_STACK = 8 << 20 };
    uint64_t start = whole_pages(area->base), end = (area->base + area->size) & -PAGE;
    if (is_mapped_block(area->base))
        start -= PAGE, end = whole_pages(area->base + area->size);
    if (start >= end || area->base - (uintptr_t)&start < LARGEST_STACK ||
        !heap_is_vacant(start, end - start))
        return NULL;
    struct allocation *it = allocation_create(SOURCE_LOOSE, (void *)start, end - start, false);
    it->area = *area;
    it->region.has_holes = true;
    it->region.is_fine = !(it->region.is_coarse = is_coarse);
    heap_add(it);
    guards_adopt(it);
    return it;
}

/* HIP also pins the host's side of a copy, which only its own kernels touch. */
static int note_registered(int status, void *host, size_t size, void **address, bool is_coarse)
{
    if (status || !size || (!hip_call && hip_is_loaded()))
        return status;
    struct registration *it = allocate(sizeof *it);
    *it = (struct registration){host, {(uintptr_t)*address, size}};
    note_stack(&it->area.made);
    if (hip_call && *address == host)
        it->pages = own_pages(&it->area, is_coarse);
    HOLD(lock);
    it->next = registrations;
    registrations = it;
    count_ends(&it->area, 1);
    return status;
}

static int lock_memory(void *host, size_t size, void *agents, int count, void **address)
{
    int status = real_lock(host, size, agents, count, address);
    return note_registered(status, host, size, address, true);
}

static int lock_to_pool(void *host, size_t size, void *agents, int count, uint64_t pool,
                        uint32_t flags, void **address)
{
    int status = real_lock_to_pool(host, size, agents, count, pool, flags, address);
    return note_registered(status, host, size, address, !status && is_coarse_pool(pool));
}

static int unlock_memory(void *host)
{
    pthread_mutex_lock(&lock);
    struct registration **link = &registrations, *it;
    while ((it = *link) && it->host != host)
        link = &it->next;
    if (it) {
        *link = it->next;
        count_ends(&it->area, -1);
    }
    pthread_mutex_unlock(&lock);
    if (it && it->pages)
        heap_remove(it->pages);
    free(it);
    return real_unlock(host);
}

void hsa_load_runtime(void **amd)
{
    WRAP(amd, SLOT_hsa_amd_memory_pool_allocate, allocate_padded, real_allocate);
    WRAP(amd, SLOT_hsa_amd_memory_pool_free, free_or_quarantine, real_free);
    WRAP(amd, SLOT_hsa_amd_ipc_memory_create, export_padded, real_export);
    WRAP(amd, SLOT_hsa_amd_ipc_memory_attach, attach, real_attach);
    WRAP(amd, SLOT_hsa_amd_ipc_memory_detach, detach, real_detach);
    WRAP(amd, SLOT_hsa_amd_svm_attributes_set, note_managed, real_set);
    WRAP(amd, SLOT_hsa_amd_memory_lock, lock_memory, real_lock);
    WRAP(amd, SLOT_hsa_amd_memory_lock_to_pool, lock_to_pool, real_lock_to_pool);
    WRAP(amd, SLOT_hsa_amd_memory_unlock, unlock_memory, real_unlock);
    if (table_length(amd) > SLOT_hsa_amd_portable_export_dmabuf)
        WRAP(amd, SLOT_hsa_amd_portable_export_dmabuf, export_file, real_export_file);
}
