/* Races. Each dword remembers its last store and one load, and an access is held against those.
 *
 * A wave's own accesses are ordered, a barrier orders a workgroup's, and check_order.c knows which
 * launches are. Atomics order more loosely: a workgroup publishes its steps so far with any atomic,
 * or with a store that another wave loads coherently; and a wave that has seen another's value in
 * one of those ways acquires all that is published, by anyone.
 */
#include <string.h>

#include "check.h"

INLINE uint64_t who_of(const struct checked_wave *state)
{
    return (uint64_t)state->workgroup->serial << WHO_WORKGROUP |
           state->workgroup->step << WHO_STEP | state->index << WHO_WAVE;
}

INLINE uint32_t where_of(const struct wave *wave)
{
    return (wave->entry + wave->pc) >> 2 << WHERE_PC;
}

INLINE bool is_same_wave(uint64_t who, uint64_t me)
{
    return !((who ^ me) & ((uint64_t)UINT32_MAX << WHO_WORKGROUP | 31 << WHO_WAVE));
}

/* What makes an access ordered before this wave's at a glance, in a form that vectorises. */
struct glance {
    uint64_t me, before, mine, passed;
};

INLINE struct glance glance_of(const struct checked_wave *state, bool is_lds)
{
    uint64_t me = who_of(state), mine = me >> WHO_WORKGROUP << WHO_WORKGROUP;
    uint64_t before = (uint64_t)state->dispatch->horizon << WHO_WORKGROUP;
    return (struct glance){me, is_lds ? UINT64_MAX : before, mine,
                           (uint64_t)state->workgroup->barrier_step << WHO_STEP};
}

/* What another workgroup left in the history of LDS does not count. */
INLINE bool is_plainly_ordered(uint64_t who, struct glance glance)
{
    bool is_ours = !((who ^ glance.mine) >> WHO_WORKGROUP);
    return (!is_ours & (who < glance.before)) | (who - glance.mine < glance.passed) |
           is_same_wave(who, glance.me);
}

static bool is_of_this_launch(const struct checked_wave *state, uint64_t who)
{
    const struct launch *ours = state->dispatch->launch;
    return (uint32_t)(who >> WHO_WORKGROUP) - ours->first < ours->end - ours->first;
}

static bool is_ordered(const struct checked_wave *state, uint64_t who, struct glance glance)
{
    if (is_plainly_ordered(who, glance))
        return true;
    uint32_t serial = who >> WHO_WORKGROUP, step = (uint32_t)who >> WHO_STEP;
    if (step == MOST_STEPS ||
        ((state->has_acquired || state->workgroup->has_acquired) && step < published[serial]))
        return true;
    return !is_of_this_launch(state, who) && launch_precedes(launch_of(serial), state->dispatch);
}

/* For whole dwords that lanes load or store side by side. If it fails, nothing has changed. */
bool races_pass_quickly(struct wave *wave, const struct watched *it, const struct region *region,
                        uint64_t offset, uint32_t lane, uint32_t lanes)
{
    const struct glance glance = glance_of(checked(wave), !region->base);
    size_t size = it->access.size, first = offset / 4, count = lanes * size / 4;
    uint64_t *restrict stores = region->stores.who + first, *restrict loads =
                                                                region->loads.who + first;
    uint64_t me = glance.me | WHO_BYTES, passes = true, is_stale = false;
    for (size_t i = 0; i < count; i++) {
        passes &= is_plainly_ordered(stores[i], glance);
        if (it->how & WATCH_STORE)
            passes &= is_plainly_ordered(loads[i], glance);
        else
            is_stale |= is_plainly_ordered(loads[i], glance) & (loads[i] != me);
    }
    if (!passes || !(is_stale || it->how & WATCH_STORE))
        return passes;
    uint32_t where = where_of(wave) + lane, shift = __builtin_ctz(size);
    if (it->how & WATCH_STORE) {
        uint32_t *restrict places = region->stores.where + first;
        for (size_t i = 0; i < count; i++) {
            stores[i] = me;
            places[i] = where + (4 * (uint32_t)i >> shift);
        }
    } else {
        uint32_t *restrict places = region->loads.where + first;
        for (size_t i = 0; i < count; i++) {
            bool is_replaced = is_plainly_ordered(loads[i], glance);
            places[i] = is_replaced ? where + (4 * (uint32_t)i >> shift) : places[i];
            loads[i] = is_replaced ? me : loads[i];
        }
    }
    return true;
}

static void report(struct wave *wave, const struct watched *it, const struct region *region,
                   const struct history *history, uint64_t dword, uint32_t lane)
{
    uint64_t who = history->who[dword], address = region->base + 4 * dword;
    uint32_t where = history->where[dword];
    if (!finding_is_new(PROBLEM_RACE, wave->entry + wave->pc, where >> WHERE_PC))
        return;
    enum space space = region->base ? SPACE_GLOBAL : SPACE_LDS;
    enum deed deed = history == &region->loads ? DEED_LOAD
                     : who & WHO_ATOMIC        ? DEED_ATOMIC
                                               : DEED_STORE;
    finding_report(&(struct finding){
        PROBLEM_RACE, space, it->access.size, is_of_this_launch(checked(wave), who), address,
        .act = act_of(wave, lane, deed_of(it)), .other = act_from_history(who, where, deed),
        .area = area_of(wave, space, address)});
}

/* Atomics that can only read are how some libraries load a flag. */
static bool only_reads(const struct watched *it, const char *data)
{
    uint64_t value = 0;
    memcpy(&value, data, it->access.size);
    return !value && (it->access.atomic == ATOMIC_ADD || it->access.atomic == ATOMIC_OR);
}

static void acquire(struct checked_wave *state, uint64_t store, struct glance glance)
{
    if (is_plainly_ordered(store, glance))
        return;
    uint32_t *steps = &published[store >> WHO_WORKGROUP];
    *steps = MAX(*steps, ((uint32_t)store >> WHO_STEP) + 1);
    state->has_acquired = true;
}

void races_check(struct wave *wave, const struct watched *it, const struct region *region,
                 uint64_t offset, uint32_t lane)
{
    struct checked_wave *state = checked(wave);
    const struct glance glance = glance_of(state, !region->base);
    size_t size = it->access.size;
    bool is_atomic = it->how & WATCH_LOAD && it->how & WATCH_STORE;
    bool stores = it->how & WATCH_STORE && !(is_atomic && only_reads(it, it->buffer + lane * size));
    bool compares = is_atomic && (it->access.atomic == ATOMIC_COMPARE_SWAP ||
                                  it->access.atomic == ATOMIC_FCOMPARE_SWAP);
    for (uint64_t at = offset, end = offset + size, next; at < end; at = next) {
        next = MIN((at | 3) + 1, end);
        uint64_t dword = at / 4, bytes = ((1 << (next - at)) - 1) << at % 4;
        uint64_t store = region->stores.who[dword], load = region->loads.who[dword];
        if (it->how & WATCH_ACQUIRES)
            acquire(state, store, glance);
        if (!stores && (is_atomic || it->how & WATCH_ACQUIRES))
            continue;
        bool meets_store = store & bytes && !(is_atomic && store & WHO_ATOMIC) &&
                           !is_ordered(state, store, glance);
        bool meets_load = stores && load & bytes && !is_ordered(state, load, glance);
        /* A loop around a compare-and-swap takes its first guess from a plain load. */
        meets_store &= stores || !(store & WHO_COMPARES && is_of_this_launch(state, store));
        meets_load &= !(compares && is_of_this_launch(state, load));
        if ((meets_store || meets_load) &&
            (!stores || is_atomic ||
             memcmp(region->memory + at, it->buffer + lane * size + (at - offset), next - at)))
            report(wave, it, region, meets_store ? &region->stores : &region->loads, dword, lane);

        /* A load that is not ordered before this one is the better one to remember. */
        const struct history *history = stores ? &region->stores : &region->loads;
        uint64_t old = history->who[dword];
        uint64_t me = glance.me | is_atomic * WHO_ATOMIC | compares * WHO_COMPARES;
        if (stores || is_plainly_ordered(old, glance)) {
            history->who[dword] = me | bytes | ((old ^ me) <= WHO_BYTES ? old & WHO_BYTES : 0);
            history->where[dword] = where_of(wave) + lane;
        }
    }
}

/* Before an atomic, which another thread may see at once. The atomic is of the next step. */
void races_publish(struct wave *wave)
{
    struct checked_workgroup *workgroup = checked(wave)->workgroup;
    workgroup->step = MIN(workgroup->step + 1, MOST_STEPS);
    published[workgroup->serial] = MAX(published[workgroup->serial], workgroup->step);
}
