/* One worker's part in one dispatch.
 *
 * A worker claims workgroups in order, a batch at a time. One that yields stays resident with that
 * worker while later ones start, so kernels that wait on each other get on even with one thread.
 */
#include "queues.h"

enum { BATCH_TIME = 50 * MICROSECOND, LONGEST_TURN = 8 * BATCH_TIME, PATIENCE = 50 * MILLISECOND };

/* If each workgroup waits for the one before it, as in a scan, then a batch would wait for the
 * whole of another worker's. So those of a kernel that polls are claimed singly. */
static bool claims_singly(const struct dispatch *dispatch)
{
    return dispatch->variant->unit->header->may_poll;
}

static bool claim(struct share *share)
{
    struct dispatch *dispatch = share->dispatch;
    uint64_t next = atomic_load_explicit(&dispatch->next, memory_order_relaxed);
    if (next >= dispatch->total)
        return false;
    uint64_t fair = (dispatch->total - next) / (2 * settings.threads) + 1;
    uint64_t count = claims_singly(dispatch) ? 1 : MIN(share->batch, fair);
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
    if (workgroup->parked_at && workgroup->parked_at->round == workgroup->parked_round) {
        worker->has_slept = true;
        return false;
    }
    workgroup->parked_at = NULL;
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
    uint64_t claims = claims_singly(dispatch) ? share->batch - 1 : 0;
    while (!dispatch->is_stopped && (share->first < share->end || (claims-- && claim(share)))) {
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
    else if (now - start > LONGEST_TURN || *tail)
        share->batch = (share->batch + 1) / 2;
    if (now - dispatch->started_at > BATCH_TIME && dispatch->next < dispatch->total)
        pool_share(dispatch);
}

/* A worker that hoarded workgroups would leave others idle at the end. But those that it has may be
 * waiting for later ones, if they sleep or take very long. */
static bool wants_more(const struct share *share, uint64_t now)
{
    if (!share->resident)
        return true;
    bool may_be_waiting = share->has_slept || now - share->resident_since > PATIENCE;
    return may_be_waiting && share->resident_waves < share->dispatch->queue->setup.resident_waves;
}

/* Time in which the process was evicted does not count. */
static void check_time(struct dispatch *dispatch, uint64_t now)
{
    uint64_t evicted = process_page->evicted_time - dispatch->evicted_time;
    if (!dispatch->kernel->kernel.is_internal &&
        now > dispatch->started_at + evicted + settings.timeout) {
        dispatch->is_late = true;
        dispatch_fail(dispatch, (struct report){TROUBLE_TIMEOUT});
    }
}

/* Go on with a pass over the resident workgroups, and at its end start more. */
void share_run_workgroups(struct worker *worker, struct share *share, uint64_t start)
{
    struct dispatch *dispatch = share->dispatch;
    if (settings.timeout)
        check_time(dispatch, start);
    while (*share->cursor && !dispatch->is_stopped) {
        worker->has_slept = false;
        if (!resume(worker, share, share->cursor))
            share->cursor = &(*share->cursor)->next;
        share->has_slept |= worker->has_slept;
        if (*share->cursor && worker->did_work && nanoseconds() - start > LONGEST_TURN)
            return;
    }
    if (!dispatch->is_stopped && wants_more(share, start) &&
        (share->first < share->end || claim(share)))
        start_batch(worker, share, share->cursor);
    share->cursor = &share->resident;
    share->has_slept = false;
}

bool share_take_turn(struct worker *worker, struct share *share, uint64_t now)
{
    struct dispatch *dispatch = worker->dispatch = share->dispatch;
    pages_enter(dispatch->queue->setup.gpu);
    dispatch->queue->ops->work(worker, share, now);
    bool has_more =
        share->resident || share->first < share->end || dispatch->next < dispatch->total;
    return has_more && !dispatch->is_stopped;
}

void share_end(struct worker *worker, struct share *share)
{
    for (struct workgroup *workgroup = share->resident, *next; workgroup; workgroup = next) {
        next = workgroup->next;
        if (share->dispatch->is_late)
            note_stands(share->dispatch, workgroup);
        workgroup->parked_at = NULL;
        workgroup_release(worker, workgroup);
    }
    queues_leave(share->dispatch);
}
