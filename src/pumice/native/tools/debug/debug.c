/* The debugger as an observer: which waves gdb may want to stop, and why they stop. It stands in
 * front of the checker, if that runs too. */
#include "debug.h"

/* So many of a unit's instructions run in the first tier, where a fault shows every variable. */
enum { FIRST_INSTRUCTIONS = 2000000, BUCKETS = 256 };

struct known_unit {
    uint64_t address, instructions, changes;
    bool has_breakpoint;
    struct known_unit *next;
};

static struct observer behind;
static const struct dispatch *stepped; /* it has met a breakpoint since they last changed */
static struct workgroup *at_barrier;

static struct known_unit *known(const struct unit *unit)
{
    static struct known_unit *buckets[BUCKETS];
    struct known_unit **link = &buckets[unit->key.address / 4 % (BUCKETS - 1)];
    while (*link && (*link)->address != unit->key.address)
        link = &(*link)->next;
    if (!*link)
        *(*link = allocate(sizeof **link)) = (struct known_unit){unit->key.address, .changes = ANY};
    if ((*link)->changes != pumice_debug.changes) {
        uint64_t start = unit->key.address + unit->header->code_offset;
        (*link)->changes = pumice_debug.changes;
        (*link)->has_breakpoint = has_breakpoint(start, start + unit->header->code_size);
    }
    return *link;
}

/* All of a launch is stepped from its first breakpoint on, since `next` may lead out of a unit. */
static bool is_stepped(const struct wave *wave)
{
    static uint64_t changes;
    if (changes != pumice_debug.changes)
        stepped = NULL, changes = pumice_debug.changes;
    bool is_wanted = !pumice_debug.are_all_tied;
    for (size_t i = 0; !is_wanted && i < pumice_debug.tie_count; i++)
        is_wanted = is_workgroup(pumice_debug_ties[i].workgroup);
    if (is_wanted && known(wave->variant->unit)->has_breakpoint)
        stepped = current_worker->dispatch;
    return is_wanted && stepped == current_worker->dispatch;
}

static bool holds_back(struct wave *wave)
{
    struct debugged_wave *its = wave->debugged;
    bool holds = stub_for(wave->entry) &&
                 (is_stepped(wave) || pumice_debug.must_pause || pumice_debug.watchpoint_count ||
                  known(wave->variant->unit)->instructions < FIRST_INSTRUCTIONS);
    its->was_compiled |= !holds;
    its->has_scratch &= holds;
    return holds;
}

static void start_dispatch(struct dispatch *dispatch)
{
    IF_SET(behind.dispatch_started, dispatch);
    stepped = stepped == dispatch ? NULL : stepped;
    pumice_debug.running++;
}

static void end_dispatch(struct dispatch *dispatch)
{
    IF_SET(behind.dispatch_ended, dispatch);
    pumice_debug.running--;
}

/* Code with a breakpoint runs its first wave first, since people expect to stop in thread 0. */
static void start_workgroup(struct dispatch *dispatch, struct workgroup *workgroup)
{
    IF_SET(behind.workgroup_started, dispatch, workgroup);
    bool may_stop = image_has_breakpoint(dispatch->kernel->kernel.entry);
    for (uint32_t turn = 0, count = workgroup->shape->waves; turn < count; turn++)
        workgroup->detours[turn] = may_stop ? turn ^ (turn + count - 1) % count : 0;
}

static void pass_barrier(struct workgroup *workgroup)
{
    at_barrier = workgroup;
    IF_SET(behind.barrier_reached, workgroup);
    at_barrier = NULL;
}

static void start_wave(struct wave *wave, uint32_t index)
{
    stack_start(wave, index);
    if (wave->version && holds_back(wave)) {
        wave->version = NULL;
        shape_write_ids(current_worker->workgroup->shape, index, wave->vectors);
    }
    IF_SET(behind.wave_started, wave, index);
}

static void follow_jump(struct wave *wave, enum exit exit, uint64_t target)
{
    if (wave->version && !stub_is_plain(wave->entry + wave->pc))
        stack_visit(wave, false);
    IF_SET(behind.wave_jumped, wave, exit, target);
}

/* The checker's probes are ops too, and share their instruction's place. */
static enum exit run_op(struct wave *wave, const struct op *op)
{
    const struct unit *unit = wave->variant->unit;
    uint64_t pc = wave->entry + wave->pc;
    if ((op == unit->ops || op[-1].offset != op->offset) && stub_for(pc)) {
        known(unit)->instructions++;
        bool may_stop = is_stepped(wave);
        if (may_stop || !stub_is_plain(pc))
            stack_visit(wave, may_stop);
        if (pumice_debug.must_pause) {
            pumice_debug.must_pause = false;
            stack_stop(wave, STOP_INTERRUPT, NULL, 0);
        }
        is_stepped(wave); /* gdb may have left a breakpoint here, to end a step */
    }
    enum exit exit = (behind.run_op ?: op->run)(wave, op);
    if (pumice_debug.watchpoint_count)
        watchpoints_check(wave);
    return exit;
}

static enum verdict watch(struct wave *wave, struct watched *it)
{
    if (it->how & WATCH_STORE && !(it->how & (WATCH_STATES | WATCH_IN_FLIGHT)) && !wave->version) {
        stack_note_store(wave, it);
        watchpoints_note_store(wave, it);
    }
    return behind.access ? behind.access(wave, it) : VERDICT_PERFORM;
}

static void stop_at_fault(struct wave *wave, const struct report *report)
{
    static const char *const reasons[] = {
        [FAULT_UNMAPPED] = "touched memory that is not mapped for the GPU",
        [FAULT_SCRATCH] = "stored past the end of its private memory",
        [FAULT_MISALIGNED] = "made a misaligned atomic access",
        [FAULT_NO_CODE] = "jumped to where there is no code",
        [FAULT_TRAP] = "trapped",
        [FAULT_INSTRUCTION] = "reached an instruction that is illegal, or that Pumice lacks",
    };
    pumice_debug.lane = report->lane == NO_LANE ? pumice_debug.lane : report->lane;
    if (report->fault < LENGTH(reasons))
        stack_stop(wave, STOP_FAULT, reasons[report->fault], report->address);
    IF_SET(behind.wave_failed, wave, report);
}

/* For a finding that is no running wave's. gdb has a breakpoint here. */
EXPORT __attribute__((noinline)) void pumice_debug_found(const char *text)
{
    __asm__ volatile("" ::"r"(text) : "memory");
}

static void stop_at_finding(const void *entry, const char *text)
{
    const uint32_t *id = ((const struct finding *)entry)->event.workitem;
    const uint64_t thread[3] = {id[0], id[1], id[2]};
    struct wave *wave = current_worker ? current_worker->wave : NULL;
    for (uint32_t i = 0; current_worker && at_barrier && i < at_barrier->started; i++)
        if (at_barrier->waves[i] && lane_of(at_barrier->waves[i], thread) >= 0)
            wave = at_barrier->waves[i];
    if (!wave || !stub_for(wave->entry + wave->pc)) {
        pumice_debug_found(text);
        return;
    }
    if (lane_of(wave, thread) >= 0)
        pumice_debug.lane = lane_of(wave, thread);
    stack_stop(wave, STOP_FINDING, text, 0);
}

void debugger_attach(void)
{
    behind = observer;
    observer.code_loaded = images_load;
    observer.finding_worded = stop_at_finding;
    observer.dispatch_started = start_dispatch;
    observer.dispatch_ended = end_dispatch;
    observer.workgroup_started = start_workgroup;
    observer.barrier_reached = pass_barrier;
    observer.wave_started = start_wave;
    observer.wave_jumped = follow_jump;
    observer.wave_failed = stop_at_fault;
    observer.holds_back = holds_back;
    observer.run_op = run_op;
    observer.access = watch;
}
