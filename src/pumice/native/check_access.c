/* Every access: is it within bounds, and is what it loads defined? Lanes that go astray are
 * reported and left out, so that the run goes on. */
#include <string.h>

#include "check.h"

enum { SCRATCH_MARGIN = 1024, LOWEST_ADDRESS = 1 << 16 };

static void report(struct wave *wave, const struct watched *it, enum space space, uint64_t address,
                   uint32_t lane)
{
    enum problem problem = PROBLEM_OUT_OF_BOUNDS;
    const struct allocation *inside = space == SPACE_GLOBAL ? heap_find(address) : NULL;
    char byte;
    if (inside && inside->is_freed && address - inside->region.base < inside->region.size)
        problem = PROBLEM_USE_AFTER_FREE;
    else if (space == SPACE_GLOBAL && !inside && address >= LOWEST_ADDRESS &&
             !heap_find(address + PAGE) && !copy_from_user(&byte, address, 1))
        problem = PROBLEM_HOST_POINTER;
    if (!finding_is_new(problem, wave->entry + wave->pc, 0))
        return;
    struct finding finding = {problem, space, it->access.size, .address = address,
                              .act = act_of(wave, lane, deed_of(it))};
    if (problem != PROBLEM_HOST_POINTER)
        finding.area = area_of(wave, space, address);
    finding_report(&finding);
}

/* A scalar load is widened to a power of two of dwords, so more than half of it is wanted. */
static size_t wanted_size(const struct watched *it)
{
    size_t size = it->access.size;
    return !(it->how & WATCH_SCALAR) ? size : size <= 4 ? 1 : size / 2 + 1;
}

static bool is_within(const struct region *region, uint64_t offset, size_t size)
{
    return offset < region->size && size <= region->size - offset;
}

static bool is_open(uint64_t address)
{
    return is_mapped(address) || pages_miss(address);
}

/* The region of an access that is in order, or NULL with `is_astray` saying whether it is. */
INLINE const struct region *region_of(struct wave *wave, uint32_t how, enum space space,
                                      uint64_t address, size_t size, bool *is_astray)
{
    if (space == SPACE_LDS) {
        const struct region *lds = &checked(wave)->workgroup->lds;
        return (*is_astray = !is_within(lds, address, size)) ? NULL : lds;
    }
    const struct allocation *it = heap_find(address);
    /* Managed pages that were freed may since have been mapped for something else. */
    if (it && !(it->is_freed && it->is_managed && is_mapped(address))) {
        *is_astray = it->is_freed || !is_within(&it->region, address - it->region.base, size);
        return *is_astray ? NULL : &it->region;
    }
    *is_astray = !is_open(address) || !is_open(address + size - 1);
    if (*is_astray || !is_mapped(address) || address % PAGE + size > PAGE)
        return NULL;
    bool is_own = !current_worker->dispatch->kernel->kernel.is_internal;
    return heap_loose_page(address, how & WATCH_STORE && is_own);
}

/* Whether lanes that lie side by side are all plainly fine. If not, each is looked at. */
INLINE bool passes_quickly(struct wave *wave, const struct watched *it, enum space space,
                           uint64_t address, uint32_t lane, uint32_t lanes)
{
    size_t size = lanes * it->access.size;
    bool is_astray;
    const struct region *region = region_of(wave, it->how, space, address, size, &is_astray);
    if (!region)
        return !is_astray;
    uint64_t offset = address - region->base, defined = UINT32_MAX;
    if ((offset | size) % 4)
        return false;
    const uint32_t *states = region->states ? (void *)(region->states + offset) : NULL;
    for (size_t i = 0; states && it->how & WATCH_LOAD && i < size / 4; i++)
        defined &= states[i];
    if (defined != UINT32_MAX || !races_pass_quickly(wave, it, region, offset, lane, lanes))
        return false;
    if (states && it->how & WATCH_STORE)
        memset(region->states + offset, DEFINED, size);
    return true;
}

/* The lanes that are left to look at. Lanes that share an address in a load are checked once. */
static uint64_t check_ramp(struct wave *wave, const struct watched *it)
{
    uint32_t size = it->access.size, bits = __builtin_ctz(wave->size), dense = 0, repeating = 0;
    while (dense < bits && size != 12 && it->strides[dense] == (int64_t)size << dense)
        dense++;
    for (uint32_t bit = dense; bit < bits && it->how & WATCH_LOAD; bit++)
        repeating |= !it->strides[bit] << bit;
    uint64_t run = UINT64_MAX >> (64 - (1 << dense)), left = it->mask;
    if (left != UINT64_MAX >> (64 - wave->size))
        repeating = 0;
    uint32_t varying = (wave->size - 1) & ~repeating & -(1 << dense), lane = 0;
    uint64_t failed = 0;
    do {
        uint64_t address = it->address, active = left >> lane & run;
        for (uint32_t rest = lane; rest; rest &= rest - 1)
            address += it->strides[__builtin_ctz(rest)];
        if (active) {
            uint32_t skipped = __builtin_ctzll(active), count = __builtin_popcountll(active);
            enum space space = space_of(it->access, address += skipped * size);
            bool is_run = !((active >> skipped) & ((active >> skipped) + 1));
            if (!is_run || space == SPACE_PRIVATE ||
                !passes_quickly(wave, it, space, space == SPACE_LDS ? (uint32_t)address : address,
                                lane + skipped, count))
                failed |= active << lane;
        }
    } while ((lane = (lane - varying) & varying));
    return failed && repeating ? left : failed;
}

static bool check_scratch(struct wave *wave, const struct watched *it, uint32_t offset,
                          uint32_t lane)
{
    struct checked_wave *state = checked(wave);
    uint32_t limit = state->dispatch->scratch_size, size = it->access.size;
    if (offset < limit && size <= limit - offset) {
        if (wave->is_tainted && it->how & WATCH_STORE)
            memset(state->scratch_states + (size_t)lane * limit + offset, DEFINED, size);
        return true;
    }
    /* A compiler may load from a wild private address on speculation. */
    if (it->how & WATCH_STORE || offset + SCRATCH_MARGIN < limit + 2 * SCRATCH_MARGIN)
        report(wave, it, SPACE_PRIVATE, offset, lane);
    return false;
}

static void report_undefined_update(struct wave *wave, const struct watched *it, uint64_t address,
                                    uint32_t lane)
{
    if (finding_is_new(PROBLEM_UNINITIALIZED, wave->entry + wave->pc, 0))
        finding_report(&(struct finding){PROBLEM_UNINITIALIZED, SPACE_GLOBAL, it->access.size,
                                         .address = address, .act = act_of(wave, lane, DEED_ATOMIC),
                                         .area = area_of(wave, SPACE_GLOBAL, address)});
}

/* Gives whether the lane loads something undefined. */
static bool check_lane(struct wave *wave, struct watched *it, const struct region *region,
                       uint64_t offset, uint32_t lane)
{
    size_t size = MIN(it->access.size, region->size - offset);
    bool is_undefined = it->how & WATCH_LOAD && !shadows_are_defined(region, offset, size);
    struct watched inside = *it;
    inside.access.size = size;
    races_check(wave, &inside, region, offset, lane);
    if (!(it->how & WATCH_STORE) || !region->states)
        return is_undefined;
    bool computes = is_undefined && it->access.atomic != ATOMIC_SWAP;
    if (computes && region->base)
        report_undefined_update(wave, it, region->base + offset, lane);
    memset(region->states + offset, computes && !region->base ? COMPUTED : DEFINED, size);
    return false;
}

enum verdict check_access(struct wave *wave, struct watched *it)
{
    if (it->how & WATCH_SHADOWS)
        return shadows_move(wave, it);
    bool is_atomic = it->how & WATCH_LOAD && it->how & WATCH_STORE;
    bool is_plain = !is_atomic && !(it->how & WATCH_ACQUIRES),
         is_uniform = !it->strides && !it->low;
    uint64_t exec, lanes = it->mask, addresses[MAX_LANES];
    memcpy(&exec, &wave->scalars[EXEC], sizeof exec);
    if (is_atomic)
        races_publish(wave);
    if (is_uniform) { /* a scalar load may run ahead for lanes that will never want it */
        lanes = it->how & WATCH_SCALAR ? exec & UINT64_MAX >> (64 - wave->size) : lanes;
        if (!lanes)
            return is_mapped(it->address) ? VERDICT_PERFORM : VERDICT_DONE;
        lanes &= -lanes;
    } else if (it->strides && is_plain && !(lanes = check_ramp(wave, it))) {
        return VERDICT_PERFORM;
    }

    bool is_undefined = false;
    lane_addresses(it, addresses);
    FOR_EACH_LANE (lane, lanes) {
        enum space space = space_of(it->access, addresses[lane]);
        uint64_t address = space == SPACE_GLOBAL ? addresses[lane] : (uint32_t)addresses[lane];
        bool is_astray;
        if (space == SPACE_PRIVATE) {
            is_astray = !check_scratch(wave, it, address, lane);
        } else if (is_plain && passes_quickly(wave, it, space, address, lane, 1)) {
            continue;
        } else {
            const struct region *region =
                region_of(wave, it->how, space, address, wanted_size(it), &is_astray);
            if (is_astray)
                report(wave, it, space, address, lane);
            else if (region)
                is_undefined |= check_lane(wave, it, region, address - region->base, lane);
        }
        if (is_astray && is_uniform)
            return VERDICT_DONE;
        if (is_astray && !is_atomic && it->how & WATCH_LOAD)
            memset(it->buffer + lane * it->access.size, 0, it->access.size);
        it->mask &= ~((uint64_t)is_astray << lane);
    }
    if (!is_undefined || wave->is_tainted)
        return it->mask ? VERDICT_PERFORM : VERDICT_DONE;
    shadows_taint(wave);
    return VERDICT_REDO;
}
