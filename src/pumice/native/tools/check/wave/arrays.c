/* Overruns from one array into the next, in LDS, in private memory and in registers.
 *
 * The driver names the array that each access counts from (driver/explain/arrays.py). That alone is
 * no proof: `b[i - n]` counts from the n elements before b. So an access is astray only if the same
 * place in the source also lands inside that array.
 */
#include "tools/check/check.h"

enum { LARGEST_TUPLE = 4 * 32 };

LOCK(lock);

static const struct wave_checks *checks_with_sites(struct wave *wave)
{
    struct wave_checks *checks = &checked(wave)->workgroup->checks;
    if (checks->unit != wave->variant->unit) {
        size_t length;
        checks->sites = unit_answer(checks->unit = wave->variant->unit, ENTRY_ARRAYS, &length);
        checks->site_count = length / sizeof *checks->sites;
    }
    return checks;
}

uint32_t arrays_room_in_registers(struct wave *wave)
{
    const struct wave_checks *checks = checks_with_sites(wave);
    bool is_known = checks->site_count && checks->sites->space == SPACE_REGISTER;
    return is_known ? checks->sites->size : LARGEST_TUPLE;
}

struct array_site *arrays_site(struct wave *wave, const struct watched *it)
{
    const struct wave_checks *checks = checks_with_sites(wave);
    struct array_site *site = checks->sites;
    uint64_t wanted = 2 * (wave->entry + wave->pc) + !!(it->how & WATCH_SECOND);
    for (size_t count = checks->site_count; count > 1; count -= count / 2)
        site += 2 * site[count / 2].pc + site[count / 2].is_second <= wanted ? count / 2 : 0;
    return checks->site_count && 2 * site->pc + site->is_second == wanted ? site : NULL;
}

/* Where each stride is at least the sum of the lower ones, no active lane lies below the first. */
static bool is_ramp_inside(const struct wave *wave, const struct watched *it,
                           const struct array_site *site)
{
    uint64_t reach = 0, all = 0, skipped = 0, first = __builtin_ctzll(it->mask | 1ull << 63);
    bool is_sorted = true;
    for (uint32_t bit = 0; it->strides && 1u << bit < wave->size; bit++) {
        is_sorted &= (uint64_t)it->strides[bit] >= reach;
        skipped += (first >> bit & 1) * it->strides[bit];
        reach += it->strides[bit];
        all |= it->strides[bit];
    }
    skipped *= is_sorted;
    uint32_t start = it->address + skipped;
    return all < MAX_LDS &&
           is_within(site->size, start - site->base, reach - skipped + it->access.size);
}

static bool are_lanes_inside(const struct watched *it, const struct array_site *site)
{
    static const uint32_t zeros[MAX_LANES];
    struct window window;
    if (it->mask >> 32)
        survey(&window, 64, it->mask, it->low, zeros, 0);
    else
        survey(&window, 32, it->mask, it->low, zeros, 0);
    uint32_t start = it->address + window.least;
    return is_within(site->size, start - site->base,
                     (uint64_t)window.most - window.least + it->access.size);
}

static void note_outside(struct wave *wave, const struct watched *it, struct array_site *site,
                         uint32_t offset, uint32_t lane)
{
    HOLD(lock);
    if (!site->outside)
        site->outside = allocate(sizeof *site->outside);
    else if (!site->has_hit)
        return;
    *site->outside = (struct finding){PROBLEM_OUT_OF_BOUNDS,
                                      site->space,
                                      it->access.size,
                                      .address = offset,
                                      .event = event_of(wave, lane, action_of(it)),
                                      .area = {site->base, site->size, AREA_VARIABLE}};
}

static void report_outside(struct array_site *site)
{
    HOLD(lock);
    if (site->outside && finding_is_new(PROBLEM_OUT_OF_BOUNDS, site->pc, 1))
        finding_report(site->outside);
    free(site->outside);
    site->outside = NULL;
}

void arrays_check(struct wave *wave, const struct watched *it)
{
    struct array_site *site = arrays_site(wave, it);
    if (!site)
        return;
    bool hits = it->low ? are_lanes_inside(it, site) : is_ramp_inside(wave, it, site);
    if (!hits) {
        const struct checked_dispatch *dispatch = checked(wave)->dispatch;
        uint32_t limit = site->space == SPACE_LDS ? dispatch->lds_size : dispatch->scratch_size;
        uint64_t addresses[MAX_LANES], outside = 0;
        lane_addresses(it, addresses);
        FOR_EACH_LANE (lane, it->mask) {
            if (is_within(site->size, addresses[lane] - site->base, it->access.size))
                hits = true;
            else if (is_within(limit, addresses[lane], it->access.size)) /* access.c has the rest */
                outside |= 1ull << lane;
        }
        if (outside)
            note_outside(wave, it, site, addresses[__builtin_ctzll(outside)],
                         __builtin_ctzll(outside));
    }
    for (struct array_site *each = site; hits && !each->has_hit; each += each->next) {
        each->has_hit = true;
        if (each->outside)
            report_outside(each);
    }
    if (site->has_hit && site->outside)
        report_outside(site);
}
