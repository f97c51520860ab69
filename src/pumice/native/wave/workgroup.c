/* A workgroup's life on its worker: its LDS, the start of its waves, and their barriers. */
#include "running.h"

enum { PATIENCE = 3 }; /* a wave that yields this often may be waiting for the one that is ahead */
enum { IN_TTMPS = TTMP8, USUAL_SGPRS = 24 /* that a wave can start with, before gfx12 */ };

#define UPDATE(place, value)                                                                       \
    do {                                                                                           \
        __typeof__(place) wanted = (value);                                                        \
        if ((place) != wanted)                                                                     \
            (place) = wanted;                                                                      \
    } while (0)

struct observer observer;
struct scheduler scheduler;
struct counters *counters;

/* Little of it is ever touched, and a card holds thousands of waves. */
static void *map_sparse(size_t size)
{
    void *memory = map_pages(size);
    madvise(memory, size, MADV_NOHUGEPAGE);
    return memory;
}

/* Waves copy this in wide pieces. A load of that kind has to wait for narrow stores to it, and
 * those for all of the last wave's. So only what differs from the last workgroup is written. */
static void prepare_start(struct workgroup *workgroup, const struct dispatch *dispatch)
{
    const struct kernel *kernel = &dispatch->kernel->kernel;
    struct version *version =
        atomic_load_explicit(&dispatch->variant->version, memory_order_acquire);
    bool has_ramps = workgroup->shape == &dispatch->shape && dispatch->shape.layout.count;
    struct wave *model = (void *)workgroup->first_fields;
    UPDATE(model->entry, dispatch->variant->unit->key.address);
    UPDATE(model->lds, workgroup->lds);
    UPDATE(model->variant, dispatch->variant);
    UPDATE(model->version, version && version->starts_plainly && has_ramps ? version : NULL);
    UPDATE(model->lds_size, dispatch->lds_size);
    UPDATE(model->scratch_size, dispatch->scratch_size);
    UPDATE(model->size, kernel->wave_size);
    UPDATE(model->block, dispatch->entry_block);
    UPDATE(model->budget, wave_budget(current_worker));
    UPDATE(workgroup->mode[0], kernel->mode & 15);
    UPDATE(workgroup->mode[1], kernel->mode >> 4 & 15);
    UPDATE(workgroup->mode[2], kernel->mode & ~0xFFu);
}

/* One at a time, as they were stored. */
INLINE void copy_id(uint32_t to[3], const volatile uint32_t from[3])
{
    to[0] = from[0], to[1] = from[1], to[2] = from[2];
}

/* The card deals workgroups to its XCCs in turn. */
static uint32_t xcc_of(const struct dispatch *dispatch, const uint32_t id[3])
{
    const uint32_t *counts = dispatch->workgroups;
    return (id[0] + counts[0] * (id[1] + (uint64_t)counts[1] * id[2])) % dispatch->xccs;
}

struct workgroup *workgroup_create(struct worker *worker, struct dispatch *dispatch,
                                   const uint32_t id[3])
{
    struct workgroup *workgroup = worker->free_workgroups;
    if (workgroup) {
        worker->free_workgroups = workgroup->next;
    } else {
        workgroup = map_sparse(sizeof *workgroup);
        workgroup->lds = (char *)map_sparse(MAX_LDS + 2 * LDS_MARGIN) + LDS_MARGIN;
    }
    /* Compiled code reads out of range in place, and must find zeros there. */
    if (workgroup->lds_used > dispatch->lds_size)
        memset(workgroup->lds + dispatch->lds_size, 0, workgroup->lds_used - dispatch->lds_size);
    workgroup->lds_used = dispatch->lds_size;
    /* A masked load is very slow if its inactive lanes lie in a page that was never touched. */
    const volatile char *lds = workgroup->lds;
    (void)lds[-1], (void)lds[dispatch->lds_size];

    const struct kernel *kernel = &dispatch->kernel->kernel;
    copy_id(workgroup->id, id);
    SCHEDULE(choose_workgroup, dispatch, workgroup);
    copy_id(workgroup->cluster_id, workgroup->id);
    workgroup->place_in_cluster = 0;
    if (dispatch->clusters)
        cluster_enter(dispatch, workgroup);
    workgroup->xcc = dispatch->xccs > 1 ? xcc_of(dispatch, workgroup->id) : 0;
    uint32_t size[3];
    const volatile uint32_t *own_id = workgroup->id; /* one at a time, as they were stored */
    bool is_whole = true;
    for (int axis = 0; axis < 3; axis++) {
        uint32_t whole = dispatch->shape.size[axis];
        size[axis] = MIN(whole, dispatch->launch.grid[axis] - own_id[axis] * whole);
        is_whole &= size[axis] == whole;
    }
    if (!is_whole)
        shape_compute(&workgroup->edge, size, kernel);
    workgroup->shape = is_whole ? &dispatch->shape : &workgroup->edge;
    workgroup->next = NULL;
    workgroup->started = workgroup->waiting = workgroup->after_barrier = 0;
    workgroup->live = workgroup->shape->waves;
    prepare_start(workgroup, dispatch);
    SCHEDULE(order_waves, workgroup);
    OBSERVE(workgroup_started, dispatch, workgroup);
    return workgroup;
}

/* The record that was last used is the one most likely to be in the cache. */
static struct wave *take_wave(struct worker *worker, uint64_t scratch)
{
    struct wave *wave = worker->free_waves;
    if (wave) {
        worker->free_waves = wave->next_free;
    } else {
        /* Page-aligned records would all fall into the same sets of the cache. */
        size_t colour = worker->waves_made++ * 17 % 64 * 64;
        wave = map_sparse(sizeof *wave + colour) + colour;
        wave->runs = runs_of_thread();
        wave->running = &worker->wave;
    }
    if (wave->scratch_capacity < scratch) {
        if (wave->scratch)
            munmap(wave->scratch, wave->scratch_capacity);
        wave->scratch = map_sparse(scratch);
        wave->scratch_capacity = scratch;
    }
    return wave;
}

static void release_wave(struct worker *worker, struct wave *wave)
{
    if (wave->counters[0] | wave->counters[1]) {
        for (int i = 0; i < 2 && !worker->dispatch->kernel->kernel.is_internal; i++)
            __atomic_fetch_add(&counters->hooks[i], wave->counters[i], __ATOMIC_RELAXED);
        wave->counters[0] = wave->counters[1] = 0;
    }
    wave->follower = NULL; /* after a fault */
    wave->next_free = worker->free_waves;
    worker->free_waves = wave;
}

/* What a workgroup's waves start with. As a local, it is not read again after each store. */
struct start {
    const struct workgroup *workgroup;
    const struct shape *shape;
    const uint32_t *sgprs;
    uint32_t info_sgpr, id_sgprs[3], waves;
    uint64_t exec;
};

INLINE struct start start_of(const struct workgroup *workgroup, const struct dispatch *dispatch)
{
    const struct kernel *kernel = &dispatch->kernel->kernel;
    return (struct start){
        .workgroup = workgroup,
        .shape = workgroup->shape,
        .sgprs = dispatch->sgprs,
        .info_sgpr = kernel->has_ids_in_ttmps ? IN_TTMPS : kernel->workgroup_info,
        .id_sgprs = {kernel->workgroup_id[0], kernel->workgroup_id[1], kernel->workgroup_id[2]},
        .waves = workgroup->shape->waves,
        .exec = UINT64_MAX >> (64 - kernel->wave_size),
    };
}

INLINE void start_wave(struct wave *restrict wave, const struct start *start, uint32_t index)
{
    const struct workgroup *workgroup = start->workgroup;
    memcpy(wave, workgroup->first_fields, sizeof workgroup->first_fields);
    uint32_t *scalars = memcpy(wave->scalars, start->sgprs, 4 * USUAL_SGPRS);
    scalars[start->info_sgpr] =
        (uint32_t)(index == 0) << INFO_FIRST_SHIFT | index << INFO_WAVE_SHIFT | start->waves;
    /* Before gfx12, for s_get_waveid_in_workgroup and XCC_ID. */
    scalars[TTMP8] = index << WAVE_NUMBER_SHIFT | workgroup->xcc;
    if (start->info_sgpr == IN_TTMPS) {
        memcpy(scalars + USUAL_SGPRS, start->sgprs + USUAL_SGPRS, 4 * (NO_SGPR - USUAL_SGPRS));
        scalars[TTMP6] = workgroup->place_in_cluster;
        scalars[TTMP7] = workgroup->cluster_id[2] << 16 | (uint16_t)workgroup->cluster_id[1];
        scalars[TTMP9] = workgroup->cluster_id[0];
    }
    for (int axis = 0; axis < 3; axis++)
        scalars[start->id_sgprs[axis]] = workgroup->id[axis];
    uint64_t exec = index + 1 == start->waves ? start->shape->last_exec : start->exec;
    memcpy(&scalars[EXEC], &exec, sizeof exec);
    memcpy(&scalars[ROUNDING], workgroup->mode, sizeof workgroup->mode);
    if (((const struct wave *)workgroup->first_fields)->version)
        for (int n = 0; n < 3; n++)
            scalars[RAMPS + RAMP_REGISTERS * n] = start->shape->bases[index][n];
    else
        shape_write_ids(start->shape, index, wave->vectors);
}

/* Take note of why a wave has paused, and say whether the workgroup should now yield. */
INLINE bool pause_wave(struct worker *worker, struct wave *wave, enum exit exit)
{
    wave->at_barrier = exit == EXIT_BARRIER;
    if (!wave->at_barrier) {
        wave->awaits = exit == EXIT_GWS_TAKE || exit >= EXIT_NAMED_BARRIER ? exit : 0;
        wave->patience = exit == EXIT_CATCH_UP ? PATIENCE : 0;
        worker->workgroup->waiting += exit == EXIT_CATCH_UP;
    }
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

/* Waves that run straight to their end, as most do, all use one record. */
static bool start_waves(struct worker *worker, struct workgroup *workgroup)
{
    const struct shape *shape = workgroup->shape;
    const struct start start = start_of(workgroup, worker->dispatch);
    uint64_t scratch = (uint64_t)worker->dispatch->scratch_size * shape->wave_size;
    struct wave *wave = NULL;
    bool has_yielded = false;
    for (uint32_t n = 0, count = workgroup->started = shape->waves; n < count; n++) {
        uint32_t i = wave_in_turn(workgroup, n);
        workgroup->waves[i] = wave = wave ? wave : take_wave(worker, scratch);
        wave->last_addresses = worker->last_addresses[i];
        start_wave(wave, &start, i);
        OBSERVE(wave_started, wave, i);
        OBSERVE(unit_entered, wave, EXIT_NEXT);
        enum exit exit = wave_run(worker, wave);
        if (exit == EXIT_END) {
            OBSERVE(wave_ended, wave);
            workgroup->waves[i] = NULL;
            workgroup->live--;
        } else {
            has_yielded |= pause_wave(worker, wave, exit);
            wave = NULL;
        }
    }
    if (wave)
        release_wave(worker, wave);
    return has_yielded;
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

/* Pauses or ends a wave, and says whether the workgroup should now yield. */
INLINE bool end_turn(struct worker *worker, struct workgroup *workgroup, struct wave **slot,
                     enum exit exit)
{
    struct wave *wave = *slot;
    if (exit != EXIT_END)
        return pause_wave(worker, wave, exit);
    OBSERVE(wave_ended, wave);
    release_wave(worker, wave);
    *slot = NULL;
    workgroup->live--;
    return false;
}

INLINE bool resume_wave(struct worker *worker, struct workgroup *workgroup, struct wave **slot)
{
    return end_turn(worker, workgroup, slot, wave_run(worker, *slot));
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
        struct wave **slot = &workgroup->waves[wave_in_turn(workgroup, n)], *wave = *slot;
        if (!wave || wave->at_barrier || lead(workgroup, wave) > least)
            continue;
        workgroup->waiting -= wave->patience != 0;
        if (!may_go_on(worker, wave))
            has_yielded = worker->has_slept = true;
        else
            has_yielded |= resume_wave(worker, workgroup, slot);
    }
    return has_yielded;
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
    uint32_t count = workgroup->started, turn = 0, spent = 0;
    for (uint32_t i = 0; i < count; i++) {
        waves[i]->follower = waves[i + 1 == count ? 0 : i + 1];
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
        turn = waves[i] == wave ? (i ?: count) - 1 : turn;
    }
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
        has_yielded =
            end_turn(worker, workgroup, &workgroup->waves[wave_in_turn(workgroup, n++)], exit);
    }
    for (uint32_t count = workgroup->started; n < count; n++) {
        struct wave **slot = &workgroup->waves[wave_in_turn(workgroup, n)];
        if (*slot) {
            workgroup->after_barrier = (*slot)->block;
            has_yielded |= resume_wave(worker, workgroup, slot);
        }
    }
    return has_yielded;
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
    worker->did_work |= !has_yielded;
    return !has_yielded;
}

void workgroup_release(struct worker *worker, struct workgroup *workgroup)
{
    for (uint32_t i = 0; workgroup->live && i < workgroup->started; i++) {
        if (workgroup->waves[i])
            release_wave(worker, workgroup->waves[i]);
        workgroup->waves[i] = NULL;
    }
    if (workgroup->barriers.is_in_use)
        barriers_end(&workgroup->barriers);
    workgroup->next = worker->free_workgroups;
    worker->free_workgroups = workgroup;
}
