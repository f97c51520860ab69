/* `pumice trace`: when kernels and copies ran, and what their waves did. */
#include "tools.h"

static struct span copies[MOST_QUEUES];

static void start_span(struct dispatch *dispatch)
{
    struct span *span = dispatch->observed = allocate(sizeof *span);
    *span = (struct span){dispatch->started_at, .kernel_object = dispatch->launch.kernel_object,
                          .gpu = dispatch->queue->setup.gpu, .queue = dispatch->queue->id};
    memcpy(span->grid, dispatch->launch.grid, sizeof span->grid);
    memcpy(span->workgroup_size, dispatch->shape.size, sizeof span->workgroup_size);
}

static void end_span(struct dispatch *dispatch)
{
    struct span *span = dispatch->observed;
    span->end = nanoseconds();
    journal_write(ENTRY_SPAN, span, sizeof *span);
    free(span);
}

static void start_copy(struct queue *queue, uint64_t size)
{
    copies[queue->id] =
        (struct span){nanoseconds(), .bytes = size, .gpu = queue->setup.gpu, .queue = queue->id};
}

static void end_copy(struct queue *queue)
{
    struct span *span = &copies[queue->id];
    span->end = nanoseconds();
    if (span->start)
        journal_write(ENTRY_SPAN, span, sizeof *span);
    span->start = 0;
}

/* Generated code counts the instructions and their lanes, in the order of a tally's fields. */
static struct tally *tally_of(struct wave *wave)
{
    _Static_assert(sizeof wave->counters == sizeof(struct tally), "a tally fills the counters");
    return (void *)wave->counters;
}

static void add_up(struct wave *wave)
{
    uint64_t *sums = (void *)&((struct span *)current_worker->dispatch->observed)->tally;
    tally_of(wave)->waves = 1;
    for (size_t i = 0; i < LENGTH(wave->counters); i++)
        __atomic_fetch_add(&sums[i], wave->counters[i], __ATOMIC_RELAXED);
    memset(wave->counters, 0, sizeof wave->counters);
}

static enum verdict count_bytes(struct wave *wave, struct watched *it)
{
    struct traffic traffic = {0};
    traffic_add(&traffic, it);
    struct tally *tally = tally_of(wave);
    tally->loaded += traffic.loaded;
    tally->stored += traffic.stored;
    tally->lds_loaded += traffic.lds_loaded;
    tally->lds_stored += traffic.lds_stored;
    tally->bank_conflicts += traffic.bank_conflicts;
    return VERDICT_PERFORM;
}

const struct observer tracer = {
    .dispatch_started = start_span,
    .dispatch_ended = end_span,
    .copy_started = start_copy,
    .copy_ended = end_copy,
    .wave_ended = add_up,
    .access = count_bytes,
};
