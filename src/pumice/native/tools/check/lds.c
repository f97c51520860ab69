/* Loads from LDS that are put off. Between two barriers a workgroup mostly only loads, and then
 * nothing can race; so their history is written only if a store comes after all. */
#include "history.h"

INLINE bool pieces_are_defined(const struct region *lds, const uint64_t *addresses, uint64_t mask,
                               size_t size)
{
    FOR_EACH_LANE (lane, mask)
        if (addresses[lane] + size > lds->size ||
            !states_are_defined(lds->states + addresses[lane], size))
            return false;
    return true;
}

/* For a load that reaches past what is all defined, as in a tile with padding. */
__attribute__((noinline)) static bool lanes_are_defined(const struct region *lds,
                                                        const struct watched *it)
{
    uint64_t addresses[MAX_LANES];
    lane_addresses(it, addresses);
    return it->access.size == 4 ? pieces_are_defined(lds, addresses, it->mask, 4)
                                : pieces_are_defined(lds, addresses, it->mask, it->access.size);
}

/* Where a ramp may start with no word to arrays.c, which needs to hear of one that is inside. */
__attribute__((noinline)) static void learn_site(struct wave *wave, const struct watched *it,
                                                 const int64_t *strides, struct known_site *known)
{
    arrays_check(wave, it);
    const struct array_site *site = arrays_site(wave, it);
    uint64_t span = it->access.size;
    for (uint32_t bit = 0; 1u << bit < wave->size; bit++)
        span += (uint64_t)strides[bit] < MAX_LDS ? strides[bit] : MAX_LDS;
    uint32_t base = site ? site->base : 0, size = site ? site->size : MAX_LDS;
    bool is_quiet = span <= size && (!site || (site->has_hit && !site->outside));
    *known = (struct known_site){checked(wave)->dispatch->launch,
                                 strides,
                                 site_of(wave) | !!(it->how & WATCH_SECOND),
                                 span,
                                 base,
                                 is_quiet ? size - span + 1 : 0};
}

INLINE bool may_put_off(const struct checked_wave *state, uint32_t count)
{
    const struct checked_workgroup *workgroup = state->workgroup;
    return workgroup->put_off_count + count <= LENGTH(workgroup->put_off) &&
           workgroup->lds.stores.bound < horizon_of(state, true);
}

INLINE struct known_site *entry_for(struct checked_workgroup *workgroup, uint32_t site,
                                    uint32_t how)
{
    return &workgroup
                ->sites[((site >> SITE_PC) + !!(how & WATCH_SECOND)) % LENGTH(workgroup->sites)];
}

INLINE bool covers(const struct known_site *known, const struct launch_record *launch,
                   uint32_t site, uint32_t how, const int64_t *strides, uint32_t start)
{
    return known->site == (site | !!(how & WATCH_SECOND)) && known->launch == launch &&
           known->strides == strides && start - known->first < known->starts;
}

/* Holds a ramp against its array, unless its site is known to cover it. */
INLINE const struct known_site *visit_site(struct wave *wave, const struct watched *it,
                                           const int64_t *strides)
{
    const struct checked_wave *state = checked(wave);
    struct known_site *known = entry_for(state->workgroup, site_of(wave), it->how);
    if (!covers(known, state->dispatch->launch, site_of(wave), it->how, strides, it->address))
        learn_site(wave, it, strides, known);
    return known;
}

bool lds_load_is_put_off(struct wave *wave, const struct watched *it)
{
    static const int64_t uniform[LANE_BITS];
    const struct checked_wave *state = checked(wave);
    struct checked_workgroup *workgroup = state->workgroup;
    if (!may_put_off(state, 1))
        return false;
    struct put_off_load load = {stamp_of(state), it->mask,    it->strides ?: uniform,
                                site_of(wave),   it->address, it->access.size};
    if ((uint64_t)load.start + visit_site(wave, it, load.strides)->span >
            defined_part(&workgroup->lds) &&
        !lanes_are_defined(&workgroup->lds, it))
        return false;
    workgroup->put_off[workgroup->put_off_count++] = load;
    return true;
}

void lds_check_arrays(struct wave *wave, const struct watched *it)
{
    visit_site(wave, it, it->strides);
}

/* Gives how many of the first are plainly ordered. */
__attribute__((noinline)) static uint32_t
record_now(const struct checked_wave *state, const struct put_off_load *loads, uint32_t count)
{
    uint32_t n = 0;
    while (n < count && fast_path_record(state, &loads[n], true))
        n++;
    return n;
}

uint32_t lds_pass_loads(struct wave *wave, uint64_t mask, const struct lds_load *loads,
                        const uint64_t *starts, uint32_t count)
{
    const struct checked_wave *state = checked(wave);
    struct checked_workgroup *workgroup = state->workgroup;
    const struct launch_record *launch = state->dispatch->launch;
    if (workgroup->put_off_count + count > LENGTH(workgroup->put_off))
        return 0;
    struct put_off_load *put_off = workgroup->put_off + workgroup->put_off_count;
    uint64_t stamp = stamp_of(state), defined = defined_part(&workgroup->lds), entry = wave->entry;
    uint32_t n = 0;
    for (; n < count; n++) {
        struct put_off_load load = {
            stamp, mask, loads[n].strides, site_at(entry + loads[n].pc), starts[n], loads[n].size};
        const struct known_site *known = entry_for(workgroup, load.site, loads[n].how);
        if (!covers(known, launch, load.site, loads[n].how, load.strides, load.start) ||
            (uint64_t)load.start + known->span > defined)
            break;
        put_off[n] = load;
    }
    if (!may_put_off(state, n))
        return record_now(state, put_off, n);
    workgroup->put_off_count += n;
    return n;
}

void lds_catch_up(const struct checked_wave *state)
{
    struct checked_workgroup *workgroup = state->workgroup;
    for (uint32_t n = 0; n < workgroup->put_off_count; n++)
        fast_path_record(state, &workgroup->put_off[n], false);
    workgroup->put_off_count = 0;
}
