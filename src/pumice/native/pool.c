/* The worker threads, and how they divide a dispatch's workgroups.
 *
 * A worker claims workgroups in order, a batch at a time. One that yields stays resident with that
 * worker while later ones start, so kernels that wait on each other get on even with one thread.
 */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "gpu.h"

enum {
    BATCH_TIME = 50 * MICROSECOND,
    SPIN_TIME = 100 * MICROSECOND,
    LONGEST_POLL = 4 * MILLISECOND,
    PATIENCE = 50 * MILLISECOND,
    NAP = 20 * MICROSECOND,
};

__thread struct worker *current_worker;
struct counters *counters;

static bool is_started, checks_signals;
static struct bell first_bell, others_bell;

static void forget_workers(void)
{
    is_started = false;
}
AFTER_FORK(forget_workers)

void pool_expect_work(void)
{
    bell_ring(&first_bell);
}

void pool_share(struct dispatch *dispatch)
{
    if (!dispatch->is_shared) {
        dispatch->is_shared = true;
        bell_ring(&others_bell);
        bell_ring(&first_bell);
    }
}

void worker_join(struct worker *worker, struct dispatch *dispatch)
{
    struct share **link = &worker->shares;
    for (; *link; link = &(*link)->next)
        if ((*link)->dispatch == dispatch)
            return;
    if (dispatch->workers && !dispatch->is_shared)
        return;
    if (!dispatch->workers++ && checks_signals)
        signals_install();
    *link = allocate(sizeof **link);
    **link = (struct share){.dispatch = dispatch, .batch = 1};
}

static bool claim(struct share *share)
{
    struct dispatch *dispatch = share->dispatch;
    uint64_t next = atomic_load_explicit(&dispatch->next, memory_order_relaxed);
    if (next >= dispatch->total)
        return false;
    uint64_t count = MIN(share->batch, (dispatch->total - next) / (2 * settings.threads) + 1);
    uint64_t first = atomic_fetch_add(&dispatch->next, count);
    share->first = MIN(first, dispatch->total);
    share->end = MIN(first + count, dispatch->total);
    for (int axis = 0; axis < 3; axis++) {
        share->id[axis] = first % dispatch->workgroups[axis];
        first /= dispatch->workgroups[axis];
    }
    return share->first < share->end;
}

/* Run the resident workgroup at `link` until it ends or yields. */
static bool resume(struct worker *worker, struct share *share, struct workgroup **link)
{
    struct workgroup *workgroup = *link;
    if (!workgroup_run(worker, workgroup))
        return false;
    *link = workgroup->next;
    share->resident_waves -= workgroup->shape->waves;
    workgroup_release(worker, workgroup);
    return true;
}

/* Start the rest of a batch, up to the first workgroup that yields. */
static void start_batch(struct worker *worker, struct share *share, struct workgroup **tail)
{
    struct dispatch *dispatch = share->dispatch;
    uint64_t start = nanoseconds();
    if (!share->resident)
        share->resident_since = start;
    while (share->first < share->end && !dispatch->is_stopped) {
        *tail = workgroup_create(worker, dispatch, share->id);
        share->resident_waves += (*tail)->shape->waves;
        share->first++;
        for (int axis = 0; axis < 3 && ++share->id[axis] == dispatch->workgroups[axis]; axis++)
            share->id[axis] = 0;
        if (!resume(worker, share, tail))
            break;
    }
    uint64_t now = nanoseconds();
    if (now - start < BATCH_TIME && !*tail)
        share->batch *= share->batch < 1 << 16 ? 4 : 1;
    else if (now - start > 8 * BATCH_TIME || *tail)
        share->batch = (share->batch + 1) / 2;
    if (now - dispatch->started_at > BATCH_TIME && dispatch->next < dispatch->total)
        pool_share(dispatch);
}

/* A worker that hoarded workgroups would leave others idle at the end. But those that it has may be
 * waiting for later ones, if they sleep or take very long. */
static bool wants_more(const struct worker *worker, const struct share *share)
{
    if (!share->resident)
        return true;
    bool may_be_waiting = worker->has_slept || nanoseconds() - share->resident_since > PATIENCE;
    return may_be_waiting && share->resident_waves < share->dispatch->queue->setup.resident_waves;
}

/* Give each resident workgroup a turn and start more; say whether the share has anything left. */
static bool take_turn(struct worker *worker, struct share *share)
{
    struct dispatch *dispatch = worker->dispatch = share->dispatch;
    if (dispatch->queue->setup.is_sdma) {
        uint64_t piece = dispatch->next++;
        if (piece < dispatch->total)
            sdma_copy_piece(&dispatch->transfer, piece);
        worker->did_work = true;
        return dispatch->next < dispatch->total && !dispatch->is_stopped;
    }
    struct workgroup **link = &share->resident;
    worker->has_slept = false;
    while (*link && !dispatch->is_stopped)
        if (!resume(worker, share, link))
            link = &(*link)->next;
    if (!dispatch->is_stopped && wants_more(worker, share) &&
        (share->first < share->end || claim(share)))
        start_batch(worker, share, link);
    bool has_more =
        share->resident || share->first < share->end || dispatch->next < dispatch->total;
    return has_more && !dispatch->is_stopped;
}

static void leave(struct worker *worker, struct share **link)
{
    struct share *share = *link;
    *link = share->next;
    for (struct workgroup *workgroup = share->resident, *next; workgroup; workgroup = next) {
        next = workgroup->next;
        workgroup_release(worker, workgroup);
    }
    queues_leave(share->dispatch);
    free(share);
}

static void run_shares(struct worker *worker)
{
    worker->did_work = false;
    for (struct share **link = &worker->shares; *link;) {
        if (take_turn(worker, *link))
            link = &(*link)->next;
        else
            leave(worker, link);
    }
    if (worker->shares && !worker->did_work) /* every wave is in s_sleep */
        bell_sleep(&others_bell, others_bell.count, NAP);
}

static void work(void *argument)
{
    struct worker *worker = current_worker = argument;
    prctl(PR_SET_TIMERSLACK, 5 * MICROSECOND);
    sigsetjmp(worker->on_failure, false); /* a failed dispatch is left like any stopped one */
    /* Doorbells are plain stores, so the first worker polls, less often as the quiet lasts. */
    struct bell *bell = worker->is_first ? &first_bell : &others_bell;
    uint64_t busy_at = nanoseconds(), expected_at = busy_at;
    for (;;) {
        uint32_t rung = bell->count;
        if (queues_serve(worker) || worker->shares) {
            run_shares(worker);
            busy_at = expected_at = nanoseconds();
            continue;
        }
        uint64_t now = nanoseconds();
        if (now - busy_at < (worker->is_first ? SPIN_TIME : SPIN_TIME / 4)) {
            while (bell->count == rung && nanoseconds() - now < 2 * MICROSECOND)
                __builtin_ia32_pause();
            sched_yield();
            continue;
        }
        uint64_t poll = MIN(SPIN_TIME / 2 + (now - expected_at) / 8, LONGEST_POLL);
        bell_sleep(bell, rung, worker->is_first ? poll : 0);
        if (bell->count != rung)
            expected_at = nanoseconds();
    }
}

static void map_counters(void)
{
    char path[1024];
    snprintf(path, sizeof path, "%s/counters", driver_directory());
    int fd = open(path, O_RDWR | O_CLOEXEC);
    counters = mmap(NULL, sizeof *counters, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (counters == MAP_FAILED)
        fatal("cannot map %s", path);
    close(fd);
}

void pool_start(void)
{
    if (is_started)
        return;
    is_started = true;
    checks_signals = !is_preloaded();
    map_counters();
    signals_install();
    for (uint32_t i = 0; i < settings.threads; i++) {
        struct worker *worker = map_pages(sizeof *worker);
        worker->is_first = i == 0;
        worker->random = settings.stress + i;
        start_thread("pumice-worker", work, worker);
    }
}
