/* Accesses to LDS that no wait has covered yet. A wave's own are in order, but for its copies to
 * and from memory. Another wave can count on one only after a barrier that follows the wait. */
#include "tools/check/check.h"

enum { MOST_OUTSTANDING = 63 };

/* The data of the store that announces an access, from `reach_lds` in instrument/probes.py. */
struct flight_label {
    uint32_t ticket;
    uint32_t size : 12, is_atomic : 1, is_store : 1, is_copy : 1, may_be_late : 1, queue : 16;
};

struct flight {
    struct flight_label label;
    uint32_t wave, low, high;
    bool is_late, has_landed; /* the first: it had not, at the last barrier */
    uint64_t mask;
    uint32_t offsets[MAX_LANES];
    struct event event;
};

static struct wave_checks *checks_of(const struct wave *wave)
{
    return &checked(wave)->workgroup->checks;
}

static enum action action_in(struct flight_label label)
{
    return label.is_atomic ? ACTION_ATOMIC : label.is_store ? ACTION_STORE : ACTION_LOAD;
}

static bool may_clash(const struct flight *old, const struct flight *new)
{
    if (old->low >= new->high || new->low >= old->high)
        return false;
    if (!old->label.is_store && !new->label.is_store)
        return false;
    if (old->wave == new->wave)
        return old->label.is_copy && !old->has_landed && !new->label.is_copy;
    return old->is_late && !(old->label.is_atomic && new->label.is_atomic);
}

static bool covers(const struct flight *flight, uint32_t offset, uint32_t size)
{
    uint64_t lanes = 0;
    for (uint32_t lane = 0; lane < MAX_LANES; lane++)
        lanes |=
            (uint64_t)(offset + size - 1 - flight->offsets[lane] < size + flight->label.size - 1)
            << lane;
    return lanes & flight->mask;
}

static void compare(struct wave *wave, const struct flight *old, const struct flight *new)
{
    FOR_EACH_LANE (lane, new->mask) {
        if (!covers(old, new->offsets[lane], new->label.size))
            continue;
        if (finding_is_new(PROBLEM_WAIT, wave->entry + wave->pc, 0))
            finding_report(&(struct finding){PROBLEM_WAIT, SPACE_LDS, new->label.size,
                                             .is_same_launch = true, .address = new->offsets[lane],
                                             .event = event_of(wave, lane, action_in(new->label)),
                                             .other = old->event});
        return;
    }
}

/* A queue is only so deep, and an atomic may tell the others of what has landed. */
static bool is_over(const struct flight *old, const struct flight *new)
{
    bool is_pushed_out = old->label.queue == new->label.queue &&
                         new->label.ticket - old->label.ticket >= MOST_OUTSTANDING;
    return old->wave == new->wave && (old->has_landed ? new->label.is_atomic : is_pushed_out);
}

static void drop(struct wave_checks *checks, uint32_t index)
{
    checks->flights[index] = checks->flights[--checks->flight_count];
}

enum verdict flights_access(struct wave *wave, const struct watched *it)
{
    struct wave_checks *checks = checks_of(wave);
    struct flight_label label = *(struct flight_label *)it->buffer;
    if (!checks->flight_count && !label.may_be_late)
        return VERDICT_DONE;
    struct flight new = {label, checked(wave)->index, .low = UINT32_MAX};
    uint64_t addresses[MAX_LANES];
    lane_addresses(it, addresses);
    FOR_EACH_LANE (lane, it->mask) {
        uint32_t offset = new.offsets[lane] = addresses[lane];
        if (space_of(it->access, addresses[lane]) == SPACE_LDS && offset < wave->lds_size) {
            new.mask |= 1ull << lane;
            new.low = MIN(new.low, offset);
            new.high = MAX(new.high, offset + label.size);
        }
    }
    for (uint32_t n = checks->flight_count; n--;) {
        if (is_over(&checks->flights[n], &new))
            drop(checks, n);
        else if (may_clash(&checks->flights[n], &new))
            compare(wave, &checks->flights[n], &new);
    }
    if (!label.may_be_late || !new.mask)
        return VERDICT_DONE;
    if (checks->flight_count == checks->flight_capacity) {
        checks->flight_capacity = 2 * checks->flight_capacity + 16;
        if (!(checks->flights = realloc(checks->flights, checks->flight_capacity * sizeof new)))
            fatal("out of memory");
    }
    new.event = event_of(wave, __builtin_ctzll(new.mask), action_in(label));
    checks->flights[checks->flight_count++] = new;
    return VERDICT_DONE;
}

void flights_land(struct wave *wave, uint32_t queue, uint32_t ticket)
{
    struct wave_checks *checks = checks_of(wave);
    for (uint32_t n = checks->flight_count; n--;) {
        struct flight *it = &checks->flights[n];
        if (it->wave == checked(wave)->index && it->label.queue == queue &&
            (int32_t)(ticket - it->label.ticket) >= 0) {
            it->has_landed = true;
            if (!it->is_late)
                drop(checks, n);
        }
    }
}

/* A wave waits for all as it ends. */
static void publish(const struct workgroup *workgroup, const struct wave *only)
{
    struct wave_checks *checks = &((struct checked_workgroup *)workgroup->observed)->checks;
    for (uint32_t n = checks->flight_count; n--;) {
        struct flight *it = &checks->flights[n];
        if (only && workgroup->waves[it->wave] != only)
            continue;
        it->is_late = true;
        if (it->has_landed || !workgroup->waves[it->wave])
            drop(checks, n);
    }
}

void flights_signal(const struct wave *wave)
{
    publish(current_worker->workgroup, wave);
}

void flights_pass_barrier(const struct workgroup *workgroup)
{
    publish(workgroup, NULL);
}
