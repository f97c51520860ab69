/* `pumice trace`: when kernels and copies ran, and what their waves did. */
#include "tools.h"

enum { BANKS = 32 };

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

/* LDS serves 128 bytes a cycle, to lanes in order. Those that want different dwords of one bank
 * need a cycle each, and the cycles after the first are the conflicts. */
static uint64_t bank_conflicts(uint64_t mask, const uint64_t *addresses, size_t size)
{
    size_t dwords = (size + 3) / 4, together = BANKS / (dwords == 3 ? 4 : dwords);
    uint64_t conflicts = 0;
    for (size_t first = 0; first < MAX_LANES; first += together) {
        uint32_t wanted[BANKS][BANKS];
        uint8_t depths[BANKS] = {0}, most = 1;
        FOR_EACH_LANE (lane, mask & ((1ull << together) - 1) << first) {
            for (uint32_t n = 0, dword = (uint32_t)addresses[lane] / 4; n < dwords; n++, dword++) {
                size_t bank = dword % BANKS, i = 0;
                while (i < depths[bank] && wanted[bank][i] != dword)
                    i++;
                wanted[bank][i] = dword;
                depths[bank] += i == depths[bank];
                most = MAX(most, depths[bank]);
            }
        }
        conflicts += most - 1;
    }
    return conflicts;
}

static enum verdict count_bytes(struct wave *wave, struct watched *it)
{
    uint64_t addresses[MAX_LANES], lanes[SPACE_FLAT] = {0};
    if (it->access.space == SPACE_LDS || it->access.space == SPACE_FLAT)
        lane_addresses(it, addresses);
    if (it->access.space != SPACE_FLAT)
        lanes[it->access.space] = it->mask;
    else
        FOR_EACH_LANE (lane, it->mask)
            lanes[space_of(it->access, addresses[lane])] |= 1ull << lane;
    struct tally *tally = tally_of(wave);
    uint64_t size = it->how & WATCH_SCALAR ? 0 : it->access.size;
    uint64_t global = size * __builtin_popcountll(lanes[SPACE_GLOBAL]);
    uint64_t lds = size * __builtin_popcountll(lanes[SPACE_LDS]);
    tally->loaded += it->how & WATCH_LOAD ? global : 0;
    tally->stored += it->how & WATCH_STORE ? global : 0;
    tally->lds_loaded += it->how & WATCH_LOAD ? lds : 0;
    tally->lds_stored += it->how & WATCH_STORE ? lds : 0;
    tally->bank_conflicts += lds ? bank_conflicts(lanes[SPACE_LDS], addresses, size) : 0;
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
