/* The host's accesses that guards.c has caught, held against the history of what launches do.
 *
 * One races with a launch that was submitted before it and that the program has not waited for,
 * whichever of the two runs first. So it is kept until all earlier launches have ended. A launch
 * that talks with the host through flags in coherent memory is taken to be ordered by them.
 */
#include "calls.h"
#include "tools/check/history.h"

enum { MOST_KEPT = 4096 };

struct host_access {
    uint64_t address, epoch;
    bool is_write, is_polling;
    struct clock known;
    struct host_stack stack;
    struct finding *finding; /* once it has been reported */
};

LOCK(lock);
static struct host_access *kept[MOST_KEPT];
static _Atomic size_t count;
static struct clock flagged; /* the launches that the host has seen a flag of, and those before */

static const struct allocation *allocation_of(uint64_t address)
{
    return heap_find(address) ?: heap_loose_page(address, false);
}

static struct event event_of_host(const struct host_access *it)
{
    return (struct event){.action = it->is_write ? ACTION_STORE : ACTION_LOAD, .host = it->stack};
}

/* The launch of an entry for the access's byte, unless that is ordered with the access. */
static const struct launch_record *rival(const struct host_access *it, struct entry entry)
{
    if (!(entry.stamp >> it->address % 4 & 1))
        return NULL;
    const struct launch_record *launch = launch_of(serial_of(entry.stamp));
    bool is_later = launch->host_tick >= it->known.tickets[HOST];
    return is_later || clock_has(&it->known, launch) ? NULL : launch;
}

static void report(struct host_access *it, const struct allocation *allocation, struct entry entry,
                   enum action action, bool is_flag)
{
    for (size_t n = 0; n < count; n++)
        if (kept[n]->finding && kept[n]->stack.returns[0] == it->stack.returns[0])
            return;
    struct event host = event_of_host(it),
                 device = event_from_history(entry.stamp, entry.site, action);
    *(it->finding = allocate(sizeof *it->finding)) =
        (struct finding){is_flag ? PROBLEM_RACE : PROBLEM_HOST_RACE,
                         .size = __builtin_popcount(entry.stamp & STAMP_BYTES),
                         .cause = is_flag ? CAUSE_NON_COHERENT : CAUSE_UNORDERED,
                         .address = it->address,
                         .event = is_flag ? device : host,
                         .other = is_flag ? host : device,
                         .area = allocation->area};
    finding_send(it->finding, 1);
}

static void judge(struct host_access *it, bool reports)
{
    const struct allocation *allocation = allocation_of(it->address);
    if (!allocation || !allocation->region.is_the_hosts)
        return;
    const struct region *region = &allocation->region;
    uint64_t dword = (it->address - region->base) / 4;
    struct entry entry = history_at(&region->stores, dword);
    const struct launch_record *launch = rival(it, entry);
    enum action action = entry.stamp & STAMP_ATOMIC ? ACTION_ATOMIC : ACTION_STORE;
    bool is_flag =
        launch && (it->is_polling || (entry.stamp & STAMP_SIGNALS && launch->signals_host));
    if (is_flag && !region->is_coarse) {
        order_add_launch(&flagged, launch);
        if (it->finding)
            finding_send(it->finding, -1);
        free(it->finding);
        it->finding = NULL;
        return;
    }
    if (!launch && it->is_write) {
        launch = rival(it, entry = history_at(&region->loads, dword));
        is_flag = entry.stamp & STAMP_ATOMIC;
        action = ACTION_LOAD;
    }
    if (!reports || !launch || !launch->has_ended)
        return;
    bool is_lost = is_flag && (it->is_polling || it->is_write);
    if (is_lost || (launch->heard_tick < it->known.tickets[HOST] && !clock_has(&flagged, launch)))
        report(it, allocation, entry, action, is_lost);
}

void accesses_judge(void)
{
    if (!count)
        return;
    HOLD(lock);
    for (size_t n = 0; n < count; n++)
        judge(kept[n], true);
}

static void forget_old(void)
{
    size_t old = 0;
    while (old < count && kept[old]->epoch <= epoch_oldest()) {
        free(kept[old]->finding);
        free(kept[old++]);
    }
    memmove(kept, kept + old, (count -= old) * sizeof *kept);
}

void accesses_forget(void)
{
    if (!count)
        return;
    epoch_begin();
    HOLD(lock);
    forget_old();
}

void accesses_note(uint64_t address, bool is_write, const void *pc, bool is_exact)
{
    struct host_access it = {address, epoch_begin(), is_write};
    const struct allocation *allocation = allocation_of(address);
    note_stack_from(&it.stack, pc, "");
    it.stack.returns[0] += is_exact; /* as if it were a return address */
    if (allocation && !allocation->region.is_the_hosts)
        return finding_send(&(struct finding){PROBLEM_HOST_RACE, .cause = CAUSE_DEVICE_MEMORY,
                                              .address = address, .event = event_of_host(&it),
                                              .area = allocation->area},
                            1);
    order_note_host_access(&it.known);
    HOLD(lock);
    struct host_access *last = count ? kept[count - 1] : NULL;
    if (last && !is_write && last->address == address &&
        last->stack.returns[0] == it.stack.returns[0] &&
        last->known.tickets[SUBMISSIONS] == it.known.tickets[SUBMISSIONS]) {
        last->is_polling = true;
        return judge(last, true);
    }
    if (last)
        judge(last, false); /* which may be the flag that this access follows */
    if (count == MOST_KEPT)
        forget_old();
    if (count == MOST_KEPT)
        return;
    *(kept[count] = allocate(sizeof it)) = it;
    judge(kept[count++], true);
}
