/* The blocks that an allocator has marked (include/pumice/blocks.h).
 *
 * One in an allocation makes that a pool, in which nothing else may be touched, and shares its
 * shadows. One in the host's own memory has shadows of its own. As for HIP's pools, a launch sees
 * the blocks as they were in its epoch.
 */
#include "check.h"

enum { REDZONE = 512, SITES = 256, MOST_SCANNED = 16 << 20 };

struct marked {
    struct area area;
    struct allocation *pool; /* or NULL */
    struct region own;
    uint64_t made_in, freed_in, gone_in;
    bool is_written, is_touched; /* earlier launches use the states until its own first does */
    bool is_overrun;             /* by its last user */
    const struct launch_record *last_user;
    struct marked *next;
};

LOCK(lock);
static struct marked **sorted; /* the last block at each address; a pool's may be free */
static _Atomic size_t count;
static size_t room;
static struct marked *oldest_gone, **newest_gone = &oldest_gone; /* which launches may still see */

static void forget_blocks(void)
{
    count = 0;
    oldest_gone = NULL;
    newest_gone = &oldest_gone;
}
AFTER_FORK(forget_blocks)

/* The place of the first block that ends after the address. */
static size_t rank(uint64_t address)
{
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (sorted[middle]->area.base + sorted[middle]->area.size <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void discard_unseen(void)
{
    for (struct marked *it; (it = oldest_gone) && it->gone_in <= epoch_oldest(); free(it)) {
        if (!(oldest_gone = it->next))
            newest_gone = &oldest_gone;
        if (!it->pool)
            region_destroy(&it->own);
    }
}

/* Takes out all that overlap the range, and puts one in their place unless it is NULL. */
static void replace(uint64_t address, uint64_t size, struct marked *it, uint64_t epoch)
{
    size_t first = rank(address), end = first, added = it != NULL;
    for (; end < count && sorted[end]->area.base < address + size; end++) {
        sorted[end]->gone_in = epoch;
        *newest_gone = sorted[end];
        newest_gone = &sorted[end]->next;
    }
    if (count == room && !(sorted = reallocarray(sorted, room = 2 * room + 64, sizeof it)))
        fatal("out of memory");
    memmove(sorted + first + added, sorted + end, (count - end) * sizeof it);
    count += added - (end - first);
    if (it)
        sorted[first] = it;
    discard_unseen();
}

void blocks_forget(const struct allocation *pool)
{
    HOLD(lock);
    replace(pool->region.base, pool->region.size, NULL, epoch_now() + 1);
}

static bool is_seen_in(uint64_t epoch, const struct marked *it)
{
    return it->made_in <= epoch && it->gone_in - 1 >= epoch;
}

static bool is_free_in(uint64_t epoch, const struct marked *it)
{
    return it->freed_in - 1 < epoch;
}

static struct marked *find(uint64_t epoch, uint64_t address)
{
    size_t place = rank(address);
    struct marked *it = place < count ? sorted[place] : NULL;
    if (it && it->area.base <= address && is_seen_in(epoch, it))
        return it;
    for (it = oldest_gone; it; it = it->next)
        if (!distance_from(&it->area, address) && is_seen_in(epoch, it))
            break;
    return it;
}

/* The first is the better of two that are as near. */
static const struct marked *nearer(const struct marked *best, const struct marked *other,
                                   uint64_t epoch, uint64_t address)
{
    if (!is_seen_in(epoch, other) || is_free_in(epoch, other) || other->is_overrun)
        return best;
    return best && distance_from(&best->area, address) <= distance_from(&other->area, address)
               ? best
               : other;
}

static const struct marked *nearest(uint64_t epoch, uint64_t address)
{
    enum { NEIGHBOURS = 8 };
    const struct marked *best = NULL;
    size_t place = rank(address);
    for (size_t n = place - MIN(place, NEIGHBOURS); n < MIN(place + NEIGHBOURS, count); n++)
        best = nearer(best, sorted[n], epoch, address);
    for (const struct marked *it = oldest_gone; it; it = it->next)
        best = nearer(best, it, epoch, address);
    return best;
}

static bool has_pointers(const struct area *area)
{
    for (uint64_t at = (area->base + 7) & -8; at + 8 <= area->base + area->size; at += 8)
        if (heap_find(*(uint64_t *)at))
            return true;
    return false;
}

static bool uses_variables(const struct unit *unit)
{
    size_t length;
    unit_answer(unit, ENTRY_REACHES, &length);
    return length;
}

/* With no redzone an overrun lands in the next block. That shows if the launch was given the
 * neighbour and not this block, and has nowhere to load another pointer from. */
static bool is_overrun(const struct wave *wave, const struct marked *into)
{
    const struct checked_dispatch *dispatch = checked(wave)->dispatch;
    const struct area *area = &into->area, *given[MOST_ARGUMENTS];
    uint64_t words[MOST_ARGUMENTS], size = 0;
    size_t length = read_arguments(dispatch->launch->kernel_object, dispatch->kernarg, words);
    bool has_neighbour = false;
    for (size_t n = 0; n < length; n++) {
        const struct marked *block = find(dispatch->epoch, words[n]);
        const struct allocation *whole = heap_find_in(dispatch->epoch, words[n]);
        if (words[n] - area->base <= area->size && !(block && block != into))
            return false;
        given[n] = block ? &block->area : whole ? &whole->area : NULL;
        size += given[n] ? given[n]->size : 0;
        has_neighbour |= block && (area->base - (given[n]->base + given[n]->size) < REDZONE ||
                                   given[n]->base - (area->base + area->size) < REDZONE);
    }
    if (!has_neighbour || size > MOST_SCANNED || uses_variables(wave->variant->unit) ||
        uses_variables(current_worker->dispatch->variant->unit))
        return false;
    for (size_t n = 0; n < length; n++)
        if (given[n] && is_mapped(given[n]->base) && has_pointers(given[n]))
            return false;
    return true;
}

struct region *blocks_region(const struct wave *wave, uint64_t address, size_t size)
{
    static __thread struct last { /* the block that each instruction was last in */
        const struct launch_record *launch;
        int32_t pc;
        struct marked *block;
    } *lasts;
    if (!count && !oldest_gone)
        return NULL;
    const struct checked_dispatch *dispatch = checked(wave)->dispatch;
    lasts = lasts ?: allocate(SITES * sizeof *lasts);
    struct last *last = &lasts[(uint32_t)wave->pc / 4 % SITES];
    struct marked *it =
        last->launch == dispatch->launch && last->pc == wave->pc ? last->block : NULL;
    if (!it || distance_from(&it->area, address)) {
        HOLD(lock);
        it = find(dispatch->epoch, address);
        if (!it || is_free_in(dispatch->epoch, it))
            return NULL;
        if (it->last_user != dispatch->launch)
            it->is_overrun = it->pool && is_overrun(wave, it);
        it->last_user = dispatch->launch;
        if (it->is_overrun)
            return NULL;
        if (!it->is_touched && it->pool && it->pool->region.states)
            region_set_states(&it->pool->region, it->area.base - it->pool->region.base,
                              it->area.size, it->is_written ? DEFINED : UNWRITTEN);
        it->is_touched = true;
        *last = (struct last){dispatch->launch, wave->pc, it};
    }
    if (!is_within(it->area.size, address - it->area.base, size))
        return NULL;
    return it->pool ? &it->pool->region : &it->own;
}

bool blocks_describe(uint64_t epoch, uint64_t address, uint64_t reach, struct area *area)
{
    if (!count && !oldest_gone)
        return false;
    HOLD(lock);
    const struct marked *it = find(epoch, address);
    if (!it || (it->is_overrun && !is_free_in(epoch, it)))
        it = nearest(epoch, address);
    if (!it || distance_from(&it->area, address) > reach)
        return false;
    *area = it->area;
    if (!is_free_in(epoch, it))
        area->freed = (struct host_stack){0};
    return true;
}

static void note_place(struct host_stack *stack, const char *file, int line)
{
    if (!file)
        return note_stack(stack);
    size_t length = strlen(file);
    *stack = (struct host_stack){.line = line};
    strcpy(stack->file, file + length - MIN(length, sizeof stack->file - 1));
}

EXPORT size_t pumice_check_redzone(void)
{
    return pumice_is_checking() ? REDZONE : 0;
}

EXPORT void pumice_check_allocated(const void *start, size_t size, int is_written, const char *file,
                                   int line)
{
    uint64_t address = (uintptr_t)start;
    if (!pumice_is_checking() || !size)
        return;
    struct allocation *pool = heap_find(address);
    if (pool ? !is_within(pool->region.size, address - pool->region.base, size)
             : !is_within(1ull << ADDRESS_BITS, address, size))
        fatal("a block of %zu bytes was marked at %p, and does not fit there", size, start);
    struct marked *it = allocate(sizeof *it);
    *it = (struct marked){{address, size, AREA_BLOCK}, pool, .made_in = epoch_begin()};
    note_place(&it->area.made, file, line);
    if (pool) {
        /* The CPU writes the Python API's arrays, and only their poison shows that. */
        pool->is_filled &= pool->source == SOURCE_MANAGED;
        it->is_written = is_written || pool->is_shared;
        pool->pool_from = pool->pool_from ?: it->made_in;
        pool->region.has_holes = true;
    } else {
        it->own = (struct region){address & -PAGE, .memory = (char *)(address & -PAGE)};
        region_create(&it->own, address % PAGE + size, false);
        it->own.has_holes = true;
    }
    HOLD(lock);
    replace(address, size, it, it->made_in);
}

EXPORT void pumice_check_freed(const void *start, const char *file, int line)
{
    if (!pumice_is_checking())
        return;
    struct host_stack stack;
    note_place(&stack, file, line);
    uint64_t address = (uintptr_t)start, epoch = epoch_begin();
    HOLD(lock);
    struct marked *it = find(epoch, address);
    if (!it || it->area.base != address || it->freed_in)
        return;
    it->area.freed = stack;
    it->freed_in = epoch;
    if (!it->pool) /* the host may use the memory for anything now */
        replace(address, 1, NULL, epoch);
}
