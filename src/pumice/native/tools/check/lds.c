/* Loads from LDS that are put off. Between two barriers a workgroup mostly only loads, and then
 * nothing can race; so their history is written only if a store comes after all. */
#include "history.h"

void lds_pass_barrier(struct checked_workgroup *workgroup)
{
    const struct region *lds = &workgroup->lds;
    uint32_t at = workgroup->lds_defined;
    while (at + LINE <= lds->size && states_are_defined(lds->states + at, LINE))
        at += LINE;
    while (at + 4 <= lds->size && states_are_defined(lds->states + at, 4))
        at += 4;
    workgroup->lds_defined = at;
    workgroup->put_off_count = 0;
}

/* For a load that reaches past what is all defined, as in a tile with padding. */
__attribute__((noinline)) static bool lanes_are_defined(const struct region *lds,
                                                        const struct watched *it)
{
    uint64_t addresses[MAX_LANES];
    lane_addresses(it, addresses);
    FOR_EACH_LANE (lane, it->mask)
        if (!is_within(lds->size, addresses[lane], it->access.size) ||
            !states_are_defined(lds->states + addresses[lane], it->access.size))
            return false;
    return true;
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

bool lds_load_is_put_off(struct wave *wave, const struct watched *it)
{
    static const int64_t uniform[LANE_BITS];
    const struct checked_wave *state = checked(wave);
    struct checked_workgroup *workgroup = state->workgroup;
    if (workgroup->put_off_count == LENGTH(workgroup->put_off) ||
        !bound_is_past(workgroup->lds.stores.bound, past_of(state, true), true))
        return false;
    const int64_t *strides = it->strides ?: uniform;
    uint32_t site = site_of(wave), start = it->address, is_second = !!(it->how & WATCH_SECOND);
    struct known_site *known =
        &workgroup->sites[((site >> SITE_PC) + is_second) % LENGTH(workgroup->sites)];
    if (known->site != (site | is_second) || known->launch != state->dispatch->launch ||
        known->strides != strides || start - known->first >= known->starts)
        learn_site(wave, it, strides, known);
    if ((uint64_t)start + known->span > workgroup->lds_defined &&
        !lanes_are_defined(&workgroup->lds, it))
        return false;
    workgroup->put_off[workgroup->put_off_count++] =
        (struct put_off_load){stamp_of(state), it->mask, strides, site, start, it->access.size};
    return true;
}

void lds_catch_up(const struct checked_wave *state)
{
    struct checked_workgroup *workgroup = state->workgroup;
    for (uint32_t n = 0; n < workgroup->put_off_count; n++)
        fast_path_record(state, &workgroup->put_off[n]);
    workgroup->put_off_count = 0;
}
