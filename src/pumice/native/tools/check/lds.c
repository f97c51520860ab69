/* Loads from LDS that are put off. Between two barriers a workgroup mostly only loads, and then
 * nothing can race; so their history is written only if a store comes after all. */
#include "history.h"

enum { WIDEST_SPAN = 512 };

bool lds_load_is_put_off(struct wave *wave, const struct watched *it)
{
    const struct checked_wave *state = checked(wave);
    struct checked_workgroup *workgroup = state->workgroup;
    struct past past = past_of(state, true);
    if (workgroup->put_off_count == LENGTH(workgroup->put_off) ||
        !history_is_past(&workgroup->lds.stores, past, true))
        return false;
    struct put_off_load *load = &workgroup->put_off[workgroup->put_off_count];
    uint64_t span = it->access.size, all = 0;
    for (int bit = 0; bit < 6; bit++) {
        uint64_t stride = bit < 5 || wave->size == 64 ? it->strides[bit] : 0;
        load->strides[bit] = stride;
        span += stride;
        all |= stride;
    }
    uint32_t start = it->address;
    if ((all | span) >= WIDEST_SPAN || !is_within(workgroup->lds.size, start, span) ||
        !states_are_defined(workgroup->lds.states + start, span))
        return false;
    load->stamp = past.me;
    load->mask = it->mask;
    load->site = site_of(wave);
    load->start = start;
    load->size = it->access.size;
    workgroup->put_off_count++;
    return true;
}

void lds_catch_up(const struct checked_wave *state)
{
    struct checked_workgroup *workgroup = state->workgroup;
    struct history *loads = &workgroup->lds.loads;
    struct past past = past_of(state, true);
    history_open(loads, state, true);
    for (uint32_t n = 0; n < workgroup->put_off_count; n++) {
        const struct put_off_load *load = &workgroup->put_off[n];
        past.me = load->stamp;
        FOR_EACH_LANE (lane, load->mask) {
            uint32_t at = load->start;
            FOR_EACH_LANE (bit, lane)
                at += load->strides[bit];
            for (uint32_t end = at + load->size; at < end; at = (at | 3) + 1)
                if (IS_IN_PAST(loads->stamp[at / 4], past))
                    history_write(loads, at / 4, load->stamp | bytes_of_dword(at, end),
                                  load->site + lane);
        }
    }
    workgroup->put_off_count = 0;
}
