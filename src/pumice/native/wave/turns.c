/* The order in which a workgroup's waves run, from their start through barriers to their end. */
#include "records.h"

enum { PATIENCE = 3 };  /* a wave that yields this often may be waiting for the one that is ahead */
enum { BESIDE = 1024 }; /* the most bytes between the places that neighbours work on */

INLINE void note_pause(struct workgroup *workgroup, struct wave *wave, enum exit exit)
{
    wave->at_barrier = exit == EXIT_BARRIER;
    if (!wave->at_barrier) {
        wave->awaits = exit == EXIT_GWS_TAKE || exit >= EXIT_NAMED_BARRIER ? exit : 0;
        wave->patience = exit == EXIT_CATCH_UP ? PATIENCE : 0;
        workgroup->waiting += exit == EXIT_CATCH_UP;
    }
}

/* Says whether the workgroup should now yield. */
INLINE bool pause_wave(struct worker *worker, struct wave *wave, enum exit exit)
{
    note_pause(worker->workgroup, wave, exit);
    if ((wave->at_barrier || exit == EXIT_CATCH_UP) && (wave->budget -= BARRIER_COST) > 0)
        return false;
    wave->budget = wave_budget(worker);
    worker->did_work |= exit != EXIT_SLEEP;
    worker->has_slept |= exit == EXIT_SLEEP;
    return true;
}

/* On a card a workgroup's waves advance together, so "all threads load, then thread 0 stores" works
 * with no barrier between, and shipped libraries rely on it. Here a wave runs on alone until it
 * pauses, so the first one has the last turn. The rest go upwards, which the CPU prefetches best.
 */
INLINE uint32_t wave_in_turn(const struct workgroup *workgroup, uint32_t turn)
{
    uint32_t next = (turn ^ workgroup->detours[turn]) + 1;
    return next == workgroup->started ? 0 : next;
}

INLINE void end_wave(struct worker *worker, struct workgroup *workgroup, struct wave *wave)
{
    OBSERVE(wave_ended, wave);
    workgroup->waves[wave->ids->number] = NULL;
    workgroup->live--;
    release_wave(worker, wave);
}

/* The waves that have gathered take their loop's rounds in turn. One that leaves the compiled code
 * finishes its turn alone. Says whether the workgroup should now yield. */
static bool run_neighbours(struct worker *worker, struct workgroup *workgroup)
{
    struct wave **waves = workgroup->neighbours;
    uint32_t count = workgroup->neighbour_count;
    int32_t budgets[MAX_WAVES];
    bool has_yielded = false;
    workgroup->neighbour_count = 0;
    worker->lone_waves = count > 1 ? 0 : worker->lone_waves + 1;
    for (uint32_t n = 0; n < count; n++) {
        waves[n]->neighbour = count > 1 ? waves[(n + 1) % count] : NULL;
        waves[n]->is_alone = true;
        budgets[waves[n]->ids->number] = waves[n]->budget;
    }
    for (struct wave *next = waves[0]; next;) {
        worker->wave = next;
        enum exit exit = next->version->run(next, next->block);
        struct wave *wave = worker->wave, *before = next = wave->neighbour;
        while (before && before->neighbour != wave)
            before = before->neighbour;
        if (before)
            before->neighbour = before == next ? NULL : next;
        wave->neighbour = NULL;
        credit_work(worker, wave, budgets[wave->ids->number] - wave->budget);
        exit = wave_finish_turn(worker, wave, exit);
        wave->is_alone = false;
        if (exit == EXIT_END)
            end_wave(worker, workgroup, wave);
        else
            has_yielded |= pause_wave(worker, wave, exit);
    }
    return has_yielded;
}

INLINE bool let_neighbours_run(struct worker *worker, struct workgroup *workgroup)
{
    return workgroup->neighbour_count && run_neighbours(worker, workgroup);
}

/* Before each turn. Neighbours do not wait for the first wave, which thus stays the last to run. */
INLINE bool prepare_turn(struct worker *worker, struct workgroup *workgroup, uint32_t turn)
{
    return turn + 1 == workgroup->started && let_neighbours_run(worker, workgroup);
}

/* A wave that does not work beside the last to gather starts a new gathering. */
static bool gather(struct worker *worker, struct workgroup *workgroup, struct wave *wave)
{
    bool has_yielded = false;
    if (workgroup->neighbour_count) {
        const struct wave *last = workgroup->neighbours[workgroup->neighbour_count - 1];
        if (last->version != wave->version || wave->leapt_to - last->leapt_to > BESIDE)
            has_yielded = run_neighbours(worker, workgroup);
    }
    workgroup->neighbours[workgroup->neighbour_count++] = wave;
    if (observer.holds_back || scheduler.order_waves)
        has_yielded |= run_neighbours(worker, workgroup);
    return has_yielded;
}

/* Pauses or ends a wave, and says whether the workgroup should now yield. */
INLINE bool end_turn(struct worker *worker, struct workgroup *workgroup, struct wave *wave,
                     enum exit exit)
{
    if (exit == EXIT_AWAIT_NEIGHBOURS)
        return gather(worker, workgroup, wave);
    if (exit != EXIT_END)
        return pause_wave(worker, wave, exit);
    end_wave(worker, workgroup, wave);
    return false;
}

/* The compiled code in which they start, unless a tool watches that or chooses their order. */
INLINE const struct version *version_at_start(const struct workgroup *workgroup)
{
    bool is_watched = observer.workgroup_started || observer.wave_started || observer.wave_ended ||
                      scheduler.order_waves;
    return is_watched ? NULL : ((const struct wave *)workgroup->first_fields)->version;
}

/* Compiled code may go on with the waves that follow this one. Counts the turns of those that have
 * ended, and leaves the record in the place of the one that it is now. */
INLINE enum exit run_with_later_waves(struct worker *worker, struct workgroup *workgroup,
                                      struct wave *wave, uint32_t *turn)
{
    const struct wave_ids *first = wave->ids;
    uint32_t later = workgroup->started - 1 - *turn;
    worker->wave = wave;
    wave->last_ids = first + later - (later && workgroup->neighbour_count);
    enum exit exit = run_compiled(worker, wave);
    wave->last_ids = NULL;
    uint32_t ended = wave->ids - first;
    *turn += ended;
    workgroup->live -= ended;
    worker->work += ended * ENTRY_WORK;
    workgroup->waves[first->number] = NULL;
    workgroup->waves[wave->ids->number] = wave;
    return wave_finish_turn(worker, wave, exit);
}

/* The record of a wave that runs straight to its end, as most do, serves the next one. */
static bool start_waves(struct worker *worker, struct workgroup *workgroup)
{
    const struct start start = start_of(workgroup, worker->dispatch);
    const struct version *version = version_at_start(workgroup);
    workgroup->started = start.waves;
    if (version && version->header->has_barrier) { /* they start as if from one */
        for (uint32_t i = 0; i < start.waves; i++) {
            (workgroup->waves[i] = start_wave(worker, &start, i))->at_barrier = true;
            OBSERVE(unit_entered, workgroup->waves[i], EXIT_NEXT);
        }
        return false;
    }
    bool has_yielded = false, may_loop = version && differ_only_in_ids(&start);
    for (uint32_t n = 0; n < start.waves; n++) {
        has_yielded |= prepare_turn(worker, workgroup, n);
        uint32_t i = wave_in_turn(workgroup, n);
        struct wave *wave = workgroup->waves[i] = start_wave(worker, &start, i);
        OBSERVE(wave_started, wave, i);
        OBSERVE(unit_entered, wave, EXIT_NEXT);
        enum exit exit =
            may_loop ? run_with_later_waves(worker, workgroup, wave, &n) : wave_run(worker, wave);
        has_yielded |= end_turn(worker, workgroup, wave, exit);
    }
    return let_neighbours_run(worker, workgroup) || has_yielded;
}

/* How far a waiting wave has come since the barrier, in the order of the code and round a loop. */
static uint64_t lead(const struct workgroup *workgroup, const struct wave *wave)
{
    return wave->patience ? 1 + (uint64_t)(wave->block - workgroup->after_barrier) : 0;
}

static uint64_t least_lead(const struct workgroup *workgroup)
{
    uint64_t least = UINT64_MAX;
    for (uint32_t i = 0; i < workgroup->started; i++)
        if (workgroup->waves[i] && !workgroup->waves[i]->at_barrier)
            least = MIN(least, lead(workgroup, workgroup->waves[i]));
    return least;
}

INLINE bool resume_wave(struct worker *worker, struct workgroup *workgroup, struct wave *wave)
{
    return end_turn(worker, workgroup, wave, wave_run(worker, wave));
}

static bool may_go_on(struct worker *worker, struct wave *wave)
{
    if (wave->awaits == EXIT_GWS_TAKE)
        return gws_grants(worker, wave->scalars[TARGET + 1], wave->scalars[TARGET]);
    return !wave->awaits || barrier_lets_pass(wave, wave->awaits);
}

/* Of the waves that are not at the barrier, runs those that are furthest behind. */
static bool resume_waves(struct worker *worker, struct workgroup *workgroup)
{
    bool has_yielded = false;
    SCHEDULE(order_waves, workgroup);
    uint64_t least = least_lead(workgroup);
    for (uint32_t n = 0; n < workgroup->started; n++) {
        has_yielded |= prepare_turn(worker, workgroup, n);
        struct wave *wave = workgroup->waves[wave_in_turn(workgroup, n)];
        if (!wave || wave->at_barrier || lead(workgroup, wave) > least)
            continue;
        workgroup->waiting -= wave->patience != 0;
        if (!may_go_on(worker, wave))
            has_yielded = worker->has_slept = true;
        else
            has_yielded |= resume_wave(worker, workgroup, wave);
    }
    return let_neighbours_run(worker, workgroup) || has_yielded;
}

/* Whether all waves are there, in their usual order and in one compiled version. */
static bool are_in_step(const struct workgroup *workgroup)
{
    if (observer.holds_back || scheduler.order_waves || workgroup->live != workgroup->started)
        return false;
    const struct version *version = workgroup->waves[0]->version;
    for (uint32_t i = 1; i < workgroup->started; i++)
        if (workgroup->waves[i]->version != version)
            return false;
    return version;
}

/* The waves pass the turn round, barrier after barrier, until one has to leave the compiled code.
 * Gives that wave's turn, and in `exit` why it pauses or that it has ended. */
static uint32_t run_in_step(struct worker *worker, struct workgroup *workgroup, enum exit *exit)
{
    struct wave **waves = workgroup->waves, *wave = waves[wave_in_turn(workgroup, 0)];
    uint32_t count = workgroup->started, spent = 0;
    for (uint32_t i = 0; i < count; i++) {
        waves[i]->follower = waves[i + 1 == count ? 0 : i + 1];
        waves[i]->leader = wave;
        waves[i]->paused_at = 0;
        spent += waves[i]->budget;
    }
    if (observer.barrier_reached) /* it has to hear of the next one */
        waves[0]->follower = NULL;
    worker->wave = wave;
    *exit = wave->version->run(wave, wave->resumed_at = wave->block);
    wave = worker->wave;
    for (uint32_t i = 0; i < count; i++) {
        waves[i]->follower = NULL;
        spent -= waves[i]->budget;
        if (waves[i] != wave && waves[i]->block == BLOCK_ENDED)
            end_wave(worker, workgroup, waves[i]);
    }
    uint32_t turn = (wave->ids->number ?: count) - 1;
    for (uint32_t i = 1; i <= turn; i++)
        if (waves[i] && waves[i]->paused_at)
            note_pause(workgroup, waves[i], EXIT_CATCH_UP);
    credit_work(worker, wave, spent);
    workgroup->after_barrier = wave->resumed_at;
    *exit = wave_finish_turn(worker, wave, *exit);
    return turn;
}

static bool pass_barrier(struct worker *worker, struct workgroup *workgroup)
{
    bool has_yielded = false;
    uint32_t n = 0;
    OBSERVE(barrier_reached, workgroup);
    SCHEDULE(order_waves, workgroup);
    if (are_in_step(workgroup)) {
        enum exit exit;
        n = run_in_step(worker, workgroup, &exit);
        struct wave *wave = workgroup->waves[wave_in_turn(workgroup, n++)];
        has_yielded = end_turn(worker, workgroup, wave, exit);
    }
    for (uint32_t count = workgroup->started; n < count && workgroup->live; n++) {
        has_yielded |= prepare_turn(worker, workgroup, n);
        struct wave *wave = workgroup->waves[wave_in_turn(workgroup, n)];
        if (wave) {
            workgroup->after_barrier = wave->block;
            has_yielded |= resume_wave(worker, workgroup, wave);
        }
    }
    return let_neighbours_run(worker, workgroup) || has_yielded;
}

static void lose_patience(struct workgroup *workgroup)
{
    for (uint32_t i = 0; workgroup->waiting && i < workgroup->started; i++) {
        struct wave *wave = workgroup->waves[i];
        if (wave && !wave->at_barrier && wave->patience)
            workgroup->waiting -= !--wave->patience;
    }
}

bool workgroup_run(struct worker *worker, struct workgroup *workgroup)
{
    worker->workgroup = workgroup;
    lose_patience(workgroup);
    bool has_yielded =
        workgroup->started ? resume_waves(worker, workgroup) : start_waves(worker, workgroup);
    /* If no wave has yielded and none waits, then all that are left have reached the barrier. */
    while (!has_yielded && workgroup->live)
        has_yielded =
            workgroup->waiting ? resume_waves(worker, workgroup) : pass_barrier(worker, workgroup);
    if (workgroup->is_recorded)
        traces_end_path(worker, !has_yielded);
    worker->did_work |= !has_yielded;
    return !has_yielded;
}
