/* The program's allocations, to the byte, and those that it has freed.
 *
 * Workers find an allocation by its pages, with no lock. So one that leaves the table keeps its
 * record and shadows until every packet that was written before then has retired.
 */
#include <execinfo.h>

#include "history.h"

enum { NEAR = 1 << 24, MOST_POISON = 64 << 20, MOST_GRAVES = 1 << 16 };
enum { LEAST_FOR_HUGE_PAGES = 4 << 20, STAGGER = 576, GAP = (4 << 20) + 37 * PAGE };
/* Linux puts nothing here by itself. */
static const uint64_t SPARSE_START = 1ull << 45, SPARSE_SIZE = 1ull << 45;

LOCK(lock);
struct allocation *_Atomic *_Atomic heap_leaves[1 << (ADDRESS_BITS - LEAF_BITS)];
static struct allocation *all, *oldest_gone, **newest_gone = &oldest_gone;
static struct area *graves; /* a ring */
static uint64_t grave_count;

static void forget_allocations(void)
{
    all = oldest_gone = NULL;
    newest_gone = &oldest_gone;
}
AFTER_FORK(forget_allocations)

/* Far from all others and never used before, so that no stale or stray pointer finds memory. */
void *heap_sparse_address(size_t size)
{
    static _Atomic uint64_t used = 1ull << 40; /* an index that wraps may go far below */
    size_t room = whole_pages(MIN(size, SPARSE_SIZE)) + GAP;
    return (void *)(SPARSE_START + atomic_fetch_add(&used, room) % SPARSE_SIZE);
}

bool heap_is_sparse(uint64_t address)
{
    return address - SPARSE_START < SPARSE_SIZE;
}

/* Uneven, so that the shadows of one place do not compete for one set of the cache. */
static size_t room_for(size_t size)
{
    return whole_pages(size) + STAGGER;
}

static size_t shadow_size(size_t size)
{
    return 8 * room_for(size);
}

void region_create(struct region *region, uint64_t size, bool has_states)
{
    size_t room = room_for(size);
    char *lines = reserve_pages(shadow_size(size), PROT_READ | PROT_WRITE);
    char *dwords = lines + 2 * room;
    if (size >= LEAST_FOR_HUGE_PAGES)
        madvise(lines, shadow_size(size), MADV_HUGEPAGE);
    region->size = size;
    region->stores = (struct history){(void *)lines, (void *)dwords, (void *)(dwords + 2 * room)};
    region->loads = (struct history){(void *)(lines + room / 4), (void *)(dwords + 3 * room),
                                     (void *)(dwords + 5 * room)};
    region->states = has_states ? (uint8_t *)lines + (room / 2 + LINE - 1) / LINE * LINE : NULL;
    region->spoilt = UINT64_MAX;
    region->scanned = has_states ? 0 : UINT64_MAX;
}

void region_scan(struct region *region)
{
    uint64_t at = region->scanned, end = MIN(region->size, region->spoilt);
    if (at >= end)
        return;
    while (at + LINE <= end && states_are_defined(region->states + at, LINE))
        at += LINE;
    while (at + 4 <= end && states_are_defined(region->states + at, 4))
        at += 4;
    region->scanned = at;
}

void region_destroy(struct region *region)
{
    munmap(region->stores.lines, shadow_size(region->size));
}

uint64_t distance_from(const struct area *area, uint64_t address)
{
    uint64_t end = area->base + area->size;
    return address < area->base ? area->base - address : address - MIN(address, end - 1);
}

struct area heap_nearest(uint64_t epoch, uint64_t address)
{
    struct area nearest = {0};
    uint64_t least = NEAR;
    HOLD(lock);
    for (struct allocation *each = all; each; each = each->next) {
        if (!is_freed_in(epoch, each) && distance_from(&each->area, address) < least) {
            nearest = each->area;
            least = distance_from(&nearest, address);
        }
    }
    return nearest;
}

bool heap_find_grave(uint64_t address, struct area *found)
{
    bool is_found = false;
    HOLD(lock);
    for (uint64_t age = 1; !is_found && age <= MIN(grave_count, MOST_GRAVES); age++) {
        const struct area *grave = &graves[(grave_count - age) % MOST_GRAVES];
        if ((is_found = !distance_from(grave, address)))
            *found = *grave;
    }
    return is_found;
}

static void set_pages(const struct allocation *allocation, struct allocation *owner)
{
    for (uint64_t at = 0; at < allocation->padded_size; at += PAGE) {
        uint64_t address = allocation->region.base + at;
        if (!heap_slot(address))
            heap_leaves[address >> LEAF_BITS] =
                map_pages(sizeof(void *) << (LEAF_BITS - PAGE_BITS));
        *heap_slot(address) = owner;
    }
}

/* Sparse addresses would each leave a page of the table behind. */
static void trim_table(const struct allocation *gone)
{
    static const char empty[PAGE];
    const uint64_t span = PAGE / sizeof(void *) * PAGE, end = gone->region.base + gone->padded_size;
    for (uint64_t at = gone->region.base & -span; at < end; at += span)
        if (!memcmp(heap_slot(at), empty, PAGE))
            madvise(heap_slot(at), PAGE, MADV_DONTNEED);
}

struct allocation *heap_loose_page(uint64_t address, bool creates)
{
    if (creates && !heap_owner(address)) {
        struct allocation *it = allocate(sizeof *it);
        *it = (struct allocation){{address & -PAGE, .memory = (char *)(address & -PAGE)},
                                  .padded_size = PAGE,
                                  .source = SOURCE_LOOSE};
        region_create(&it->region, PAGE, false);
        it->region.has_holes = true;
        pthread_mutex_lock(&lock);
        if (!heap_owner(address))
            set_pages(it, it);
        pthread_mutex_unlock(&lock);
    }
    struct allocation *it = heap_owner(address);
    return it && it->source == SOURCE_LOOSE ? it : NULL;
}

void note_stack(struct host_stack *stack)
{
    *stack = (struct host_stack){0};
    backtrace((void **)stack->returns, HOST_FRAMES);
    strncpy(stack->call, hip_call ?: "", sizeof stack->call - 1);
}

/* Without the frames inside `caller`. */
void note_stack_from(struct host_stack *stack, const void *caller, const char *call)
{
    enum { MOST_OWN = 8 };
    void *returns[MOST_OWN + HOST_FRAMES] = {0};
    int count = backtrace(returns, LENGTH(returns)), first = 0;
    while (first < MIN(count, MOST_OWN) && returns[first] != caller)
        first++;
    *stack = (struct host_stack){{(uintptr_t)caller}};
    if (returns[first] == caller)
        memcpy(stack->returns, returns + first, sizeof stack->returns);
    strncpy(stack->call, call, sizeof stack->call - 1);
}

struct allocation *allocation_create(enum source source, void *address, size_t size, bool is_device)
{
    struct allocation *it = allocate(sizeof *it);
    *it = (struct allocation){.region = {(uintptr_t)address, .memory = address},
                              .area = {(uintptr_t)address, size},
                              .padded_size = whole_pages(size),
                              .source = source,
                              .can_leak = is_device};
    note_stack(&it->area.made);
    region_create(&it->region, size, is_device);
    return it;
}

/* Larger ones are left as zeros, so that the pages that nobody uses cost nothing. */
void allocation_poison(struct allocation *it)
{
    it->is_filled = true;
    if (it->region.states && it->region.size <= MOST_POISON)
        memset(it->region.memory, it->fill = POISON, it->region.size);
}

void allocation_share(struct allocation *it)
{
    guards_drop(it);
    it->is_shared = true;
    if (it->region.states) /* which keeps loads on the fast path */
        memset(it->region.states, DEFINED, it->region.size);
}

void allocation_drop_shadows(struct allocation *it)
{
    madvise(it->region.stores.lines, shadow_size(it->region.size), MADV_DONTNEED);
}

static void link_in(struct allocation *it)
{
    if ((it->next = all))
        all->previous = it;
    all = it;
    set_pages(it, it);
}

static void link_out(struct allocation *it)
{
    *(it->previous ? &it->previous->next : &all) = it->next;
    if (it->next)
        it->next->previous = it->previous;
}

static struct allocation *take_unused(void)
{
    HOLD(lock);
    struct allocation *it = oldest_gone;
    if (it && it->gone_in > epoch_oldest())
        it = NULL;
    if (it && !(oldest_gone = it->next))
        newest_gone = &oldest_gone;
    return it;
}

static void destroy_later(struct allocation *it)
{
    if (it->pool_from)
        blocks_forget(it);
    it->gone_in = epoch_begin();
    it->next = NULL;
    pthread_mutex_lock(&lock);
    *newest_gone = it;
    newest_gone = &it->next;
    pthread_mutex_unlock(&lock);
    while ((it = take_unused())) {
        region_destroy(&it->region);
        free(it);
    }
}

void heap_add(struct allocation *it)
{
    HOLD(lock);
    link_in(it);
}

void heap_replace(struct allocation *old, struct allocation *it)
{
    guards_drop(old);
    it->padded_size = old->padded_size;
    it->older = old;
    it->made_in = epoch_begin();
    pthread_mutex_lock(&lock);
    link_out(old);
    link_in(it);
    pthread_mutex_unlock(&lock);
    destroy_later(old);
}

void heap_remove(struct allocation *it)
{
    guards_drop(it);
    if (!it->freed_in && it->area.made.returns[0])
        note_stack(&it->area.freed);
    struct area *ring = graves ? NULL : map_pages(MOST_GRAVES * sizeof *graves);
    pthread_mutex_lock(&lock);
    graves = graves ?: ring;
    graves[grave_count++ % MOST_GRAVES] = it->area;
    link_out(it);
    set_pages(it, NULL);
    trim_table(it);
    pthread_mutex_unlock(&lock);
    allocation_drop_shadows(it);
    if (!current_worker) /* whose call to free has shrunk the heap, maybe under the queues' lock */
        destroy_later(it);
}

void heap_remove_all(enum source source, uint64_t address, uint64_t size)
{
    for (uint64_t at = address; at < address + size; at += PAGE) {
        struct allocation *it = heap_find(at);
        if (it && it->source == source)
            heap_remove(it);
    }
}

bool heap_is_vacant(uint64_t address, uint64_t size)
{
    for (uint64_t at = address; at < address + size; at += PAGE)
        if (heap_find(at))
            return false;
    return true;
}

/* The driver tells the program's allocations from the runtime's by their stacks. */
void heap_report_leaks(void)
{
    HOLD(lock);
    for (struct allocation *it = all; it; it = it->next)
        if (it->can_leak && !it->freed_in)
            finding_report(&(struct finding){PROBLEM_LEAK, .area = it->area});
}

EXPORT int pumice_is_checking(void)
{
    return settings.tool == TOOL_CHECK || settings.tool == TOOL_CHECK_LEAKS;
}

/* An array of the Python API's. It lasts until its pages are reused. */
EXPORT void pumice_check_array(void *address, size_t size, int is_undefined)
{
    heap_remove_all(SOURCE_MANAGED, (uintptr_t)address, size);
    if (!size || !heap_is_vacant((uintptr_t)address, size))
        return;
    struct allocation *it = allocation_create(SOURCE_MANAGED, address, size, is_undefined);
    it->area.made = (struct host_stack){0}; /* the interpreter's frames say nothing */
    it->can_leak = false;
    allocation_poison(it);
    heap_add(it);
}
