/* What flags and counters order, by the target's memory model (translate/checks/coherence.py).
 *
 * A wave *signals* with an atomic, or with a store that another wave loads coherently. That
 * publishes its own steps so far, and its workgroup's up to the last barrier. A wave that has
 * *seen* another's signal knows of all that is published, by anyone. Within a workgroup that is
 * enough. Between two, a store must also have been *released* before the signal, and a plain load
 * must follow an *invalidation* after the sighting.
 */
#include "history.h"

enum { REMEMBERED = 1 << 20 }; /* workgroups */

/* What others can know of a workgroup. Each count of steps covers the steps below it. */
struct progress {
    uint32_t serial, steps;
    uint32_t waves, wave_steps; /* these waves have published this many */
    uint32_t released;          /* and the stores of this many */
    uint32_t waited;            /* and the atomics that return nothing of this many */
    uint32_t releases[2];       /* the steps that its last two releases began, the later first */
    uint64_t news;              /* the tick at which `released` last rose, and from what */
};

LOCK(lock);
static struct progress *progress;
static _Atomic uint32_t ticks = 1; /* which count the times that any `released` has risen */

void flags_start(void)
{
    progress = progress ?: map_pages(REMEMBERED * sizeof *progress);
}

static struct progress *progress_of(uint32_t serial)
{
    return &progress[serial % REMEMBERED];
}

/* Most workgroups never need theirs. */
static struct progress *own_progress(uint32_t serial)
{
    struct progress *it = progress_of(serial);
    if (it->serial < serial) {
        HOLD(lock);
        if (it->serial < serial) {
            *it = (struct progress){it->serial};
            __atomic_store_n(&it->serial, serial, __ATOMIC_RELEASE);
        }
    }
    return it;
}

static uint32_t raise_to(uint32_t *count, uint32_t value)
{
    return *count < value ? __atomic_fetch_max(count, value, __ATOMIC_SEQ_CST) : value;
}

static void publish_wave(struct progress *it, uint64_t stamp, uint32_t steps)
{
    uint32_t wave = 1u << (stamp >> STAMP_WAVE & 31);
    if (!(it->waves & wave))
        __atomic_fetch_or(&it->waves, wave, __ATOMIC_SEQ_CST);
    raise_to(&it->wave_steps, steps);
}

static void publish_stores(struct progress *it, uint32_t steps)
{
    if (it->released >= steps)
        return;
    uint64_t tick = ++ticks, before = raise_to(&it->released, steps);
    if (before < steps)
        __atomic_store_n(&it->news, tick << 32 | before, __ATOMIC_SEQ_CST);
}

/* A stamp has no room to say that its signal has one device's scope, so such sites are kept. */
static uint32_t *local_site(uint32_t site)
{
    static uint32_t sites[4096];
    return &sites[(site >> SITE_PC) % LENGTH(sites)];
}

bool flags_are_local(uint32_t site)
{
    return *local_site(site) >> SITE_PC == site >> SITE_PC;
}

bool flags_have_release(uint32_t serial)
{
    return progress_of(serial)->serial > serial ||
           (progress_of(serial)->serial == serial && progress_of(serial)->releases[0]);
}

static void take_step(struct checked_workgroup *workgroup)
{
    workgroup->step = MIN(workgroup->step + 1, MOST_STEPS);
}

/* Half of the steps are kept for barriers. After those, every store counts as released. */
void flags_release(struct checked_workgroup *workgroup)
{
    workgroup->has_stored = false;
    if (workgroup->step < MOST_STEPS / 2)
        take_step(workgroup);
    struct progress *it = own_progress(workgroup->serial);
    it->releases[1] = it->releases[0];
    it->releases[0] = workgroup->step < MOST_STEPS / 2 ? workgroup->step : UINT32_MAX;
}

static void note_invalidation(struct wave *wave)
{
    struct checked_wave *state = checked(wave);
    if (wave->counters[COUNTER_INVALIDATIONS])
        state->acquired_at = MAX(state->seen_at, state->workgroup->seen_at);
    wave->counters[COUNTER_INVALIDATIONS] = 0;
}

/* Before the access, which another thread may see at once. An atomic is of the next step. */
void flags_signal(struct wave *wave, const struct watched *access)
{
    bool is_atomic = action_of(access) == ACTION_ATOMIC;
    struct checked_wave *state = checked(wave);
    struct checked_workgroup *workgroup = state->workgroup;
    struct progress *it = own_progress(workgroup->serial);
    if (is_atomic)
        take_step(workgroup);
    uint32_t steps = workgroup->step + !is_atomic;
    raise_to(&it->steps, state->has_seen_neighbour ? steps : workgroup->barrier_step);
    publish_wave(it, state->identity, steps);
    publish_stores(it, it->releases[0]);
    raise_to(&it->waited, workgroup->waited);
    if (access->how & WATCH_ACQUIRES && access->access.space != SPACE_LDS) /* its result is used */
        workgroup->waited = workgroup->step + 1;
    if (access->how & WATCH_ONE_GPU && *local_site(site_of(wave)) != site_of(wave))
        *local_site(site_of(wave)) = site_of(wave);
    note_invalidation(wave);
    workgroup->acquired_at = MAX(workgroup->acquired_at, state->acquired_at);
}

/* A plain store turns out to have been a signal. When its barriers were is no longer known. */
static void publish_late(uint64_t stamp)
{
    struct progress *it = own_progress(serial_of(stamp));
    uint32_t step = step_of(stamp), last = it->releases[0], previous = it->releases[1];
    raise_to(&it->steps, step + 1);
    raise_to(&it->waited, step + 1);
    publish_stores(it, last <= step || last == UINT32_MAX ? last : MIN(previous, step));
}

void flags_see(struct checked_wave *state, const struct region *region, uint64_t dword,
               uint64_t stamp)
{
    if (IS_IN_PAST(stamp, past_of(state, !region->base)))
        return;
    if (!(stamp & (STAMP_ATOMIC | STAMP_SIGNALS)))
        publish_late(stamp);
    if (!(stamp & STAMP_SIGNALS) && (region->base || !(stamp & STAMP_ATOMIC))) {
        uint64_t expected = stamp; /* a flag itself needs no release */
        line_open(&region->stores, dword / LINE_DWORDS, 0);
        __atomic_compare_exchange_n(&region->stores.stamp[dword], &expected, stamp | STAMP_SIGNALS,
                                    false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    }
    publish_wave(own_progress(serial_of(stamp)), stamp, step_of(stamp) + 1);
    if (!is_of_launch(state->dispatch->launch, stamp))
        order_see(state->dispatch, launch_of(serial_of(stamp)));
    state->has_seen_neighbour |= serial_of(stamp) == state->workgroup->serial;
    state->seen_at = ticks;
}

void flags_see_in_lds(struct wave *wave, const struct region *region, uint64_t dword,
                      uint64_t stamp)
{
    note_invalidation(wave);
    flags_see(checked(wave), region, dword, stamp);
}

/* A named barrier or a cluster's orders what a counter in LDS would. */
void flags_signal_barrier(struct wave *wave)
{
    flags_settle(wave, NULL);
    flags_catch_up(wave);
    flags_signal(wave, &(struct watched){{SPACE_LDS}, WATCH_LOAD | WATCH_STORE});
}

void flags_see_barrier(struct wave *wave)
{
    note_invalidation(wave);
    checked(wave)->has_seen_neighbour = true;
    checked(wave)->seen_at = ticks;
}

void flags_poll(struct wave *wave, const struct watched *it, struct region *region, uint64_t dword,
                uint32_t lane)
{
    struct checked_wave *state = checked(wave);
    note_invalidation(wave);
    state->has_polled = true;
    state->poll = (struct watched){it->access, it->how};
    state->poll_pc = wave->entry + wave->pc;
    if (region->is_the_hosts && region->is_coarse && !state->polled_count)
        races_check_host_flag(wave, (struct polled){region, dword, lane});
    if (state->polled_count < LENGTH(state->polled))
        state->polled[state->polled_count++] = (struct polled){region, dword, lane};
}

/* An access is checked before it is made, so it may have seen a store that came in between. And a
 * workgroup that reads back its own atomic sees those before it in the result. */
void flags_settle(struct wave *wave, const struct watched *next)
{
    struct checked_wave *state = checked(wave);
    bool was_guess =
        next && action_of(next) == ACTION_ATOMIC && next->access.atomic == ATOMIC_COMPARE_SWAP;
    if (state->polls_host && !was_guess)
        state->dispatch->launch->hears_host = true;
    state->polls_host = false;
    while (state->polled_count) {
        struct polled it = state->polled[--state->polled_count];
        const struct history *stores = &it.region->stores;
        struct entry store = history_at(stores, it.dword);
        races_check_poll(wave, it, store);
        if (it.region->is_the_hosts && it.region->is_coarse && !state->polled_count)
            races_check_host_flag(wave, it);
        flags_see(state, it.region, it.dword, store.stamp);
        if (&stores->stamp[it.dword] == state->workgroup->counter)
            state->seen_at = ticks;
        if (state->poll.how & WATCH_POLLS)
            state->acquired_at = MAX(state->acquired_at, state->seen_at);
    }
}

void flags_pass_barrier(const struct workgroup *passing)
{
    struct checked_workgroup *workgroup = passing->observed;
    uint32_t seen_at = workgroup->seen_at;
    for (uint32_t i = 0; i < passing->started; i++) {
        struct wave *wave = passing->waves[i];
        if (!wave)
            continue;
        struct checked_wave *state = checked(wave);
        if (state->polled_count || state->polls_host)
            flags_settle(wave, NULL);
        note_invalidation(wave);
        flags_catch_up(wave);
        workgroup->acquired_at = MAX(workgroup->acquired_at, state->acquired_at);
        seen_at = MAX(seen_at, state->seen_at);
        state->has_seen_neighbour = false;
    }
    workgroup->seen_at = seen_at;
}

enum cause flags_gap(struct wave *wave, uint64_t stamp, bool was_store, bool is_cached_load)
{
    struct checked_wave *state = checked(wave);
    const struct checked_workgroup *workgroup = state->workgroup;
    uint32_t serial = serial_of(stamp), step = step_of(stamp);
    const struct progress *it = progress_of(serial);
    if (!state->seen_at && !workgroup->seen_at)
        return CAUSE_UNORDERED;
    if (it->serial != serial)
        return it->serial > serial ? CAUSE_NONE : CAUSE_UNORDERED; /* it may be forgotten */
    if (step >= it->steps &&
        (step >= it->wave_steps || !(it->waves >> (stamp >> STAMP_WAVE & 31) & 1)))
        return CAUSE_UNORDERED;
    if (!was_store || serial == workgroup->serial)
        return CAUSE_NONE;
    bool is_cached = !(stamp & (STAMP_ATOMIC | STAMP_SIGNALS));
    bool is_posted = (stamp & (STAMP_ATOMIC | STAMP_SIGNALS)) == STAMP_ATOMIC && is_cached_load;
    if ((is_cached && step >= it->released) || (is_posted && step >= it->waited))
        return CAUSE_NO_RELEASE;
    note_invalidation(wave);
    uint64_t news = __atomic_load_n(&it->news, __ATOMIC_SEQ_CST);
    bool is_news = !(stamp & STAMP_ATOMIC) && step >= (uint32_t)news && step < it->released;
    uint32_t wanted = is_news ? MAX(news >> 32, 1) : 1;
    bool is_stale = MAX(state->acquired_at, workgroup->acquired_at) < wanted;
    return is_cached_load && is_stale ? CAUSE_NO_ACQUIRE : CAUSE_NONE;
}
