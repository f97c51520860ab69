/* Every access: is it within bounds, and is what it loads defined? Lanes that go astray are
 * reported and left out, so that the run goes on. */
#include "check.h"

enum { SCRATCH_MARGIN = 1024, LOWEST_ADDRESS = 1 << 16, NEAR_A_BLOCK = 1 << 20 };
enum { MOST_STRAY_POLLS = 256 };

static bool is_own_kernel(void)
{
    return !current_worker->dispatch->kernel->kernel.is_internal;
}

/* Gives what is wrong with a stray access to global memory, and the memory that it concerns. */
static enum problem diagnose(struct wave *wave, uint64_t address, struct area *area)
{
    const struct allocation *inside = allocation_at(wave, address);
    uint64_t reach_of_blocks = inside ? inside->region.size : NEAR_A_BLOCK;
    if ((!inside || is_pool_for(wave, inside)) &&
        blocks_describe(checked(wave)->dispatch->epoch, address, reach_of_blocks, area))
        return area->freed.returns[0] || area->freed.line ? PROBLEM_USE_AFTER_FREE
                                                          : PROBLEM_OUT_OF_BOUNDS;
    if (inside) {
        bool is_in_size = address - inside->region.base < inside->region.size;
        if (is_in_size && inside->has_slabs)
            *area = (struct area){.kind = AREA_DEVICE_HEAP};
        else
            *area = area_of(wave, SPACE_GLOBAL, address);
        return is_in_size && is_freed_for(wave, inside) ? PROBLEM_USE_AFTER_FREE
                                                        : PROBLEM_OUT_OF_BOUNDS;
    }
    const struct reach *reach = is_own_kernel() ? variables_reach(wave, address) : NULL;
    const struct allocation *page = heap_loose_page(address, false);
    char byte;
    if (reach)
        *area = (struct area){reach->base, reach->size, AREA_VARIABLE};
    else if (page && page->registered_ends > 0)
        hsa_is_registered(address, SIZE_MAX, area);
    else if (heap_find_grave(address, area))
        return PROBLEM_USE_AFTER_FREE;
    else if (address >= LOWEST_ADDRESS && !heap_find(address + PAGE) && !heap_is_sparse(address) &&
             !copy_from_user(&byte, address, 1))
        return PROBLEM_HOST_POINTER;
    else
        *area = area_of(wave, SPACE_GLOBAL, address);
    return PROBLEM_OUT_OF_BOUNDS;
}

size_t read_arguments(uint64_t kernel_object, uint64_t kernarg, uint64_t words[MOST_ARGUMENTS])
{
    enum { KERNARG_SIZE = 8, LEAST = 128 }; /* the runtime's bare kernels give no size */
    uint32_t size = 0;
    copy_from_user(&size, kernel_object + KERNARG_SIZE, sizeof size);
    size = MIN(size % (8 * MOST_ARGUMENTS) ?: LEAST, 8 * MOST_ARGUMENTS);
    return copy_from_user(words, kernarg, size) ? 0 : size / 8;
}

/* An index that has passed 2^31 in 32 bits is 2^32 elements too low. */
static bool is_wrapped(struct wave *wave, uint64_t address, struct area *area)
{
    for (int shift = 32; shift <= 36; shift++) {
        const struct allocation *meant = allocation_at(wave, address + (1ull << shift));
        if (meant && address + (1ull << shift) - meant->area.base >= 1ull << (shift - 1)) {
            *area = meant->area;
            return true;
        }
    }
    return false;
}

static bool has_dynamic_stack(void)
{
    enum { PROPERTIES = 56, USES_DYNAMIC_STACK = 1 << 11 };
    return *(uint16_t *)(current_worker->dispatch->kernel->descriptor + PROPERTIES) &
           USES_DYNAMIC_STACK;
}

/* A diagnosis takes long, so an instruction's lanes share one for as long as they stay on a page.
 */
static void report(struct wave *wave, const struct watched *it, enum space space, uint64_t address,
                   uint32_t lane)
{
    static __thread struct {
        const struct launch_record *launch;
        uint64_t pc, page;
        enum problem problem;
    } last;
    const struct launch_record *launch = checked(wave)->dispatch->launch;
    uint64_t pc = wave->entry + wave->pc;
    struct area area = {0};
    enum problem problem = PROBLEM_OUT_OF_BOUNDS;
    if (space == SPACE_GLOBAL) {
        if (last.launch != launch || last.pc != pc || last.page != address / PAGE)
            last = (__typeof__(last)){launch, pc, address / PAGE, diagnose(wave, address, &area)};
        problem = last.problem;
    }
    if (!finding_is_new(problem, pc, 0))
        return;
    enum cause cause = CAUSE_NONE;
    if (space != SPACE_GLOBAL)
        area = area_of(wave, space, address);
    else if (!allocation_at(wave, address) && is_wrapped(wave, address, &area))
        problem = PROBLEM_OUT_OF_BOUNDS, cause = CAUSE_WRAPPED_INDEX;
    else
        problem = diagnose(wave, address, &area);
    if (space == SPACE_PRIVATE && (int32_t)address > 0 && has_dynamic_stack())
        problem = PROBLEM_API, cause = CAUSE_DEEP_STACK;
    finding_report(&(struct finding){problem, space, it->access.size, .cause = cause,
                                     .address = address,
                                     .event = event_of(wave, lane, action_of(it)), .area = area});
}

static void report_misuse(struct wave *wave, const struct watched *it, enum cause cause,
                          uint64_t address, uint32_t lane)
{
    if (finding_is_new(PROBLEM_API, wave->entry + wave->pc, 0))
        finding_report(&(struct finding){PROBLEM_API, SPACE_GLOBAL, it->access.size, .cause = cause,
                                         .address = address,
                                         .event = event_of(wave, lane, action_of(it)),
                                         .area = area_of(wave, SPACE_GLOBAL, address)});
}

/* A scalar load is widened to a power of two of dwords, so more than half of it is wanted. */
static size_t wanted_size(const struct watched *it)
{
    size_t size = it->access.size;
    return !(it->how & WATCH_SCALAR) ? size : size <= 4 ? 1 : size / 2 + 1;
}

static bool is_open(uint64_t address)
{
    return is_mapped(address) || pages_miss(address);
}

/* By the driver, as a module's variables and a launch's arguments are. */
static bool is_allocated(uint64_t address)
{
    return is_mapped(address) && gpu_pages[address >> PAGE_BITS] != PAGE_IS_SHARED;
}

/* With XNACK the GPU reaches all of the host's memory. */
static bool is_beside_registered(uint64_t address, size_t size)
{
    const struct allocation *first = heap_loose_page(address, false);
    const struct allocation *last = heap_loose_page(address + size - 1, false);
    return ((first && first->registered_ends > 0) || (last && last->registered_ends > 0)) &&
           !(process_page->xnack_gpus >> current_worker->dispatch->queue->setup.gpu & 1) &&
           !hsa_is_registered(address, size, NULL);
}

/* The runtime's copies wait for each store, as if it were volatile. */
static void note_hosts_memory(struct wave *wave, const struct watched *it, struct allocation *owner)
{
    struct launch_record *launch = checked(wave)->dispatch->launch;
    guards_note_use(owner, launch);
    bool is_exchange = action_of(it) == ACTION_ATOMIC && it->access.atomic == ATOMIC_SWAP;
    if ((it->how & WATCH_SIGNALS || is_exchange) &&
        (is_own_kernel() || current_worker->dispatch->launch.grid[0] == 1))
        launch->signals_host = true;
}

static struct region *loose_region_of(struct wave *wave, const struct watched *it, uint64_t address,
                                      size_t size, bool *is_astray)
{
    const struct allocation *later = heap_find(address);
    if ((*is_astray = (later && later->made_in > checked(wave)->dispatch->epoch) ||
                      !is_open(address) || !is_open(address + size - 1)))
        return NULL;
    bool is_tracked = is_mapped(address) && address % PAGE + size <= PAGE;
    struct allocation *page = heap_loose_page(
        address, is_tracked && it->how & WATCH_STORE &&
                     (is_own_kernel() || it->mask == 1)); /* as for a stream's flag */
    if (page && page->region.is_the_hosts) {
        is_tracked = is_within(page->region.size, address - page->region.base, size);
        note_hosts_memory(wave, it, page);
    }
    if (is_own_kernel()) {
        const struct reach *reach = variables_reach(wave, address);
        *is_astray = (reach && (address < reach->low || address + size > reach->high)) ||
                     is_beside_registered(address, size);
    }
    return page && is_tracked && !*is_astray ? &page->region : NULL;
}

struct region *region_of(struct wave *wave, const struct watched *it, enum space space,
                         uint64_t address, size_t size, bool *is_astray)
{
    if (space == SPACE_LDS) {
        struct region *lds = &checked(wave)->workgroup->lds;
        return (*is_astray = !is_within(lds->size, address, size)) ? NULL : lds;
    }
    struct allocation *owner = allocation_at(wave, address);
    if (owner && owner->region.is_the_hosts)
        note_hosts_memory(wave, it, owner);
    if (!owner || is_pool_for(wave, owner)) {
        uint64_t epoch = checked(wave)->dispatch->epoch;
        struct region *block = blocks_region(wave, address, size);
        struct area near;
        if (block)
            return (*is_astray = !is_open(address) || !is_open(address + size - 1)) ? NULL : block;
        if ((*is_astray =
                 owner || (!is_allocated(address) && blocks_describe(epoch, address, PAGE, &near))))
            return NULL;
    }
    if (!owner)
        return loose_region_of(wave, it, address, size, is_astray);
    struct region *region = &owner->region;
    *is_astray = is_freed_for(wave, owner) ||
                 !is_within(region->size, address - region->base, size) ||
                 (region->has_holes && is_own_kernel() && !slabs_allow(owner, it, address, size));
    return *is_astray ? NULL : region;
}

void check_dropped(struct wave *wave, const struct watched *it, uint64_t address, uint32_t lane)
{
    bool is_astray;
    region_of(wave, it, SPACE_GLOBAL, address, it->access.size, &is_astray);
    if (is_astray)
        report(wave, it, SPACE_GLOBAL, address, lane);
}

/* Mappings that touch are one buffer to the program. Gives the part that lies in the first. */
static size_t split_at_mapping(struct wave *wave, const struct watched *it, uint64_t address,
                               size_t size)
{
    size_t head = PAGE - address % PAGE;
    struct allocation *first = head < size ? allocation_at(wave, address) : NULL;
    struct allocation *second = first ? allocation_at(wave, address + head) : NULL;
    if (!second || second == first || first->source != SOURCE_MAPPED ||
        second->source != SOURCE_MAPPED)
        return size;
    if (it->how & WATCH_STORE && second->region.states)
        memset(second->region.states, DEFINED, size - head);
    return head;
}

static bool check_scratch(struct wave *wave, const struct watched *it, uint32_t offset,
                          uint32_t lane)
{
    uint32_t limit = checked(wave)->dispatch->scratch_size;
    if (is_within(limit, offset, it->access.size))
        return true;
    bool is_near = offset + SCRATCH_MARGIN < limit + 2 * SCRATCH_MARGIN; /* on either side */
    bool may_be_speculative = !(it->how & WATCH_STORE) && !is_near;
    if (!may_be_speculative)
        report(wave, it, SPACE_PRIVATE, offset, lane);
    return false;
}

static void report_undefined_update(struct wave *wave, enum space space, uint64_t address,
                                    uint32_t size, uint32_t lane)
{
    if (finding_is_new(PROBLEM_UNINITIALIZED, wave->entry + wave->pc, 0))
        finding_report(&(struct finding){PROBLEM_UNINITIALIZED, space, size, .address = address,
                                         .event = event_of(wave, lane, ACTION_ATOMIC),
                                         .area = area_of(wave, space, address)});
}

/* A counter in LDS may be updated for nothing, unless the result is used. One of fewer bytes is
 * updated together with its neighbours. */
static bool is_unwritten_counter(const struct watched *it, const uint8_t *states)
{
    return it->how & WATCH_ACQUIRES && !memchr(states, DEFINED, it->access.size);
}

/* Gives whether the lane loads something undefined. */
static bool check_lane(struct wave *wave, struct watched *it, struct region *region,
                       uint64_t offset, uint32_t lane)
{
    size_t size = MIN(it->access.size, region->size - offset);
    bool is_undefined = it->how & WATCH_LOAD && !shadows_are_defined(region, offset, size);
    struct watched inside = *it;
    inside.access.size = size;
    races_check(wave, &inside, region, offset, lane);
    if (it->how & WATCH_NEEDS_COARSE && region->is_fine)
        report_misuse(wave, it, CAUSE_DROPPED_ATOMIC, region->base + offset, lane);
    if (!(it->how & WATCH_STORE) || !region->states)
        return is_undefined;
    bool computes = is_undefined && it->access.atomic != ATOMIC_SWAP;
    if (computes && (region->base || is_unwritten_counter(it, region->states + offset))) {
        report_undefined_update(wave, region->base ? SPACE_GLOBAL : SPACE_LDS,
                                region->base + offset, it->access.size, lane);
        computes = false;
    }
    region_set_states(region, offset, size, computes ? COMPUTED : DEFINED);
    return false;
}

/* Triton has a lane's store to LDS dropped with this address, to which an offset may add. */
static bool is_masked_store(const struct watched *it, uint64_t address)
{
    return action_of(it) == ACTION_STORE && address - INT32_MAX <= UINT16_MAX;
}

/* A wave that waits for a flag there would read zeros for ever, so it faults as on a card. */
static void count_stray_poll(struct wave *wave, uint64_t address)
{
    struct checked_wave *state = checked(wave);
    state->stray_polls = state->stray_flag == address ? state->stray_polls + 1 : 0;
    state->stray_flag = address;
    if (state->stray_polls == MOST_STRAY_POLLS)
        wave_fail(FAULT_UNMAPPED, address);
}

__attribute__((noinline)) static enum verdict check_fully(struct wave *wave, struct watched *it,
                                                          uint64_t lanes)
{
    bool is_atomic = action_of(it) == ACTION_ATOMIC, is_uniform = !it->strides && !it->low;
    uint64_t addresses[MAX_LANES];
    bool is_undefined = false;
    lane_addresses(it, addresses);
    FOR_EACH_LANE (lane, lanes) {
        enum space space = space_of(it->access, addresses[lane]);
        uint64_t address = space == SPACE_GLOBAL ? addresses[lane] : (uint32_t)addresses[lane];
        bool is_astray;
        if (space == SPACE_PRIVATE) {
            is_astray = !check_scratch(wave, it, address, lane);
            is_undefined |= !is_astray && scratch_access(wave, address, it->access.size,
                                                         1ull << lane, it->how & WATCH_STORE);
        } else if (space == SPACE_LDS && is_masked_store(it, address)) {
            is_astray = true;
        } else {
            size_t size = split_at_mapping(wave, it, address, wanted_size(it));
            struct region *region = region_of(wave, it, space, address, size, &is_astray);
            if (is_astray)
                report(wave, it, space, address, lane);
            else if (region)
                is_undefined |= check_lane(wave, it, region, address - region->base, lane);
        }
        if (is_astray && space == SPACE_GLOBAL && it->how & WATCH_ACQUIRES && lanes >> lane == 1)
            count_stray_poll(wave, address);
        if (is_astray && is_uniform)
            return VERDICT_DONE;
        if (is_astray && !is_atomic && it->how & WATCH_LOAD)
            memset(it->buffer + lane * it->access.size, 0, it->access.size);
        it->mask &= ~((uint64_t)is_astray << lane);
    }
    if (!is_undefined || wave->is_tainted || it->how & WATCH_OF_TENSOR)
        return it->mask ? VERDICT_PERFORM : VERDICT_DONE;
    shadows_taint(wave);
    return VERDICT_REDO;
}

static uint64_t check_uniform(struct wave *wave, const struct watched *it)
{
    uint64_t lanes = it->mask;
    if (it->how & WATCH_SCALAR) { /* which may run ahead for lanes that will never want it */
        memcpy(&lanes, &wave->scalars[EXEC], sizeof lanes);
        if (!(lanes &= UINT64_MAX >> (64 - wave->size)))
            return 0;
    }
    uint32_t lane = __builtin_ctzll(lanes), dropped = ~it->mask >> 1 & 3;
    if (it->how & WATCH_ALIGNS && dropped)
        report_misuse(wave, it, CAUSE_MISALIGNED, it->address + dropped, lane);
    return it->how & WATCH_ACQUIRES || !fast_path_uniform_load(wave, it, lane) ? 1ull << lane : 0;
}

static uint64_t check_update(struct wave *wave, const struct watched *it)
{
    struct checked_workgroup *workgroup = checked(wave)->workgroup;
    bool is_atomic = it->how & WATCH_LOAD;
    if (workgroup->put_off_count && it->access.space != SPACE_GLOBAL)
        lds_catch_up(checked(wave));
    flags_catch_up(wave);
    if (is_atomic || it->how & WATCH_SIGNALS)
        flags_signal(wave, it);
    if (it->access.space != SPACE_LDS)
        updates_begin();
    if (is_atomic)
        return it->how & WATCH_ACQUIRES ? it->mask : fast_path_atomic(wave, it);
    workgroup->has_stored |= it->access.space != SPACE_LDS;
    return fast_path_store(wave, it);
}

__attribute__((noinline)) static enum verdict check_any(struct wave *wave, struct watched *it)
{
    struct checked_wave *state = checked(wave);
    if (it->how & WATCH_STATES)
        return shadows_move(wave, it);
    if (!state->has_stored && it->how & WATCH_STORE && it->mask)
        redundant_note_store(wave);
    if (it->how & WATCH_IN_FLIGHT)
        return flights_access(wave, it);
    if (it->access.space == SPACE_LDS && it->how & WATCH_FIXED)
        lds_check_arrays(wave, it);
    else if (it->access.space == SPACE_LDS || it->access.space == SPACE_PRIVATE)
        arrays_check(wave, it);
    if (state->polled_count)
        flags_settle(wave, it);
    uint64_t lanes;
    if (it->access.space == SPACE_PRIVATE)
        lanes = scratch_passes(wave, it) ? 0 : it->mask;
    else if (it->how & WATCH_STORE)
        lanes = check_update(wave, it);
    else if (it->strides || it->low)
        lanes = it->how & WATCH_ACQUIRES ? it->mask : fast_path_load(wave, it);
    else if (!(lanes = check_uniform(wave, it)) && it->how & WATCH_SCALAR)
        return is_open(it->address) ? VERDICT_PERFORM : VERDICT_DONE;
    return lanes ? check_fully(wave, it, lanes) : VERDICT_PERFORM;
}

__attribute__((noinline)) static enum verdict check_lds_load(struct wave *wave, struct watched *it)
{
    bool is_ramp = it->how & WATCH_FIXED || (!it->low && !it->strides);
    return is_ramp && lds_load_is_put_off(wave, it) ? VERDICT_PERFORM : check_any(wave, it);
}

/* A launch's arguments need no check. */
static enum verdict pass_argument(struct watched *it)
{
    if (it->address % PAGE + it->access.size > PAGE || !is_mapped(it->address))
        return VERDICT_PERFORM;
    it->buffer = (char *)it->address;
    return VERDICT_DONE;
}

enum verdict check_access(struct wave *wave, struct watched *it)
{
    if ((it->how & (WATCH_SCALAR | WATCH_STATES)) == WATCH_SCALAR &&
        (it->address ^ checked(wave)->dispatch->kernarg) < PAGE)
        return pass_argument(it);
    if (it->access.space == SPACE_LDS &&
        (it->how & ~(WATCH_SECOND | WATCH_IN_PLACE | WATCH_FIXED)) == WATCH_LOAD)
        return check_lds_load(wave, it);
    return check_any(wave, it);
}
