/* The way that nearly all accesses take: lanes that lie side by side are in bounds, defined and
 * plainly ordered. What is left over, access.c looks at lane by lane. */
#include "history.h"

enum { LINE = 64 };

typedef uint64_t stamps __attribute__((ext_vector_type(4), aligned(8)));
typedef uint32_t sites __attribute__((ext_vector_type(4), aligned(4)));

/* What the lanes of one access that fall into one region have in common. */
struct pass {
    uint64_t base, size; /* as the access sees the region */
    uint8_t *states;
    struct history stores, loads;
    bool is_global, minds_stores, minds_loads;
    struct past past;
    uint64_t stamp;
    uint32_t site;
    struct checked_workgroup *workgroup;
};

INLINE void enter(struct pass *pass, struct wave *wave, const struct watched *it,
                  enum action action, struct region *region, uint64_t base)
{
    const struct checked_wave *state = checked(wave);
    bool is_lds = !region->base;
    struct past past = past_of(state, is_lds);
    history_open(action == ACTION_LOAD ? &region->loads : &region->stores, state, is_lds);
    *pass = (struct pass){
        base,
        region->size,
        region->states,
        region->stores,
        region->loads,
        !is_lds,
        !history_is_past(&region->stores, past, is_lds),
        action != ACTION_LOAD && !history_is_past(&region->loads, past, is_lds),
        past,
        past.me |
            (action == ACTION_ATOMIC ? STAMP_ATOMIC | signals(it, is_lds) * STAMP_SIGNALS : 0),
        site_of(wave),
        state->workgroup};
}

INLINE bool dword_passes(const struct pass *pass, enum action action, uint64_t dword,
                         uint64_t bytes, uint32_t lane)
{
    if (pass->minds_stores) {
        uint64_t store = pass->stores.stamp[dword];
        if (!(action == ACTION_ATOMIC && store & STAMP_ATOMIC) && !IS_IN_PAST(store, pass->past))
            return false;
    }
    if (action == ACTION_LOAD) {
        if (IS_IN_PAST(pass->loads.stamp[dword], pass->past))
            history_write(&pass->loads, dword, pass->stamp | bytes, pass->site + lane);
        return true;
    }
    if (pass->minds_loads && !IS_IN_PAST(pass->loads.stamp[dword], pass->past))
        return false;
    if (action == ACTION_ATOMIC && pass->is_global)
        history_swap(&pass->stores, dword, pass->stamp | bytes, pass->site + lane, pass->workgroup,
                     pass->past);
    else
        history_write(&pass->stores, dword, pass->stamp | bytes, pass->site + lane);
    return true;
}

INLINE bool four_pass(const struct pass *pass, enum action action, uint64_t dword, sites lanes)
{
    stamps *stores = (void *)&pass->stores.stamp[dword], *loads = (void *)&pass->loads.stamp[dword];
    if (pass->minds_stores && !__builtin_reduce_and(IS_IN_PAST(*stores, pass->past)))
        return false;
    if (action == ACTION_STORE) {
        if (pass->minds_loads && !__builtin_reduce_and(IS_IN_PAST(*loads, pass->past)))
            return false;
        *stores = pass->stamp | STAMP_BYTES;
        *(sites *)&pass->stores.site[dword] = pass->site + lanes;
        return true;
    }
    stamps old = *loads, replaces = (stamps)IS_IN_PAST(old, pass->past);
    if (__builtin_reduce_or(replaces)) {
        sites *places = (void *)&pass->loads.site[dword],
              narrow = __builtin_convertvector(replaces, sites);
        *loads = (old & ~replaces) | ((pass->stamp | STAMP_BYTES) & replaces);
        *places = (*places & ~narrow) | ((pass->site + lanes) & narrow);
    }
    return true;
}

/* What passes is recorded even if the rest fails, which does no harm. */
INLINE bool history_passes(const struct pass *pass, enum action action, uint64_t offset,
                           size_t size, uint32_t lane, int shift)
{
    if (size == 4 && offset % 4 == 0)
        return dword_passes(pass, action, offset / 4, STAMP_BYTES, lane);
    for (uint64_t at = offset, end = offset + size, next; at < end; at = next) {
        uint32_t distance = at - offset;
        if (action != ACTION_ATOMIC && at % 4 == 0 && (next = at + 16) <= end) {
            if (!four_pass(pass, action, at / 4,
                           lane + ((distance + (sites){0, 4, 8, 12}) >> shift)))
                return false;
        } else {
            next = MIN((at | 3) + 1, end);
            if (!dword_passes(pass, action, at / 4, bytes_of_dword(at, end),
                              lane + (distance >> shift)))
                return false;
        }
    }
    return true;
}

/* A later wave mostly goes on where this one ends, in more rows than the CPU can follow. */
INLINE void look_ahead(const struct pass *pass, enum action action, uint64_t offset, size_t size)
{
    const struct history *history = action == ACTION_LOAD ? &pass->loads : &pass->stores;
    for (uint64_t at = offset; at < offset + size; at += LINE) {
        __builtin_prefetch(&history->stamp[at / 4]);
        __builtin_prefetch(&history->stamp[(at + LINE / 2) / 4]);
        __builtin_prefetch(&history->site[at / 4]);
        __builtin_prefetch((void *)((uintptr_t)pass->states + at));
        __builtin_prefetch((void *)(pass->base + at));
    }
}

INLINE bool run_passes(struct pass *pass, struct wave *wave, const struct watched *it,
                       enum action action, uint64_t address, uint32_t lane, uint32_t lanes)
{
    size_t size = lanes * it->access.size;
    if (!is_within(pass->size, address - pass->base, size)) {
        enum space space = space_of(it->access, address);
        uint64_t place = space == SPACE_GLOBAL ? address : (uint32_t)address;
        bool is_astray = true;
        struct region *region =
            space == SPACE_PRIVATE ? NULL : region_of(wave, it, space, place, size, &is_astray);
        if (!region)
            return !is_astray;
        enter(pass, wave, it, action, region, address - place + region->base);
        if (region->has_holes) /* so that the next run is looked up too */
            pass->size = 0;
    }
    uint64_t offset = address - pass->base;
    if (size >= LINE && pass->is_global)
        look_ahead(pass, action, offset + size, size);
    int shift = 32 - __builtin_clz(2 * it->access.size - 1) - 1;
    if ((action != ACTION_STORE && pass->states &&
         !states_are_defined(pass->states + offset, size)) ||
        !history_passes(pass, action, offset, size, lane, shift))
        return false;
    if (action == ACTION_STORE && pass->states)
        memset(pass->states + offset, DEFINED, size);
    return true;
}

/* `dense` lane bits step by the size, and in a load, lanes that share an address count once. */
INLINE uint64_t by_ramp(struct wave *wave, const struct watched *it, enum action action,
                        uint32_t dense, uint32_t repeating)
{
    uint64_t run = UINT64_MAX >> (64 - (1 << dense)), failed = 0;
    uint32_t varying = (wave->size - 1) & ~repeating & -(1 << dense), lane = 0;
    struct pass pass;
    pass.base = pass.size = 0;
    do {
        uint64_t address = it->address, active = it->mask >> lane & run;
        for (uint32_t rest = lane; rest; rest &= rest - 1)
            address += it->strides[__builtin_ctz(rest)];
        if (active) {
            uint32_t skipped = __builtin_ctzll(active), count = __builtin_popcountll(active);
            bool is_run = !((active >> skipped) & ((active >> skipped) + 1));
            if (!is_run || !run_passes(&pass, wave, it, action, address + skipped * it->access.size,
                                       lane + skipped, count))
                failed |= active << lane;
        }
    } while ((lane = (lane - varying) & varying));
    return failed && repeating ? it->mask : failed;
}

INLINE uint64_t by_lanes(struct wave *wave, const struct watched *it, enum action action)
{
    uint64_t addresses[MAX_LANES], failed = 0, size = it->access.size, previous = UINT64_MAX;
    lane_addresses(it, addresses);
    struct pass pass;
    pass.base = pass.size = 0;
    for (uint64_t left = it->mask; left;) {
        uint32_t lane = __builtin_ctzll(left), end = lane + 1;
        while (action != ACTION_ATOMIC && size != 12 && end < MAX_LANES && left >> end & 1 &&
               addresses[end] == addresses[end - 1] + size)
            end++;
        uint64_t run = left & UINT64_MAX >> (MAX_LANES - end);
        left ^= run;
        if (action == ACTION_LOAD && addresses[lane] == previous && end == lane + 1 && !failed)
            continue;
        previous = addresses[end - 1];
        if ((action == ACTION_ATOMIC && only_reads(it, lane)) ||
            !run_passes(&pass, wave, it, action, addresses[lane], lane, end - lane))
            failed |= run;
    }
    return failed;
}

INLINE uint64_t by_shape(struct wave *wave, const struct watched *it, enum action action)
{
    if (!it->strides)
        return by_lanes(wave, it, action);
    uint32_t size = it->access.size, bits = __builtin_ctz(wave->size), dense = 0, repeating = 0;
    while (dense < bits && size != 12 && it->strides[dense] == (int64_t)size << dense)
        dense++;
    if (action == ACTION_LOAD && it->mask == UINT64_MAX >> (64 - wave->size))
        for (uint32_t bit = dense; bit < bits; bit++)
            repeating |= !it->strides[bit] << bit;
    uint64_t solid = it->mask >> __builtin_ctzll(it->mask);
    bool is_regular = (dense || repeating) && (dense < bits || !(solid & (solid + 1)));
    return is_regular ? by_ramp(wave, it, action, dense, repeating) : by_lanes(wave, it, action);
}

uint64_t fast_path_lanes(struct wave *wave, const struct watched *it)
{
    if (it->access.space == SPACE_PRIVATE)
        return scratch_passes(wave, it) ? 0 : it->mask;
    switch (action_of(it)) {
    case ACTION_LOAD:
        return by_shape(wave, it, ACTION_LOAD);
    case ACTION_STORE:
        return by_shape(wave, it, ACTION_STORE);
    default:
        return by_lanes(wave, it, ACTION_ATOMIC);
    }
}

bool fast_path_uniform_load(struct wave *wave, const struct watched *it, uint32_t lane)
{
    struct pass pass;
    pass.base = pass.size = 0;
    return run_passes(&pass, wave, it, ACTION_LOAD, it->address, lane, 1);
}
