/* The checker as an observer: its state for each workgroup and wave, and barriers. */
#include "check.h"

static _Atomic bool has_runtime, has_foreign_queues;

static void note_foreign_queue(void)
{
    has_foreign_queues = true;
}

static void load_runtime(void **core, void **amd)
{
    hsa_load_runtime(amd);
    virtual_load_runtime(amd);
    order_load_runtime(core, amd);
    guards_start();
    has_runtime = true;
}

/* The thunk reserves address space and then fills it, and HIP maps managed memory at once. */
static void *address_for(size_t size, int protection)
{
    bool is_managed = hip_call && !strcmp(hip_call, "hipMallocManaged");
    return protection == PROT_NONE || is_managed ? heap_sparse_address(size) : NULL;
}

static void forget_managed(uint64_t address, uint64_t size)
{
    heap_remove_all(SOURCE_MANAGED, address, size);
}

/* The driver hears of each kernel once, so that a run that has checked nothing can say so. */
static void start_dispatch(struct dispatch *dispatch)
{
    static struct {
        uint64_t kernel_object, code_epoch;
    } announced[1021];
    if (!has_runtime && has_foreign_queues)
        lapse_report(LAPSE_NO_TOOL);
    order_start(dispatch);
    guards_count_launches(1);
    uint64_t kernel_object = dispatch->launch.kernel_object;
    __auto_type last = &announced[kernel_object % LENGTH(announced)];
    if (last->kernel_object == kernel_object && last->code_epoch == code_epoch())
        return;
    *last = (__typeof__(*last)){kernel_object, code_epoch()};
    struct span span = {.kernel_object = kernel_object, .gpu = dispatch->queue->setup.gpu};
    journal_write(ENTRY_SPAN, &span, sizeof span);
}

static void end_dispatch(struct dispatch *dispatch)
{
    order_end(dispatch);
    guards_count_launches(-1);
    accesses_judge();
    findings_flush();
    free(dispatch->observed);
}

static void retire_packet(struct queue *queue, uint64_t index, const struct packet_signals *signals)
{
    order_retire(queue, index, signals);
    epochs_retire(queue, index);
}

static void start_workgroup(struct dispatch *dispatch, struct workgroup *workgroup)
{
    const struct checked_dispatch *its = dispatch->observed;
    struct checked_workgroup *state = workgroup->observed;
    guards_enter_worker();
    if (!state) {
        state = workgroup->observed = allocate(sizeof *state);
        region_create(&state->lds, MAX_LDS, true);
    }
    const uint32_t *id = workgroup->id, *counts = dispatch->workgroups;
    state->serial = its->launch->first + id[0] + counts[0] * (id[1] + counts[1] * id[2]);
    state->step = state->barrier_step = state->put_off_count = 0;
    state->seen_at = state->acquired_at = state->has_stored = 0;
    state->waited = 0;
    state->counter = NULL;
    state->ended = state->ended_without_store = 0;
    wave_checks_start(&state->checks);
    state->lds.size = its->lds_size;
    state->lds.scanned = 0;
    state->lds.spoilt = UINT64_MAX;
    state->lds.stores.bound = state->lds.loads.bound = 0;
    state->lds.memory = memset(workgroup->lds, POISON, its->lds_size);
    if (dispatch->lds_size > its->lds_size) /* compiled code reads a stray load in place */
        memset(workgroup->lds + its->lds_size, 0, dispatch->lds_size - its->lds_size);
    memset(state->lds.states, UNWRITTEN, its->lds_size);
}

static void start_wave(struct wave *wave, uint32_t index)
{
    if (!wave->observed)
        wave->observed = allocate(sizeof(struct checked_wave));
    struct checked_wave *state = checked(wave);
    state->dispatch = current_worker->dispatch->observed;
    state->workgroup = current_worker->workgroup->observed;
    state->index = index;
    state->host_flag.place = NULL;
    state->stray_polls = 0;
    state->polled_count = state->scratch.known = state->request.lanes = state->polls_host = 0;
    state->identity = (uint64_t)state->workgroup->serial << STAMP_WORKGROUP | index << STAMP_WAVE;
    state->seen_at = state->acquired_at = state->has_seen_neighbour = state->has_polled = 0;
    wave->counters[COUNTER_WAITS] = wave->counters[COUNTER_RELEASES] =
        wave->counters[COUNTER_INVALIDATIONS] = 0;
    state->depth = state->must_redo = wave->is_tainted = false;
    state->has_stored = false;
    state->held = NULL;
}

static void follow_calls(struct wave *wave, enum exit exit, uint64_t target)
{
    struct checked_wave *state = checked(wave);
    size_t room = LENGTH(state->returns);
    if (exit == EXIT_CALL)
        state->returns[state->depth++ % room] = wave->entry + wave->pc + 4;
    else if (state->depth && (state->depth > room || state->returns[state->depth - 1] == target))
        state->depth--;
    if (exit == EXIT_CALL && !state->request.lanes && has_runtime)
        slabs_note_call(wave, target);
    else if (state->request.lanes && state->depth < state->request.depth)
        slabs_note_return(wave);
}

static void end_wave(struct wave *wave)
{
    struct checked_workgroup *state = checked(wave)->workgroup;
    if (checked(wave)->polled_count)
        flags_settle(wave, NULL);
    flags_catch_up(wave);
    state->ended = state->ended ? state->ended : checked(wave)->index + 1;
    redundant_end(wave);
}

/* A barrier ends its block, so a wave that waits there is already at the next. */
static uint64_t barrier_of(struct wave *wave)
{
    const struct unit *unit = wave->variant->unit;
    wave->pc = unit->ops[unit->blocks[wave->block].first - 1].offset;
    return wave->entry + wave->pc;
}

static void report_barrier(struct wave *waiting, uint32_t lane, struct event other)
{
    if (finding_is_new(PROBLEM_BARRIER, barrier_of(waiting), other.action))
        finding_report(&(struct finding){PROBLEM_BARRIER, .is_same_launch = true,
                                         .event = event_of(waiting, lane, ACTION_WAIT),
                                         .other = other});
}

static void check_arrival(struct wave *wave, struct wave *first, uint64_t all)
{
    uint64_t exec;
    memcpy(&exec, &wave->scalars[EXEC], sizeof exec);
    if (LIKELY(wave->variant == first->variant && wave->block == first->block && !(all & ~exec)))
        return;
    uint32_t lane = exec & all ? __builtin_ctzll(exec) : 0;
    /* A kernel has named barriers so that its waves can each run code of their own. */
    if (barrier_of(wave) != barrier_of(first) &&
        !current_worker->dispatch->kernel->kernel.named_barriers)
        report_barrier(first, 0, event_of(wave, lane, ACTION_WAIT));
    else if (all & ~exec)
        report_barrier(wave, lane, event_of(wave, __builtin_ctzll(all & ~exec), ACTION_SKIP));
}

static void pass_barrier(struct workgroup *workgroup)
{
    struct checked_workgroup *state = workgroup->observed;
    const struct shape *shape = workgroup->shape;
    uint64_t all = UINT64_MAX >> (64 - shape->wave_size);
    struct wave *first = NULL;
    for (uint32_t i = 0; i < shape->waves; i++) {
        struct wave *wave = workgroup->waves[i];
        if (wave)
            check_arrival(wave, first = first ?: wave,
                          i + 1 == shape->waves ? shape->last_exec : all);
    }
    flags_pass_barrier(workgroup);
    flights_pass_barrier(workgroup);
    if (state->ended) {
        uint64_t stamp = (uint64_t)state->serial << STAMP_WORKGROUP | (state->ended - 1)
                                                                          << STAMP_WAVE;
        struct event ended = event_from_history(stamp, 0, ACTION_END);
        ended.pcs[0] = 0;
        report_barrier(first, 0, ended);
    }
    state->step = state->barrier_step = MIN(state->step + 1, MOST_STEPS);
    state->put_off_count = 0;
    region_scan(&state->lds);
}

static void signal_barrier(struct wave *wave)
{
    flags_signal_barrier(wave);
    flights_signal(wave);
}

static void fail(struct wave *wave, const struct report *report)
{
    (void)wave, (void)report;
    updates_end();
    findings_flush();
    if (has_runtime) /* which may say nothing to the program, where the Python API raises */
        lapse_report(LAPSE_STOPPED);
}

static void lose_work(void)
{
    findings_flush();
    lapse_report(LAPSE_UNFINISHED);
}

__attribute__((destructor)) static void report_leaks(void)
{
    if (settings.tool == TOOL_CHECK_LEAKS) {
        heap_report_leaks();
        virtual_report_leaks();
    }
}

const struct observer checker = {
    .runtime_loaded = load_runtime,
    .foreign_queue_created = note_foreign_queue,
    .unmapped = forget_managed,
    .freed = graphs_note_free,
    .address_for = address_for,
    .dispatch_started = start_dispatch,
    .dispatch_ended = end_dispatch,
    .packet_retired = retire_packet,
    .work_lost = lose_work,
    .workgroup_started = start_workgroup,
    .barrier_reached = pass_barrier,
    .lds_loads = lds_pass_loads,
    .barrier_signalled = signal_barrier,
    .barrier_passed = flags_see_barrier,
    .wave_started = start_wave,
    .wave_jumped = follow_calls,
    .wave_ended = end_wave,
    .wave_failed = fail,
    .run_op = shadows_run_op,
    .access = check_access,
    .updated = updates_end,
    .note = take_note,
};
