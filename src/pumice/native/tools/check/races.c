/* Races. Each dword remembers its last store and one load, and an access is held against those.
 *
 * A wave's own accesses are ordered, a barrier orders a workgroup's, order.c knows which launches
 * are, and flags.c what flags and counters add to that.
 */
#include "history.h"

/* One lane's access to one dword. */
struct touch {
    struct wave *wave;
    const struct watched *it;
    struct region *region;
    struct past past;
    uint64_t dword, bytes;
    uint32_t lane;
    bool is_atomic, stores;
};

/* printf and malloc call the host through a lock-free stack, whose readers may see a stale link and
 * then try again, and through a mailbox that every wave writes. */
static bool is_for_hostcalls(const struct region *region)
{
    return region->is_the_runtimes || events_have_mailbox_at(region->base);
}

/* `other` is as it was judged: another worker may have replaced it in the history since. */
static void report(const struct touch *touch, const struct history *history, struct entry other,
                   enum cause cause)
{
    struct wave *wave = touch->wave;
    const struct region *region = touch->region;
    if (is_for_hostcalls(region))
        return;
    if (region->base && history == &region->loads && redundant_was(wave, other))
        return;
    bool is_held = region->base && action_of(touch->it) == ACTION_LOAD &&
                   redundant_may_be(wave, other, history_at(&region->loads, touch->dword));
    if (!is_held && !finding_is_new(PROBLEM_RACE, wave->entry + wave->pc, other.site >> SITE_PC))
        return;
    uint64_t address = region->base + 4 * touch->dword;
    enum space space = region->base ? SPACE_GLOBAL : SPACE_LDS;
    bool is_load = history == &region->loads && !(other.stamp & STAMP_KEPT_STORE);
    enum action action = is_load                      ? ACTION_LOAD
                         : other.stamp & STAMP_ATOMIC ? ACTION_ATOMIC
                                                      : ACTION_STORE;
    struct finding finding = {PROBLEM_RACE,
                              space,
                              touch->it->access.size,
                              is_of_launch(checked(wave)->dispatch->launch, other.stamp),
                              .cause = cause,
                              .address = address,
                              .event = event_of(wave, touch->lane, action_of(touch->it)),
                              .other = event_from_history(other.stamp, other.site, action),
                              .area = area_of(wave, space, address)};
    if (is_held)
        redundant_hold(wave, &finding, other.site >> SITE_PC);
    else
        finding_report(&finding);
}

/* What is missing between an earlier access and this one. */
static enum cause gap_after(const struct touch *touch, uint64_t stamp, bool was_store)
{
    const struct checked_dispatch *dispatch = checked(touch->wave)->dispatch;
    if (!(stamp & touch->bytes) || IS_IN_PAST(stamp, touch->past))
        return CAUSE_NONE;
    if (is_of_launch(dispatch->launch, stamp)
            ? step_of(stamp) == MOST_STEPS
            : clock_has(&dispatch->clock, launch_of(serial_of(stamp))))
        return CAUSE_NONE;
    return flags_gap(touch->wave, stamp, was_store, !touch->stores && !touch->is_atomic);
}

/* Whether two that are meant to meet can: each one's scope must include the other. */
static enum cause gap_in_scope(const struct touch *touch, struct entry store)
{
    const struct checked_wave *state = checked(touch->wave);
    const struct launch_record *ours = state->dispatch->launch;
    uint32_t how = touch->it->how, serial = serial_of(store.stamp);
    if (!touch->region->base || !serial || serial == state->workgroup->serial)
        return CAUSE_NONE;
    bool is_narrow = how & WATCH_NARROW || store.stamp & STAMP_NARROW, is_incoherent = false;
    if (is_of_launch(ours, store.stamp)) { /* a plain store has no scope, but may follow a fence */
        is_narrow |= how & WATCH_SCOPED && !(how & WATCH_POLLS) &&
                     !(store.stamp & (STAMP_ATOMIC | STAMP_SIGNALS)) && !flags_have_release(serial);
    } else if (launch_of(serial)->gpu != ours->gpu) {
        is_narrow |= how & WATCH_ONE_GPU || flags_are_local(store.site);
        is_incoherent = touch->region->is_coarse;
    }
    if (!(is_narrow || is_incoherent) || !gap_after(touch, store.stamp, true))
        return CAUSE_NONE;
    return is_incoherent ? CAUSE_NON_COHERENT : CAUSE_NARROW_SCOPE;
}

static enum cause gap_after_store(const struct touch *touch, uint64_t store)
{
    const struct checked_wave *state = checked(touch->wave);
    bool was_atomic = store & STAMP_ATOMIC, was_flag = store & STAMP_SIGNALS;
    if (was_atomic ? touch->is_atomic || touch->it->how & WATCH_SIGNALS
                   : touch->is_atomic &&
                         (was_flag || (touch->it->how & WATCH_ACQUIRES && touch->region->base)))
        return CAUSE_NONE;
    /* A plain load may poll a lock, and its holder may open it with a plain store. */
    if (was_atomic && was_flag && is_of_launch(state->dispatch->launch, store) &&
        (!touch->stores || state->has_polled))
        return CAUSE_NONE;
    return gap_after(touch, store, true);
}

/* Two places in the code that have once stored different values have a race, and so wait no more.
 */
static bool is_coming(const struct touch *touch, struct entry store, struct stored_bytes bytes)
{
    enum { PAIRS = 61 };
    static __thread uint64_t racing[PAIRS];
    uint64_t pair = (uint64_t)(site_of(touch->wave) + code_epoch()) << 32 | store.site >> SITE_PC;
    if (racing[pair % PAIRS] == pair)
        return false;
    if (updates_bring(touch->it, bytes))
        return true;
    racing[pair % PAIRS] = pair;
    return false;
}

static bool changes_nothing(const struct touch *touch, const char *data, struct entry store)
{
    const struct region *region = touch->region;
    uint64_t offset = 4 * touch->dword + __builtin_ctz(touch->bytes);
    struct stored_bytes bytes = {region->base + offset, region->memory + offset, data,
                                 __builtin_popcount(touch->bytes)};
    if (!touch->stores || touch->is_atomic)
        return false;
    return !memcmp(bytes.memory, data, bytes.size) ||
           (region->base && is_coming(touch, store, bytes));
}

static void check_dword(const struct touch *touch, const char *data)
{
    struct wave *wave = touch->wave;
    struct checked_wave *state = checked(wave);
    const struct watched *it = touch->it;
    struct region *region = touch->region;
    bool is_lds = !region->base, acquires = it->how & WATCH_ACQUIRES;
    uint64_t dword = touch->dword, flags = flags_of(it, action_of(it), is_lds);
    if (touch->stores && !is_lds) { /* this can take long, and so comes before the look */
        history_open(&region->stores, bound_of(state, is_lds));
        line_open(&region->stores, dword / LINE_DWORDS, bound_of(state, is_lds));
    }
    struct entry stored = history_at(&region->stores, dword);
    struct entry loaded = history_at(&region->loads, dword);
    uint64_t store = stored.stamp, load = loaded.stamp;
    enum cause after_store =
        touch->is_atomic || acquires ? gap_in_scope(touch, stored) : CAUSE_NONE;
    if (acquires && it->how & WATCH_LOAD && !is_lds)
        flags_poll(wave, it, region, dword, touch->lane);
    if (is_lds && (acquires || (!touch->stores && store & STAMP_SIGNALS)))
        flags_see_in_lds(wave, region, dword, store);
    else if (acquires)
        flags_see(state, region, dword, store);

    bool only_polls = !touch->stores && (touch->is_atomic || acquires);
    enum cause after_load = CAUSE_NONE;
    state->polls_host |= only_polls && region->is_the_hosts && !region->is_coarse;
    if (!only_polls) {
        after_store = after_store ?: gap_after_store(touch, store);
        bool sets_polled_flag = touch->is_atomic && flags & STAMP_SIGNALS &&
                                is_of_launch(state->dispatch->launch, load) &&
                                (acquires || !(load & STAMP_KEPT_STORE));
        if (touch->stores && !sets_polled_flag && !(load & STAMP_ATOMIC))
            after_load = gap_after(touch, load, false);
    }
    if ((after_store || after_load) && !changes_nothing(touch, data, stored))
        report(touch, after_store ? &region->stores : &region->loads, after_store ? stored : loaded,
               after_store ?: after_load);

    /* A poll races with nothing here, but the host may set its flag in memory that is not coherent.
     */
    if (only_polls && !(region->is_the_hosts && region->is_coarse))
        return;
    struct history *history = touch->stores ? &region->stores : &region->loads;
    uint64_t me = touch->past.me | touch->bytes | (only_polls ? STAMP_ATOMIC : flags);
    uint32_t site = site_of(wave) + touch->lane;
    history_open(history, bound_of(state, is_lds));
    line_open(history, dword / LINE_DWORDS, bound_of(state, is_lds));
    if (touch->stores && touch->is_atomic && !is_lds) {
        store = history_swap(region, dword, (struct entry){me, site}, state, touch->past);
        if (acquires)
            flags_see(state, region, dword, store);
    } else if (touch->stores || IS_IN_PAST(load, touch->past)) {
        /* A load that is not ordered before this one is the better one to remember. */
        history_write(history, dword, me, site);
    }
}

void races_check(struct wave *wave, const struct watched *it, struct region *region,
                 uint64_t offset, uint32_t lane)
{
    size_t size = it->access.size;
    bool is_atomic = action_of(it) == ACTION_ATOMIC;
    struct touch touch = {wave,
                          it,
                          region,
                          past_of(checked(wave), !region->base),
                          .lane = lane,
                          is_atomic,
                          it->how & WATCH_STORE && !(is_atomic && only_reads(it, lane))};
    for (uint64_t at = offset, end = offset + size; at < end; at = (at | 3) + 1) {
        touch.dword = at / 4;
        touch.bytes = bytes_of_dword(at, end);
        check_dword(&touch, it->buffer + lane * size + (at - offset));
    }
}

/* For a store that has come since the poll was checked. */
void races_check_poll(struct wave *wave, struct polled polled, struct entry store)
{
    const struct checked_wave *state = checked(wave);
    const struct touch touch = {wave,         &state->poll, polled.region, past_of(state, false),
                                polled.dword, STAMP_BYTES,  polled.lane,   true};
    enum cause cause = gap_in_scope(&touch, store);
    if (!cause)
        return;
    int32_t pc = wave->pc;
    wave->pc = state->poll_pc - wave->entry;
    report(&touch, &polled.region->stores, store, cause);
    wave->pc = pc;
}

/* A guard may be lifted when the host sets a flag, but a value that changes with no store shows. */
void races_check_host_flag(struct wave *wave, struct polled polled)
{
    struct checked_wave *state = checked(wave);
    uint64_t address = polled.region->base + 4 * polled.dword;
    const volatile uint32_t *place = (void *)address;
    uint32_t value = *place;
    bool has_changed = state->host_flag.place == place && state->host_flag.value != value;
    state->host_flag = (__typeof__(state->host_flag)){place, value};
    struct entry store = history_at(&polled.region->stores, polled.dword);
    if (!has_changed || serial_of(store.stamp) >= state->dispatch->horizon ||
        !guards_miss_the_host() || !finding_is_new(PROBLEM_RACE, state->poll_pc, 0))
        return;
    struct finding finding = {PROBLEM_RACE,
                              SPACE_GLOBAL,
                              state->poll.access.size,
                              .cause = CAUSE_NON_COHERENT,
                              .address = address,
                              .event = event_of(wave, polled.lane, ACTION_LOAD),
                              .other.action = ACTION_STORE,
                              .area = area_of(wave, SPACE_GLOBAL, address)};
    finding.event.pcs[0] = state->poll_pc;
    finding_report(&finding);
}

/* Lanes that store one value to one place do no harm, unless each has meant to add to what was
 * there. Only the code shows that, so the driver is given the wave's load to decide on, if no
 * barrier has followed it. */
static void check_lanes(struct wave *wave, const struct watched *it, uint64_t address,
                        uint32_t lane, uint32_t other_lane)
{
    size_t size = it->access.size;
    enum space space = space_of(it->access, address);
    bool is_astray = true;
    address = space == SPACE_GLOBAL ? address : (uint32_t)address;
    const struct region *region =
        space == SPACE_PRIVATE ? NULL : region_of(wave, it, space, address, size, &is_astray);
    if (is_astray)
        return;
    const char *data = it->buffer + lane * size;
    struct entry load = {0};
    if (!memcmp(data, it->buffer + other_lane * size, size)) {
        if (!region || !memcmp(data, region->memory + (address - region->base), size))
            return;
        load = history_at(&region->loads, (address - region->base) / 4);
        if ((load.stamp ^ checked(wave)->identity) & STAMP_IDENTITY ||
            step_of(load.stamp) < checked(wave)->workgroup->barrier_step)
            return;
    }
    if (!finding_is_new(PROBLEM_RACE, wave->entry + wave->pc, load.site >> SITE_PC))
        return;
    struct finding finding = {PROBLEM_RACE,
                              space,
                              size,
                              true,
                              .cause = load.stamp ? CAUSE_LOST_UPDATE : CAUSE_LANES,
                              .address = address,
                              .event = event_of(wave, lane, ACTION_STORE),
                              .other = event_of(wave, other_lane, ACTION_STORE),
                              .area = area_of(wave, space, address)};
    if (load.stamp)
        finding.other = event_from_history(
            load.stamp, load.site - load.site % MAX_LANES + other_lane, ACTION_LOAD);
    finding_report(&finding);
}

void races_among_lanes(struct wave *wave, const struct watched *it)
{
    enum { SLOTS = 256 };
    uint64_t addresses[MAX_LANES];
    uint8_t slots[SLOTS] = {0}; /* a hash table of lanes, each plus one */
    bool has_equals = false;
    lane_addresses(it, addresses);
    FOR_EACH_LANE (lane, it->mask) {
        uint8_t slot = addresses[lane] * 0x9E3779B97F4A7C15 >> 56;
        while (slots[slot] && addresses[slots[slot] - 1] != addresses[lane])
            slot++;
        if (!slots[slot]) {
            slots[slot] = lane + 1;
            continue;
        }
        uint32_t other = slots[slot] - 1, size = it->access.size;
        bool differs = memcmp(it->buffer + lane * size, it->buffer + other * size, size);
        if (differs || !has_equals)
            check_lanes(wave, it, addresses[lane], lane, other);
        if (differs)
            return;
        has_equals = true;
    }
}
