/* Running one wave: the first tier's loop, and the moves between tiers and between units. */
#include "running.h"

enum {
    JUMP_COST = 16,
    DEOPTIMIZATION_COST = 40,
    ENOUGH_RUNS = 4096, /* beyond that, counting each would only make the workers contend */
    SAMPLE = 16,
};

__thread struct worker *current_worker;

void dispatch_fail(struct dispatch *dispatch, struct report report)
{
    if (!atomic_exchange(&dispatch->is_stopped, true)) {
        report.kernel_object = dispatch->report.kernel_object;
        dispatch->report = report;
        dispatch->has_report = true;
    }
}

void wave_fail(enum fault fault, uint64_t address)
{
    lane_fail(fault, address, NO_LANE);
}

void lane_fail(enum fault fault, uint64_t address, uint32_t lane)
{
    struct worker *worker = current_worker;
    const struct wave *wave = worker->wave;
    uint32_t later = wave->is_workgroup ? wave->pc >> PC_WAVE_SHIFT : 0;
    struct report report = {fault, .wave = wave->ids->number + later, .lane = lane,
                            .pc = wave->entry + wave->pc - (later << PC_WAVE_SHIFT),
                            .address = address};
    memcpy(report.workgroup, worker->workgroup->id, sizeof report.workgroup);
    OBSERVE(wave_failed, worker->wave, &report);
    worker->wave = NULL;
    dispatch_fail(worker->dispatch, report);
    siglongjmp(worker->on_failure, 1);
}

/* Every access of a kernel's has been checked, so a fault anywhere else is not the kernel's. */
bool wave_catch_fault(const siginfo_t *info)
{
    if (!current_worker || !current_worker->wave)
        return false;
    if (!pages_explain_fault((uintptr_t)info->si_addr))
        fatal("this is a bug in Pumice, and not in the kernel: a worker faulted at address %p",
              info->si_addr);
    wave_fail(FAULT_UNMAPPED, (uintptr_t)info->si_addr);
}

static bool is_full(const struct wave *wave)
{
    return (wave->scalars[EXEC] & (wave->size == 64 ? wave->scalars[EXEC + 1] : ~0u)) == ~0u;
}

/* `before` is the lanes that ran the block, and `after` those that go straight on. */
static void tally_block(struct block_tally *tally, uint64_t before, uint64_t after)
{
    tally->waves++;
    tally->lanes += __builtin_popcountll(before);
    tally->diverted += __builtin_popcountll(before & ~after);
    tally->splits += before & ~after && before & after;
}

/* What one more event adds to a count. A launch's first waves may be unlike the rest. */
static uint32_t weight(const struct worker *worker, uint32_t count)
{
    return count < ENOUGH_RUNS ? 1 : SAMPLE * (worker->heat < CREDIT_STEP / SAMPLE);
}

/* Gives EXIT_NEXT if the wave has moved to compiled code. After it has deoptimized, that has to
 * wait a block. */
static enum exit run_threaded(struct worker *worker, struct wave *wave, bool may_enter)
{
    struct variant *variant = wave->variant;
    const struct unit *unit = variant->unit;
    for (;; may_enter = true) {
        if (worker->workgroup->is_recorded) {
            traces_note_block(worker, wave);
            may_enter = false;
        }
        struct version *version = atomic_load_explicit(&variant->version, memory_order_acquire);
        bool has_entry = version && may_enter && !wave->is_tainted &&
                         version->entries[wave->block].enterable && !OBSERVE(holds_back, wave);
        if (has_entry && version_enter(version, wave))
            return EXIT_NEXT;
        struct block_profile *profile = &variant->blocks[wave->block];
        uint32_t runs = weight(worker, profile->runs);
        if (runs) {
            profile->runs += runs;
            profile->partial += runs * !is_full(wave);
            profile->refused += runs * has_entry;
        } else if (!profile->partial && !is_full(wave)) {
            profile->partial = 1; /* such as the end of a long loop */
        }
        const struct block *block = &unit->blocks[wave->block];
        const struct op *op = &unit->ops[block->first], *end = op + block->count;
        uint64_t exec = wave->tallies ? wave_exec(wave) : 0;
        enum exit exit;
        __typeof__(observer.run_op) observed = observer.run_op;
        do {
            wave->pc = op->offset;
            exit = (observed ? observed : op->run)(wave, op);
        } while (!exit && ++op < end);

        if (wave->tallies)
            tally_block(&wave->tallies[wave->block], exec,
                        exit == EXIT_BRANCH ? 0 : wave_exec(wave));
        if ((worker->heat += block->cost) > CREDIT_STEP) {
            variant_heat(variant, CREDIT_STEP);
            worker->heat %= CREDIT_STEP;
        }
        wave->block = exit == EXIT_BRANCH ? block->target : block->next;
        const struct block *next = &unit->blocks[wave->block];
        wave->budget -= block->count + (next <= block && next->polls ? POLL_COST : 0);
        if (exit > EXIT_BRANCH)
            return exit;
        if (next->awaits_others)
            return EXIT_CATCH_UP;
        if (wave->budget <= 0)
            return EXIT_YIELD;
    }
}

/* What is left to do after compiled code has deoptimized or yielded. */
static void account(struct worker *worker, struct wave *wave, enum exit exit)
{
    struct variant *variant = wave->variant;
    worker->heat += exit == EXIT_DEOPTIMIZE ? DEOPTIMIZATION_COST : 0;
    if (exit == EXIT_DEOPTIMIZE && wave->guard_site >= 0) {
        uint32_t *failures = &variant->guard_failures[wave->guard_site];
        if (weight(worker, *failures))
            *failures += weight(worker, *failures);
    }
    if (exit == EXIT_DEOPTIMIZE || (exit == EXIT_YIELD && wave->version != variant->version) ||
        ((exit == EXIT_YIELD || exit == EXIT_SLEEP) && OBSERVE(holds_back, wave)))
        version_leave(wave);
}

static const struct jump_target *load(struct worker *worker, struct code_key key)
{
    int error;
    worker->note_waiting(1);
    const struct jump_target *target = code_find(&worker->jumps, key, &error);
    worker->note_waiting(-1);
    if (!target)
        wave_fail(error == -EFAULT ? FAULT_NO_CODE : FAULT_TRANSLATION, key.address);
    return target;
}

static void jump(struct worker *worker, struct wave *wave)
{
    const uint32_t *scalars = wave->scalars;
    struct code_key key = {
        .address = (uint64_t)scalars[TARGET + 1] << 32 | scalars[TARGET],
        .gpu_id = wave->variant->unit->key.gpu_id,
        .wave_size = wave->size,
        .mode = scalars[ROUNDING] | scalars[DENORMALS] << 4 | scalars[MODE_FLAGS],
    };
    const struct jump_target *target = code_look_up(&worker->jumps, key) ?: load(worker, key);
    struct variant *home = worker->dispatch->variant;
    wave->variant = target->unit == home->unit ? home : variant_find(target->unit, &no_layout);
    wave->version = NULL;
    wave->entry = target->unit->key.address;
    wave->block = target->block;
}

/* A wave that has called the host holds one of a few packets, which would run out if other waves
 * started meanwhile. So its first loop of sleeps is spent here. */
static bool waits_for_host(struct worker *worker, const struct wave *wave)
{
    if (worker->caller != wave)
        return false;
    if (worker->call_block == UINT32_MAX)
        worker->call_block = wave->block;
    uint64_t waited = nanoseconds() - worker->called_at;
    if (worker->call_block != wave->block || waited > SECOND || worker->dispatch->is_stopped) {
        worker->caller = NULL;
        return false;
    }
    nanosleep(&(struct timespec){.tv_nsec = 5 * MICROSECOND + waited / 4}, NULL);
    return true;
}

enum exit wave_go_on(struct worker *worker, struct wave *wave, enum exit exit)
{
    for (;;) {
        if (wave->version)
            account(worker, wave, exit);
        if (exit == EXIT_YIELD && wave->variant->unit->blocks[wave->block].polls)
            return EXIT_SLEEP; /* so that the workgroups that it waits for are started */
        if (exit == EXIT_END || exit == EXIT_BARRIER || exit == EXIT_YIELD ||
            exit == EXIT_AWAIT_NEIGHBOURS)
            return exit;
        if (exit == EXIT_SLEEP && !waits_for_host(worker, wave))
            return exit;
        if (exit == EXIT_JUMP || exit == EXIT_CALL) {
            OBSERVE(wave_jumped, wave, exit,
                    (uint64_t)wave->scalars[TARGET + 1] << 32 | wave->scalars[TARGET]);
            jump(worker, wave);
            OBSERVE(unit_entered, wave, exit);
            if ((wave->budget -= JUMP_COST) <= 0)
                return EXIT_YIELD;
        } else if (exit == EXIT_CATCH_UP) {
            /* A shuffled workgroup is meant to show its races. */
            if (!worker->workgroup->seed || --wave->budget <= 0)
                return exit;
        } else if (exit == EXIT_INTERRUPT) {
            events_fire_mailboxes();
            worker->caller = wave;
            worker->called_at = nanoseconds();
            worker->call_block = UINT32_MAX;
        } else if (exit == EXIT_GWS_INIT) {
            gws_init(worker, wave->scalars[TARGET + 1], wave->scalars[TARGET]);
        } else if (exit == EXIT_GWS_BARRIER) {
            gws_arrive(worker, wave->scalars[TARGET + 1], wave->scalars[TARGET]);
            return EXIT_SLEEP;
        } else if (exit == EXIT_GWS_GIVE) {
            gws_give(worker, wave->scalars[TARGET + 1], wave->scalars[TARGET]);
        } else if (exit == EXIT_GWS_TAKE) {
            wave->scalars[TARGET] = gws_take(worker, wave->scalars[TARGET + 1]);
            return exit;
        } else if (exit == EXIT_NAMED_BARRIER || exit == EXIT_CLUSTER_BARRIER) {
            if (!barrier_lets_pass(wave, exit))
                return exit;
            if ((wave->budget -= JUMP_COST) <= 0)
                return EXIT_YIELD;
        } else if (exit == EXIT_TRAP || exit == EXIT_UNSUPPORTED) {
            wave_fail(exit == EXIT_TRAP ? FAULT_TRAP : FAULT_INSTRUCTION, 0);
        }
        exit = wave->version ? run_compiled(worker, wave)
                             : run_threaded(worker, wave, exit != EXIT_DEOPTIMIZE);
    }
}
