/* gfx1250's further barriers: those that some of a workgroup's waves join, and a cluster's. Unlike
 * the workgroup's own, they count signals, and a wave may do other work before it waits. */
#include "running.h"

enum { CLUSTER_BARRIER = -3 };
enum { STATE_IS_VALID = 1, STATE_MEMBERS_SHIFT = 4, STATE_SIGNALS_SHIFT = 16 };
enum { STATE_ALLOCATED_SHIFT = 24 }; /* in fours */

LOCK(lock); /* of the clusters' barriers, which workers share */

static struct barriers *barriers(void)
{
    current_worker->workgroup->barriers.is_in_use = true;
    return &current_worker->workgroup->barriers;
}

static uint32_t index_of(const struct wave *wave)
{
    return wave->ids->number;
}

/* A workgroup of one wave is given none. */
static uint32_t allocated(void)
{
    bool is_alone = current_worker->workgroup->shape->waves == 1;
    return is_alone ? 0 : current_worker->dispatch->kernel->kernel.named_barriers;
}

/* NULL for zero and for one that the kernel has not asked for, which instructions ignore. */
static struct barrier *named(uint64_t number)
{
    return number && number <= allocated() ? &barriers()->named[number] : NULL;
}

static void settle(struct barrier *barrier)
{
    if (barrier->signals && barrier->signals >= barrier->members) {
        barrier->signals = 0;
        barrier->round++;
    }
}

static bool give_signal(struct barrier *barrier)
{
    bool is_first = !barrier->signals++;
    settle(barrier);
    return is_first;
}

/* With the lock. Its memory starts as zeros, and nobody comes after its last member has left. */
static struct barrier *cluster_barrier(const struct barriers *all)
{
    all->cluster->members = all->cluster->members ?: all->cluster_members;
    return all->cluster;
}

uint32_t barrier_init(struct wave *wave, const uint64_t *arguments)
{
    (void)wave;
    struct barrier *barrier = named(arguments[0]);
    if (barrier) {
        barrier->members = arguments[1] ?: barrier->members;
        barrier->signals = 0;
    }
    return 0;
}

uint32_t barrier_join(struct wave *wave, const uint64_t *arguments)
{
    const struct barrier *barrier = named(arguments[0]);
    if (barrier || !arguments[0]) {
        barriers()->waves[index_of(wave)].named_round = barrier ? barrier->round : 0;
        barriers()->waves[index_of(wave)].joined = arguments[0];
    }
    return 0;
}

uint32_t barrier_leave(struct wave *wave, const uint64_t *arguments)
{
    (void)arguments;
    uint32_t *joined = &barriers()->waves[index_of(wave)].joined;
    struct barrier *barrier = named(*joined);
    if (!barrier)
        return false;
    barrier->members -= barrier->members != 0;
    settle(barrier);
    *joined = 0;
    return !barrier->members;
}

uint32_t barrier_signal(struct wave *wave, const uint64_t *arguments)
{
    struct barriers *all = barriers();
    struct barrier *barrier = named(arguments[0]);
    bool is_of_cluster = (int32_t)arguments[0] == CLUSTER_BARRIER && all->cluster;
    if (!barrier && !is_of_cluster)
        return false;
    OBSERVE(barrier_signalled, wave);
    if (barrier) {
        barrier->members = arguments[1] ?: barrier->members;
        return give_signal(barrier);
    }
    HOLD(lock);
    all->cluster_signals = all->cluster->round + 1;
    return give_signal(cluster_barrier(all));
}

uint32_t barrier_state(struct wave *wave, const uint64_t *arguments)
{
    (void)wave;
    if (arguments[0] > NAMED_BARRIERS) /* the workgroup's own barrier counts no signals here */
        wave_fail(FAULT_INSTRUCTION, 0);
    const struct barrier *barrier = named(arguments[0]);
    uint32_t state = allocated() / 4 << STATE_ALLOCATED_SHIFT;
    if (barrier)
        state |= STATE_IS_VALID | barrier->members << STATE_MEMBERS_SHIFT |
                 barrier->signals << STATE_SIGNALS_SHIFT;
    return state;
}

/* One wave signals for its whole workgroup, and may be several rounds ahead of the others. */
bool barrier_lets_pass(struct wave *wave, enum exit exit)
{
    struct barriers *all = barriers();
    __auto_type own = &all->waves[index_of(wave)];
    if (exit == EXIT_CLUSTER_BARRIER && all->cluster) {
        if (own->cluster_round == all->cluster->round)
            return false;
        own->cluster_round++;
    } else if (exit == EXIT_NAMED_BARRIER && own->joined) {
        if (own->named_round == all->named[own->joined].round)
            return false;
        own->named_round = all->named[own->joined].round;
    } else {
        return true;
    }
    OBSERVE(barrier_passed, wave);
    return true;
}

/* A workgroup that ends leaves its cluster's barrier, and takes along a signal that still counts.
 */
void barriers_end(struct barriers *all)
{
    if (all->cluster) {
        HOLD(lock);
        struct barrier *barrier = cluster_barrier(all);
        barrier->signals -= all->cluster_signals > barrier->round;
        barrier->members--;
        settle(barrier);
    }
    *all = (struct barriers){};
}
