/* Races. Each dword remembers its last store and one load, and an access is held against those.
 *
 * A wave's own accesses are ordered, a barrier orders a workgroup's, and order.c knows which
 * launches are. Atomics order more loosely: a workgroup publishes its steps so far with any atomic,
 * or with a store that another wave loads coherently; and a wave that has seen another's value in
 * one of those ways acquires all that is published, by anyone.
 */
#include "history.h"

static bool is_of_this_launch(const struct checked_wave *state, uint64_t stamp)
{
    const struct launch_record *ours = state->dispatch->launch;
    return (uint32_t)(stamp >> STAMP_WORKGROUP) - ours->first < ours->end - ours->first;
}

static bool is_ordered(const struct checked_wave *state, uint64_t stamp, struct past past)
{
    if (IS_IN_PAST(stamp, past))
        return true;
    uint32_t serial = stamp >> STAMP_WORKGROUP, step = (uint32_t)stamp >> STAMP_STEP;
    if (step == MOST_STEPS ||
        ((state->has_acquired || state->workgroup->has_acquired) && step < published[serial]))
        return true;
    return !is_of_this_launch(state, stamp) && launch_precedes(launch_of(serial), state->dispatch);
}

static void report(struct wave *wave, const struct watched *it, const struct region *region,
                   const struct history *history, uint64_t dword, uint32_t lane)
{
    uint64_t stamp = history->stamp[dword], address = region->base + 4 * dword;
    uint32_t site = history->site[dword];
    if (!finding_is_new(PROBLEM_RACE, wave->entry + wave->pc, site >> SITE_PC))
        return;
    enum space space = region->base ? SPACE_GLOBAL : SPACE_LDS;
    enum action action = history == &region->loads ? ACTION_LOAD
                         : stamp & STAMP_ATOMIC    ? ACTION_ATOMIC
                                                   : ACTION_STORE;
    finding_report(&(struct finding){
        PROBLEM_RACE, space, it->access.size, is_of_this_launch(checked(wave), stamp),
        .address = address, .event = event_of(wave, lane, action_of(it)),
        .other = event_from_history(stamp, site, action), .area = area_of(wave, space, address)});
}

static void publish(uint32_t serial, uint32_t steps)
{
    if (published[serial] < steps)
        __atomic_fetch_max(&published[serial], steps, __ATOMIC_SEQ_CST);
}

static void acquire(struct checked_wave *state, uint64_t store, struct past past)
{
    if (IS_IN_PAST(store, past))
        return;
    publish(store >> STAMP_WORKGROUP, ((uint32_t)store >> STAMP_STEP) + 1);
    state->has_acquired = true;
}

/* An access is checked before it is made, so it may have seen a store that came in between. And a
 * workgroup that reads back its own atomic sees those before it in the result. */
void races_settle(struct checked_wave *state)
{
    while (state->polled_count) {
        const uint64_t *entry = state->polled[--state->polled_count];
        acquire(state, __atomic_load_n(entry, __ATOMIC_SEQ_CST), past_of(state, false));
        state->has_acquired |= entry == state->workgroup->counter;
    }
}

static bool is_there_already(const struct region *region, uint64_t at, const char *data,
                             size_t size)
{
    return !memcmp(region->memory + at, data, size);
}

void races_check(struct wave *wave, const struct watched *it, struct region *region,
                 uint64_t offset, uint32_t lane)
{
    struct checked_wave *state = checked(wave);
    const struct past past = past_of(state, !region->base);
    size_t size = it->access.size;
    bool is_atomic = it->how & WATCH_LOAD && it->how & WATCH_STORE;
    bool stores = it->how & WATCH_STORE && !(is_atomic && only_reads(it, lane));
    bool is_signal = is_atomic && signals(it, !region->base);
    struct history *history = stores ? &region->stores : &region->loads;
    history_open(history, state, !region->base);
    for (uint64_t at = offset, end = offset + size, next; at < end; at = next) {
        next = MIN((at | 3) + 1, end);
        uint64_t dword = at / 4, bytes = bytes_of_dword(at, end);
        uint64_t store = region->stores.stamp[dword], load = region->loads.stamp[dword];
        if (it->how & WATCH_ACQUIRES || (!region->base && !stores && store & STAMP_SIGNALS))
            acquire(state, store, past);
        if (it->how & WATCH_ACQUIRES && it->how & WATCH_LOAD && region->base &&
            state->polled_count < LENGTH(state->polled))
            state->polled[state->polled_count++] = &region->stores.stamp[dword];
        if (!stores && (is_atomic || it->how & WATCH_ACQUIRES))
            continue;
        bool are_both_atomic = is_atomic && store & STAMP_ATOMIC;
        bool polls_flag = !stores && store & STAMP_SIGNALS && is_of_this_launch(state, store);
        bool meets_store =
            store & bytes && !are_both_atomic && !polls_flag && !is_ordered(state, store, past);
        bool sets_polled_flag = is_signal && is_of_this_launch(state, load);
        bool meets_load =
            stores && load & bytes && !sets_polled_flag && !is_ordered(state, load, past);
        const char *data = it->buffer + lane * size + (at - offset);
        bool is_plain_store = stores && !is_atomic;
        if ((meets_store || meets_load) &&
            !(is_plain_store && is_there_already(region, at, data, next - at)))
            report(wave, it, region, meets_store ? &region->stores : &region->loads, dword, lane);

        /* A load that is not ordered before this one is the better one to remember. */
        uint64_t me = past.me | is_atomic * STAMP_ATOMIC | is_signal * STAMP_SIGNALS;
        uint32_t site = site_of(wave) + lane;
        if (is_atomic && region->base) {
            store = history_swap(history, dword, me | bytes, site, state->workgroup, past);
            if (it->how & WATCH_ACQUIRES)
                acquire(state, store, past);
        } else if (stores || IS_IN_PAST(load, past)) {
            history_write(history, dword, me | bytes, site);
        }
    }
}

/* Before an atomic, which another thread may see at once. The atomic is of the next step. */
void races_publish(struct wave *wave)
{
    struct checked_workgroup *workgroup = checked(wave)->workgroup;
    workgroup->step = MIN(workgroup->step + 1, MOST_STEPS);
    publish(workgroup->serial, workgroup->step);
}
