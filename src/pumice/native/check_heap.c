/* The program's allocations, to the byte: padded, poisoned, and kept a while after they are freed.
 */
#include <execinfo.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "check.h"

enum { AMD_IPC_CREATE = 30, AMD_SVM_SET = 46, SVM_ACCESSIBLE = 0x200, SVM_IN_PLACE };
enum { LEAST_PADDING = 8 << 10, MOST_PADDING = 1 << 20, NEAR = 1 << 24 };
enum { QUARANTINE = 256 << 20, MOST_POISON = 64 << 20, LEAF_BITS = 30 };
enum { LEAST_FOR_HUGE_PAGES = 4 << 20, STAGGER = 576 };

static int (*real_allocate)(uint64_t pool, size_t size, uint32_t flags, void **address);
static int (*real_free)(void *address);
static int (*real_export)(void *address, size_t size, void *handle);
static int (*real_set)(void *address, size_t size, uint64_t (*attributes)[2], size_t count);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct allocation **leaves[1 << (ADDRESS_BITS - LEAF_BITS)];
static struct allocation *all, *oldest_freed, **newest_freed = &oldest_freed;
static size_t quarantined;

static void forget_allocations(void)
{
    RESET_LOCK(lock);
    all = oldest_freed = NULL;
    newest_freed = &oldest_freed;
}
AFTER_FORK(forget_allocations)

static size_t whole_pages(size_t size)
{
    return (size + PAGE - 1) & -PAGE;
}

/* Uneven, so that the shadows of one place do not compete for one set of the cache. */
static size_t room_for(size_t size)
{
    return whole_pages(size) + STAGGER;
}

static size_t shadow_size(size_t size)
{
    return 7 * room_for(size);
}

void region_create(struct region *region, uint64_t size, bool has_states)
{
    size_t room = room_for(size);
    char *shadows = reserve_pages(shadow_size(size), PROT_READ | PROT_WRITE);
    if (size >= LEAST_FOR_HUGE_PAGES)
        madvise(shadows, shadow_size(size), MADV_HUGEPAGE);
    region->size = size;
    region->stores = (struct history){(void *)shadows, (void *)(shadows + 2 * room)};
    region->loads = (struct history){(void *)(shadows + 3 * room), (void *)(shadows + 5 * room)};
    region->states = has_states ? (uint8_t *)shadows + 6 * room : NULL;
}

static struct allocation *owner_of(uint64_t address)
{
    struct allocation **leaf = address >> ADDRESS_BITS ? NULL : leaves[address >> LEAF_BITS];
    return leaf ? leaf[(address & ((1 << LEAF_BITS) - 1)) >> PAGE_BITS] : NULL;
}

struct allocation *heap_find(uint64_t address)
{
    struct allocation *it = owner_of(address);
    return it && !it->is_loose ? it : NULL;
}

struct allocation *heap_nearest(uint64_t address)
{
    struct allocation *nearest = NULL;
    uint64_t least = NEAR;
    pthread_mutex_lock(&lock);
    for (struct allocation *each = all; each; each = each->next) {
        uint64_t base = each->region.base, end = base + each->region.size;
        uint64_t distance = address < base ? base - address : address - MIN(address, end - 1);
        if (distance < least && !(distance && each->is_freed)) {
            nearest = each;
            least = distance;
        }
    }
    pthread_mutex_unlock(&lock);
    return nearest;
}

static void set_pages(const struct allocation *allocation, struct allocation *owner)
{
    for (uint64_t at = 0; at < allocation->padded_size; at += PAGE) {
        uint64_t address = allocation->region.base + at;
        struct allocation ***leaf = &leaves[address >> LEAF_BITS];
        *leaf = *leaf ? *leaf : map_pages(sizeof(void *) << (LEAF_BITS - PAGE_BITS));
        (*leaf)[(address & ((1 << LEAF_BITS) - 1)) >> PAGE_BITS] = owner;
    }
}

struct region *heap_loose_page(uint64_t address, bool creates)
{
    if (creates && !owner_of(address)) {
        struct allocation *it = allocate(sizeof *it);
        *it = (struct allocation){{address & -PAGE, .memory = (char *)(address & -PAGE)},
                                  .padded_size = PAGE,
                                  .is_loose = true};
        region_create(&it->region, PAGE, false);
        pthread_mutex_lock(&lock);
        if (!owner_of(address))
            set_pages(it, it);
        pthread_mutex_unlock(&lock);
    }
    struct allocation *it = owner_of(address);
    return it && it->is_loose ? &it->region : NULL;
}

static void note_stack(uint64_t frames[HOST_FRAMES])
{
    backtrace((void **)frames, HOST_FRAMES);
}

static struct allocation *create(void *address, size_t size, size_t padded_size, bool is_device)
{
    struct allocation *it = allocate(sizeof *it);
    *it = (struct allocation){.region = {(uintptr_t)address, .memory = address},
                              .area = {(uintptr_t)address, size},
                              .padded_size = whole_pages(padded_size),
                              .fill = size <= MOST_POISON ? POISON : 0,
                              .is_device = is_device};
    note_stack(it->area.made);
    region_create(&it->region, size, is_device);
    if (is_device && it->fill)
        memset(address, POISON, size);
    return it;
}

static void add(struct allocation *it)
{
    pthread_mutex_lock(&lock);
    if ((it->next = all))
        all->previous = it;
    all = it;
    set_pages(it, it);
    pthread_mutex_unlock(&lock);
}

static void destroy(struct allocation *it)
{
    pthread_mutex_lock(&lock);
    *(it->previous ? &it->previous->next : &all) = it->next;
    if (it->next)
        it->next->previous = it->previous;
    set_pages(it, NULL);
    pthread_mutex_unlock(&lock);
    munmap(it->region.stores.who, shadow_size(it->region.size));
    free(it);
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
        void *address = it->region.memory;
        destroy(it);
        real_free(address);
    }
}

static int allocate_padded(uint64_t pool, size_t size, uint32_t flags, void **address)
{
    size_t padded = size + MIN(MAX(size, LEAST_PADDING), MOST_PADDING);
    if (!size || padded < size)
        return real_allocate(pool, size, flags, address);
    int status = real_allocate(pool, padded, flags, address);
    if (status) {
        release(0);
        status = real_allocate(pool, padded = size, flags, address);
    }
    if (!status)
        add(create(*address, size, padded, is_device_pool(pool)));
    return status;
}

static int free_later(void *address)
{
    struct allocation *it = heap_find((uintptr_t)address);
    if (!it || it->region.memory != address || it->is_managed || it->is_freed)
        return real_free(address);
    note_stack(it->area.freed);
    it->is_freed = true;
    madvise(it->region.stores.who, shadow_size(it->region.size), MADV_DONTNEED);
    pthread_mutex_lock(&lock);
    *newest_freed = it;
    newest_freed = &it->next_freed;
    quarantined += it->padded_size;
    pthread_mutex_unlock(&lock);
    release(MAX(QUARANTINE, it->padded_size));
    return 0;
}

/* Another process may write it from now on. */
static int export_padded(void *address, size_t size, void *handle)
{
    struct allocation *it = heap_find((uintptr_t)address);
    if (!it)
        return real_export(address, size, handle);
    it->region.states = NULL;
    return real_export(address, it->region.memory == address ? it->padded_size : size, handle);
}

/* Whether no live allocation has these pages. Managed ones that had them are forgotten. */
static bool vacate(uint64_t start, size_t size)
{
    for (uint64_t at = start; at < start + size; at += PAGE) {
        struct allocation *old = heap_find(at);
        if (old && !(old->is_managed && old->is_freed))
            return false;
        if (old)
            destroy(old);
    }
    return true;
}

EXPORT int pumice_is_checking(void)
{
    return settings.tool == TOOL_CHECK || settings.tool == TOOL_CHECK_LEAKS;
}

/* An array of the Python API's. Like managed memory, it lasts until its pages are reused. */
EXPORT void pumice_check_array(void *address, size_t size, int is_undefined)
{
    heap_unmapped((uintptr_t)address, size);
    if (!size || !vacate((uintptr_t)address, size))
        return;
    struct allocation *it = create(address, size, size, is_undefined);
    memset(it->area.made, 0, sizeof it->area.made); /* the interpreter's frames say nothing */
    it->is_managed = true;
    add(it);
}

/* Managed memory is mapped pages to which the GPU is then given access. */
static int note_managed(void *address, size_t size, uint64_t (*attributes)[2], size_t count)
{
    int status = real_set(address, size, attributes, count);
    uint64_t start = (uintptr_t)address, kind = count ? attributes[0][0] : 0;
    if (status || !size || start % PAGE || (kind != SVM_ACCESSIBLE && kind != SVM_IN_PLACE))
        return status;
    if (!vacate(start, size))
        return status;
    struct allocation *it = create(address, size, size, false);
    it->is_managed = true;
    add(it);
    return status;
}

void heap_unmapped(uint64_t address, uint64_t size)
{
    for (uint64_t at = address; at < address + size; at += PAGE) {
        struct allocation *it = heap_find(at);
        if (it && it->is_managed && !it->is_freed) {
            if (it->area.made[0])
                note_stack(it->area.freed);
            it->is_freed = true;
            madvise(it->region.stores.who, shadow_size(it->region.size), MADV_DONTNEED);
        }
    }
}

void heap_load_runtime(void **amd)
{
    WRAP(amd, AMD_POOL_ALLOCATE, allocate_padded, real_allocate);
    WRAP(amd, AMD_POOL_FREE, free_later, real_free);
    WRAP(amd, AMD_IPC_CREATE, export_padded, real_export);
    WRAP(amd, AMD_SVM_SET, note_managed, real_set);
}

/* The driver tells the program's allocations from the runtime's by their stacks. */
__attribute__((destructor)) static void report_leaks(void)
{
    if (settings.tool != TOOL_CHECK_LEAKS)
        return;
    pthread_mutex_lock(&lock);
    for (struct allocation *it = all; it; it = it->next)
        if ((it->is_device || it->is_managed) && !it->is_freed && it->area.made[0])
            finding_report(&(struct finding){PROBLEM_LEAK, .area = it->area});
    pthread_mutex_unlock(&lock);
}
