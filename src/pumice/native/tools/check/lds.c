/* Loads from LDS that are put off. Between two barriers a workgroup mostly only loads, and then
 * nothing can race; so their history is written only if a store comes after all. */
#include "history.h"

typedef int64_t stride_vector __attribute__((ext_vector_type(4), aligned(8)));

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

/* The array that the instruction counts from, which takes a search to find. */
INLINE const struct array_site *site_of_load(struct wave *wave, const struct watched *it)
{
    const struct checked_wave *state = checked(wave);
    uint64_t place = wave->entry + wave->pc + (it->how & WATCH_SECOND ? 2 : 0);
    struct known_site *known =
        &state->workgroup->sites[place / 2 % LENGTH(state->workgroup->sites)];
    if (known->place != place || known->launch != state->dispatch->launch)
        *known = (struct known_site){place, state->dispatch->launch, arrays_site(wave, it)};
    return known->site;
}

bool lds_load_is_put_off(struct wave *wave, const struct watched *it)
{
    const struct checked_wave *state = checked(wave);
    struct checked_workgroup *workgroup = state->workgroup;
    if (workgroup->put_off_count == LENGTH(workgroup->put_off) ||
        !bound_is_past(workgroup->lds.stores.bound, past_of(state, true), true))
        return false;
    struct put_off_load *load = &workgroup->put_off[workgroup->put_off_count];
    uint64_t end = (uint32_t)it->address + it->access.size, signs = 0;
    if (it->strides) {
        const int64_t *strides = it->strides;
        int64_t last = wave->size == 64 ? strides[5] : 0;
        *(stride_vector *)load->strides = *(stride_vector *)strides;
        load->strides[4] = strides[4];
        load->strides[5] = last;
        end += strides[0] + strides[1] + strides[2] + strides[3] + strides[4] + last;
        signs = strides[0] | strides[1] | strides[2] | strides[3] | strides[4] | last;
    } else {
        memset(load->strides, 0, sizeof load->strides);
    }
    if ((signs >> 32 || end > workgroup->lds_defined) && !lanes_are_defined(&workgroup->lds, it))
        return false;
    const struct array_site *site = site_of_load(wave, it);
    if (site && (signs >> 32 || (uint32_t)it->address < site->base ||
                 end > site->base + site->size || !site->has_hit || site->outside))
        arrays_check(wave, it);
    load->stamp = stamp_of(state);
    load->mask = it->mask;
    load->site = site_of(wave);
    load->start = it->address;
    load->size = it->access.size;
    workgroup->put_off_count++;
    return true;
}

void lds_catch_up(const struct checked_wave *state)
{
    struct checked_workgroup *workgroup = state->workgroup;
    for (uint32_t n = 0; n < workgroup->put_off_count; n++)
        fast_path_record(state, &workgroup->put_off[n]);
    workgroup->put_off_count = 0;
}
