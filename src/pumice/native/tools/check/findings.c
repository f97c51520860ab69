/* Telling the driver of a finding at once, and of its repeats when their launch ends. */
#include <sys/random.h>

#include "check.h"

enum { BUCKETS = 1024 };

struct known {
    uint64_t pc, other_pc, kernel_object;
    enum problem problem;
    uint32_t code_epoch;
    uint64_t repeats;
    uint32_t workgroup, wave; /* that it was reported for */
    struct finding *finding;  /* once it has been reported */
    struct known *next;
};

LOCK(lock);
static struct known *table[BUCKETS];
static bool has_repeats;
static _Atomic uint32_t lapses; /* a bit for each that has been reported */
static __thread struct known *newest;

static void forget_lock(void)
{
    lapses = 0;
}
AFTER_FORK(forget_lock)

static void split(uint32_t number, const uint32_t sizes[3], uint32_t parts[3])
{
    for (int axis = 0; axis < 3; axis++) {
        parts[axis] = number % sizes[axis];
        number /= sizes[axis];
    }
}

struct event event_of(const struct wave *wave, uint32_t lane, enum action action)
{
    const struct checked_wave *state = checked(wave);
    const struct launch_record *launch = state->dispatch->launch;
    struct event event = {
        launch->kernel_object, {wave->entry + wave->pc}, action, launch->queue, launch->gpu};
    if (launch->call)
        event.host = *launch->call;
    for (uint32_t n = 1; n < DEVICE_FRAMES && n <= state->depth; n++)
        event.pcs[n] = state->returns[(state->depth - n) % LENGTH(state->returns)] - 4;
    memcpy(event.workgroup, current_worker->workgroup->id, sizeof event.workgroup);
    split(state->index * wave->size + lane, current_worker->workgroup->shape->size, event.workitem);
    return event;
}

/* Of the instruction's address only the low bits were kept, but it is near its kernel. */
struct event event_from_history(uint64_t stamp, uint32_t site, enum action action)
{
    uint32_t serial = stamp >> STAMP_WORKGROUP, lane = site % (1 << SITE_PC);
    const struct launch_record *launch = launch_of(serial);
    int32_t distance = site - lane - (uint32_t)(launch->kernel_object >> 2 << SITE_PC);
    uint64_t pc = launch->kernel_object + (distance >> (SITE_PC - 2));
    struct event event = {launch->kernel_object, {pc}, action, launch->queue, launch->gpu};
    if (launch->call)
        event.host = *launch->call;
    split(serial - launch->first, launch->workgroups, event.workgroup);
    split((stamp >> STAMP_WAVE & 31) * launch->wave_size + lane, launch->size, event.workitem);
    return event;
}

struct area area_of(const struct wave *wave, enum space space, uint64_t address)
{
    const struct checked_dispatch *dispatch = checked(wave)->dispatch;
    if (space != SPACE_GLOBAL)
        return (struct area){.size =
                                 space == SPACE_LDS ? dispatch->lds_size : dispatch->scratch_size};
    const struct allocation *inside = allocation_at(wave, address);
    struct area area = inside ? inside->area : heap_nearest(dispatch->epoch, address);
    if (inside && !is_freed_for(wave, inside))
        area.freed = (struct host_stack){0};
    if (!inside || is_pool_for(wave, inside))
        blocks_describe(dispatch->epoch, address, 0, &area);
    return area;
}

/* Code that has several callers has a finding for each. The first wave runs last, and a finding
 * should name the first thread, so a lower wave of the same workgroup reports it anew. */
bool finding_is_new(enum problem problem, uint64_t pc, uint64_t other_pc)
{
    const struct checked_wave *state = current_worker->wave ? checked(current_worker->wave) : NULL;
    for (uint32_t n = 0; state && n < MIN(state->depth, DEVICE_FRAMES); n++)
        other_pc = other_pc * 0x9E3779B97F4A7C15 + state->returns[n];
    struct known key = {pc, other_pc, current_worker->dispatch->report.kernel_object, problem,
                        code_epoch()};
    HOLD(lock);
    struct known **link = &table[pc / 4 % BUCKETS];
    while (*link && memcmp(*link, &key, offsetof(struct known, repeats)))
        link = &(*link)->next;
    bool is_new = !*link;
    if (is_new)
        *(newest = *link = allocate(sizeof key)) = key;
    if (state && (is_new || ((*link)->workgroup == state->workgroup->serial &&
                             state->index < (*link)->wave))) {
        (*link)->workgroup = state->workgroup->serial;
        (*link)->wave = state->index;
        is_new = true;
    }
    (*link)->repeats += !is_new;
    has_repeats |= !is_new;
    return is_new;
}

/* The mark shows `pumice test` where in the program's output the finding belongs. */
void finding_send(struct finding *finding, int64_t count)
{
    finding->count = count;
    if (getrandom(&finding->mark, sizeof finding->mark, 0) < 0)
        fatal("check needs the getrandom system call");
    journal_write(ENTRY_FINDING, finding, sizeof *finding);
    if (getenv("PUMICE_MARK_FINDINGS"))
        dprintf(STDERR_FILENO, "pumice: finding %lu\n", finding->mark);
}

void finding_report(struct finding *finding)
{
    finding_send(finding, 1);
    HOLD(lock);
    if (newest)
        newest->finding = memcpy(allocate(sizeof *finding), finding, sizeof *finding);
    newest = NULL;
}

/* Once is enough, except that under `pumice test` each case must hear of it. */
void lapse_report(enum lapse lapse)
{
    if (!(atomic_fetch_or(&lapses, 1 << lapse) >> lapse & 1) || getenv("PUMICE_MARK_FINDINGS"))
        finding_send(&(struct finding){PROBLEM_UNCHECKED, .lapse = lapse}, 1);
}

bool lapse_is_known(enum lapse lapse)
{
    return lapses >> lapse & 1;
}

void findings_flush(void)
{
    HOLD(lock);
    for (size_t i = 0; has_repeats && i < BUCKETS; i++) {
        for (struct known *known = table[i]; known; known = known->next) {
            if (known->repeats && known->finding) {
                finding_send(known->finding, known->repeats);
                known->repeats = 0;
            }
        }
    }
    has_repeats = false;
}
