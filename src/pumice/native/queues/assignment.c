/* One worker's part in one dispatch.
 *
 * A worker claims workgroups in order, a batch at a time. One that yields stays resident with that
 * worker while later ones start, so kernels that wait on each other get on even with one thread.
 */
#include "queues.h"

enum { BATCH_TIME = 50 * MICROSECOND, LONGEST_TURN = 8 * BATCH_TIME, PATIENCE = 50 * MILLISECOND };
enum {
    OWN_WAVES = 512,           /* that a worker may hold, whatever the others do */
    REGISTER_FILE = 512 << 10, /* no compute unit has a larger one */
    FULL_TURNS = 64,           /* among a polling kernel's workgroups, in a pass */
};

static bool may_poll(const struct dispatch *dispatch)
{
    return dispatch->variant->unit->header->may_poll;
}

/* If each workgroup waits for the one before it, as in a scan, then a batch would wait for the
 * whole of another worker's. So those of a kernel that polls are claimed singly. */
static bool claim(struct assignment *assignment)
{
    struct dispatch *dispatch = assignment->dispatch;
    uint64_t next = atomic_load_explicit(&dispatch->next, memory_order_relaxed);
    if (next >= dispatch->total)
        return false;
    uint64_t fair = (dispatch->total - next) / (2 * settings.threads) + 1;
    uint64_t count = may_poll(dispatch) ? 1 : MIN(assignment->batch, fair);
    uint64_t first = atomic_fetch_add(&dispatch->next, count);
    assignment->first = MIN(first, dispatch->total);
    assignment->end = MIN(first + count, dispatch->total);
    for (int axis = 0; axis < 3; axis++) {
        assignment->id[axis] = first % dispatch->workgroups[axis];
        first /= dispatch->workgroups[axis];
    }
    return assignment->first < assignment->end;
}

static void retire(struct worker *worker, struct assignment *assignment, struct workgroup **link)
{
    struct workgroup *workgroup = *link;
    *link = workgroup->next;
    assignment->stalled_since = 0;
    assignment->resident_waves -= workgroup->shape->waves;
    workgroup_release(worker, workgroup);
}

/* Run the resident workgroup at `link` until it ends or yields. */
static bool resume(struct worker *worker, struct assignment *assignment, struct workgroup **link)
{
    struct workgroup *workgroup = *link;
    if (workgroup->parked_at && workgroup->parked_at->round == workgroup->parked_round) {
        worker->has_slept = true;
        return false;
    }
    workgroup->parked_at = NULL;
    if (!workgroup_run(worker, workgroup))
        return false;
    retire(worker, assignment, link);
    return true;
}

/* Past some workgroups of one row. */
static void move_on(struct assignment *assignment, uint32_t count)
{
    const uint32_t *limits = assignment->dispatch->workgroups;
    assignment->first += count;
    assignment->id[0] += count - 1;
    for (int axis = 0; axis < 3 && ++assignment->id[axis] == limits[axis]; axis++)
        assignment->id[axis] = 0;
}

/* Start the rest of a batch, up to the first workgroup that yields. */
static void start_batch(struct worker *worker, struct assignment *assignment,
                        struct workgroup **tail)
{
    struct dispatch *dispatch = assignment->dispatch;
    uint64_t start = nanoseconds();
    if (!assignment->resident)
        assignment->resident_since = start;
    uint64_t claims = may_poll(dispatch) ? assignment->batch - 1 : 0;
    while (!dispatch->is_stopped &&
           (assignment->first < assignment->end || (claims-- && claim(assignment)))) {
        *tail = workgroup_create(worker, dispatch, assignment->id);
        assignment->resident_waves += (*tail)->shape->waves;
        uint32_t traced = traces_run(worker, *tail, assignment->end - assignment->first);
        move_on(assignment, traced ?: 1);
        worker->did_work |= traced;
        if (traced)
            retire(worker, assignment, tail);
        else if (!resume(worker, assignment, tail))
            break;
    }
    uint64_t now = nanoseconds();
    if (now - start < LONGEST_TURN / 2 && !*tail && assignment->batch < 1 << 16)
        assignment->batch *= now - start < BATCH_TIME ? 4 : 2;
    else if (now - start > LONGEST_TURN || *tail)
        assignment->batch = (assignment->batch + 1) / 2;
    if (now - dispatch->started_at > BATCH_TIME && dispatch->next < dispatch->total)
        pool_parallelize(dispatch);
}

/* As many as the GPU has room for, or somewhat more. */
uint64_t most_resident_waves(const struct dispatch *dispatch)
{
    const struct queue_setup *gpu = &dispatch->queue->setup;
    const struct kernel *kernel = &dispatch->kernel->kernel;
    uint64_t units = gpu->compute_units;
    uint64_t by_registers = units * REGISTER_FILE / (kernel->vgprs * kernel->wave_size * 4);
    uint64_t by_lds = units * gpu->lds_size / MAX(dispatch->lds_size, 1) * dispatch->shape.waves;
    return MAX(MIN(gpu->resident_waves, MIN(by_registers, by_lds)), OWN_WAVES);
}

/* A worker that hoarded workgroups would leave others idle at the end. But those that it has may be
 * waiting for later ones, if they sleep or take very long. */
static bool wants_more(struct assignment *assignment, uint64_t now)
{
    struct dispatch *dispatch = assignment->dispatch;
    if (assignment->counted_waves != assignment->resident_waves) {
        dispatch->resident_waves += assignment->resident_waves - assignment->counted_waves;
        assignment->counted_waves = assignment->resident_waves;
    }
    if (!assignment->resident)
        return true;
    bool may_be_waiting = assignment->has_slept || now - assignment->resident_since > PATIENCE;
    return may_be_waiting && (assignment->resident_waves < OWN_WAVES ||
                              dispatch->resident_waves < most_resident_waves(dispatch));
}

static uint32_t resident_workgroups(const struct assignment *assignment)
{
    return assignment->resident_waves / assignment->dispatch->shape.waves;
}

/* A pass adds one workgroup that yields. If those here seem to wait for the whole grid, that would
 * take quadratic time, so then it adds a quarter as many again. */
static void start_more(struct worker *worker, struct assignment *assignment, uint64_t now)
{
    struct dispatch *dispatch = assignment->dispatch;
    assignment->stalled_since = assignment->stalled_since ?: now;
    bool is_stalled =
        (assignment->has_slept || may_poll(dispatch)) && now - assignment->stalled_since > PATIENCE;
    uint32_t more = is_stalled ? resident_workgroups(assignment) / 4 : 0;
    struct workgroup **tail = assignment->cursor;
    while (!dispatch->is_stopped && wants_more(assignment, now) &&
           (assignment->first < assignment->end || claim(assignment))) {
        start_batch(worker, assignment, tail);
        if (!*tail || !more--)
            break;
        tail = &(*tail)->next;
    }
}

/* A wave that spins uses all of its turn, so the turns of many are shorter. */
static int32_t budget(const struct assignment *assignment)
{
    if (assignment->resident_waves <= FULL_TURNS || !may_poll(assignment->dispatch))
        return BUDGET;
    return BUDGET * FULL_TURNS / MAX(resident_workgroups(assignment), FULL_TURNS);
}

/* Time in which the process was evicted does not count. */
static void check_time(struct dispatch *dispatch, uint64_t now)
{
    uint64_t evicted = process_page->evicted_time - dispatch->evicted_time;
    if (!dispatch->kernel->kernel.is_internal &&
        now > dispatch->started_at + evicted + settings.timeout) {
        dispatch->is_late = true;
        dispatch_fail(dispatch, (struct report){FAULT_TIMEOUT});
    }
}

/* Go on with a pass over the resident workgroups, and at its end start more. */
void assignment_run_workgroups(struct worker *worker, struct assignment *assignment, uint64_t start)
{
    struct dispatch *dispatch = assignment->dispatch;
    if (settings.timeout)
        check_time(dispatch, start);
    worker->budget = budget(assignment);
    worker->lone_waves = 0;
    while (*assignment->cursor && !dispatch->is_stopped) {
        worker->has_slept = false;
        if (!resume(worker, assignment, assignment->cursor))
            assignment->cursor = &(*assignment->cursor)->next;
        assignment->has_slept |= worker->has_slept;
        if (*assignment->cursor && worker->did_work && nanoseconds() - start > LONGEST_TURN)
            return;
    }
    start_more(worker, assignment, start);
    assignment->cursor = &assignment->resident;
    assignment->has_slept = false;
}

bool assignment_take_turn(struct worker *worker, struct assignment *assignment, uint64_t now)
{
    struct dispatch *dispatch = worker->dispatch = assignment->dispatch;
    pages_enter(dispatch->queue->setup.gpu);
    dispatch->queue->ops->work(worker, assignment, now);
    bool has_more = assignment->resident || assignment->first < assignment->end ||
                    dispatch->next < dispatch->total;
    return has_more && !dispatch->is_stopped;
}

void assignment_end(struct worker *worker, struct assignment *assignment)
{
    for (struct workgroup *workgroup = assignment->resident, *next; workgroup; workgroup = next) {
        next = workgroup->next;
        if (assignment->dispatch->is_late)
            note_positions(assignment->dispatch, workgroup);
        workgroup->parked_at = NULL;
        workgroup_release(worker, workgroup);
    }
    if (worker->traced)
        __atomic_fetch_add(&counters->traced_workgroups, worker->traced, __ATOMIC_RELAXED);
    worker->traced = worker->failures = worker->skips = 0;
    assignment->dispatch->resident_waves -= assignment->counted_waves;
    assignment->dispatch->work_time += assignment->work_time;
    queues_leave(assignment->dispatch);
}
