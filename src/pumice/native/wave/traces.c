/* Workgroup traces: trying those that there are, and recording paths for new ones. */
#include "records.h"

enum { MOST_SKIPS = 63, CACHED = 32 << 20 /* a result that a cache may still hold is smaller */ };
/* The instructions of a path, and of each of its waves. Longer ones would gain little. */
enum { LONGEST_PATH = 4096, LONGEST_WAVE = 400 };

_Static_assert(offsetof(struct shape, waves) == 4 * SHAPE_WORDS, "the words that it starts with");
_Static_assert(TRACE_PREFETCHERS <= MAX_WAVES * PREFETCHERS, "a trace takes those of its waves");

static bool has_plain_waves(const struct dispatch *dispatch, const struct workgroup *workgroup)
{
    const struct kernel *kernel = &dispatch->kernel->kernel;
    bool is_watched = observer.workgroup_started || observer.unit_entered || scheduler.order_waves;
    return !is_watched && workgroup->shape == &dispatch->shape && dispatch->shape.layout.count &&
           !dispatch->clusters && (kernel->has_ids_in_ttmps || kernel->workgroup_info == NO_SGPR);
}

/* The first wave's record stands for all, and the workgroup for those that follow it along x. */
static uint32_t run_trace(struct worker *worker, struct workgroup *workgroup,
                          const struct workgroup_trace *trace, uint32_t most)
{
    const struct dispatch *dispatch = worker->dispatch;
    const struct start start = start_of(workgroup, dispatch);
    struct wave *wave = worker->wave = workgroup->waves[0] = start_wave(worker, &start, 0);
    uint32_t *id = &wave->scalars[start.info_sgpr == IN_TTMPS ? TTMP9 : start.id_sgprs[0]];
    uint32_t taken = 0;
    wave->is_workgroup = true;
    wave->last_addresses = (uint64_t *)worker->last_addresses;
    wave->streams = (double)dispatch->total * trace->header->stored >= CACHED;
    workgroup->started = 1; /* so that a fault releases it */
    while (trace->run(wave) == EXIT_END) {
        worker->traced++;
        if (++taken == most || dispatch->is_stopped)
            break;
        *id = wave->scalars[start.id_sgprs[0]] = ++workgroup->id[0];
        uint32_t xcc = wave->scalars[TTMP8] + 1; /* the wave's number there is zero */
        wave->scalars[TTMP8] = xcc < dispatch->xccs ? xcc : 0;
    }
    if (wave->streams) /* such stores are not ordered with later ones */
        __builtin_ia32_sfence();
    workgroup->started = 0;
    workgroup->waves[0] = worker->wave = NULL;
    release_wave(worker, wave);
    return taken;
}

static bool suits(const struct trace_header *header, const struct dispatch *dispatch)
{
    return !memcmp(header->shape, &dispatch->shape, sizeof header->shape);
}

/* The one that took the last workgroup goes first. */
static uint32_t run_any(struct worker *worker, struct workgroup *workgroup, uint32_t most)
{
    const struct variant *variant = worker->dispatch->variant;
    uint32_t count = atomic_load_explicit(&variant->trace_count, memory_order_acquire), taken;
    for (uint32_t tries = count; tries--; worker->trace++) {
        worker->trace = worker->trace < count ? worker->trace : 0;
        const struct workgroup_trace *trace = &variant->traces[worker->trace];
        if (suits(trace->header, worker->dispatch) &&
            (taken = run_trace(worker, workgroup, trace, most)))
            return taken;
    }
    return 0;
}

static void start_path(struct worker *worker, struct workgroup *workgroup)
{
    ((struct wave *)workgroup->first_fields)->version = NULL;
    workgroup->is_recorded = true;
    worker->path.length = worker->path.instructions = 0;
}

/* After failures in a row, more and more workgroups go without trying. */
uint32_t traces_run(struct worker *worker, struct workgroup *workgroup, uint64_t most)
{
    struct dispatch *dispatch = worker->dispatch;
    bool is_eager = settings.tier == TIER_TRACED;
    if (!has_plain_waves(dispatch, workgroup))
        return 0;
    worker->workgroup = workgroup;
    if (dispatch->variant->trace_count) {
        if (worker->skips) {
            worker->skips--;
            worker->untraced++;
            return 0;
        }
        uint32_t whole = dispatch->launch.grid[0] / dispatch->launch.size[0];
        uint32_t taken = run_any(worker, workgroup, MIN(most, whole - workgroup->id[0]));
        worker->failures = taken ? 0 : worker->failures + 1;
        if (taken)
            return taken;
        worker->skips = is_eager ? 0 : MIN(worker->failures / 4, MOST_SKIPS);
    }
    if (++worker->untraced >= SAMPLE_STEP || is_eager) {
        worker->untraced = 0;
        if (variant_wants_path(dispatch->variant))
            start_path(worker, workgroup);
    }
    return 0;
}

void traces_note_block(struct worker *worker, const struct wave *wave)
{
    struct path *path = &worker->path;
    path->instructions += wave->variant->unit->blocks[wave->block].count;
    uint32_t longest = MIN(LONGEST_WAVE * worker->workgroup->shape->waves, LONGEST_PATH);
    if (path->length == PATH_STEPS || path->instructions > longest ||
        wave->variant != worker->dispatch->variant)
        traces_end_path(worker, false);
    else
        path->steps[path->length++] =
            (struct path_step){wave->ids->number, wave->block, wave_exec(wave)};
}

void traces_end_path(struct worker *worker, bool is_whole)
{
    const struct shape *shape = worker->workgroup->shape;
    worker->workgroup->is_recorded = false;
    worker->path.length *= is_whole;
    variant_add_path(worker->dispatch->variant, &worker->path, (const uint32_t *)shape, shape->ids);
}
