/* The command processor: it takes each queue's packets in order, on whichever worker is free. */
#include "queues.h"

enum {
    WORDS = MOST_QUEUES / 64,
    FEW_QUEUES = 16,      /* so few that all are looked at every time */
    SWEEP_INTERVAL = 400, /* nanoseconds for each queue: some ten times what a look costs */
    PACKETS_IN_A_ROW = 64,
    LOCK_SPIN_TIME = 50 * MICROSECOND,
};

LOCK(lock);
static struct queue *queues[MOST_QUEUES];
static _Atomic uint64_t
    read_indices[MOST_QUEUES]; /* their addresses, to tell whose doorbell rang */
static _Atomic uint32_t queue_count;
/* Sets of queues. Those that are neither active nor rung are looked at only in a sweep. */
static uint64_t existing[WORDS], active[WORDS], sweep_at;
static _Atomic uint64_t rung[WORDS];
static _Atomic bool any_blocked;
static struct eventcount stopped, signal_wakeups[64];

static void forget_queues(void)
{
    for (int word = 0; queue_count && word < WORDS; word++)
        existing[word] = 0;
    queue_count = 0;
}
AFTER_FORK(forget_queues)

#define FOR_EACH_QUEUE(queue, word, set)                                                           \
    for (uint64_t left = (set); left && (queue = queues[64 * word + __builtin_ctzll(left)]);       \
         left &= left - 1)

struct eventcount *signal_wakeup(const struct amd_signal *signal)
{
    return &signal_wakeups[(uintptr_t)signal / 128 % LENGTH(signal_wakeups)];
}

bool queues_are_blocked(void)
{
    return any_blocked;
}

void queues_ring(uint64_t read_index)
{
    for (uint32_t id = 0; queue_count > FEW_QUEUES && id < MOST_QUEUES; id++) {
        if (read_indices[id] == read_index) {
            rung[id / 64] |= 1ull << id % 64;
            break;
        }
    }
}

void queue_start(uint32_t id, const struct queue_setup *setup, const struct queue_ops *ops)
{
    struct queue *queue = map_pages(sizeof *queue);
    queue->id = id;
    queue->setup = *setup;
    queue->priority = setup->priority;
    queue->ops = ops;
    for (int n = 0; n < IN_FLIGHT; n++) {
        queue->dispatches[n].queue = queue;
        queue->dispatches[n].gws = queue->gws;
        queue->dispatches[n].xccs = setup->xccs;
    }
    pages_of(setup->gpu);
    pthread_mutex_lock(&lock);
    queues[id] = queue;
    read_indices[id] = setup->read_index;
    existing[id / 64] |= 1ull << id % 64;
    queue_count++;
    pool_start();
    pthread_mutex_unlock(&lock);
    drain_register();
}

static struct dispatch *in_flight(struct queue *queue, uint32_t n)
{
    return &queue->dispatches[(queue->oldest + n) % LENGTH(queue->dispatches)];
}

/* Whether a worker still has a part in one of its dispatches. */
static bool abandon(struct queue *queue)
{
    bool is_in_use = false;
    queue->is_halted = true;
    for (uint32_t n = 0; n < queue->running; n++) {
        in_flight(queue, n)->is_stopped = true;
        is_in_use |= in_flight(queue, n)->workers;
    }
    return is_in_use;
}

void queue_stop(uint32_t id)
{
    pthread_mutex_lock(&lock);
    struct queue *queue = queues[id];
    drain_note_stop(queue);
    while (abandon(queue)) {
        uint32_t count = stopped.count;
        pthread_mutex_unlock(&lock);
        eventcount_await(&stopped, count, 0);
        pthread_mutex_lock(&lock);
    }
    IF_SET(queue->ops->stop, queue);
    existing[id / 64] &= ~(1ull << id % 64);
    read_indices[id] = 0;
    queue_count--;
    pthread_mutex_unlock(&lock);
    munmap(queue, sizeof *queue);
}

void queue_update(uint32_t id, bool is_paused, uint32_t priority)
{
    HOLD(lock);
    queues[id]->is_paused = is_paused;
    queues[id]->priority = priority;
}

/* The thread now sees memory as the queue's GPU does. A ring can be unmapped before its queue is
 * destroyed, so this also says whether the queue can be read. */
static bool enter(const struct queue *queue)
{
    pages_enter(queue->setup.gpu);
    return !queue->is_halted && is_mapped(queue->setup.read_index) &&
           is_mapped(queue->setup.write_index) && is_mapped(queue->setup.ring);
}

static void retire_finished(struct queue *queue)
{
    while (queue->running && in_flight(queue, 0)->is_finished && enter(queue)) {
        queue->ops->retire(queue, in_flight(queue, 0));
        queue->oldest = --queue->running ? queue->oldest + 1 : 0;
    }
}

/* As on the card, a kernel can start beside the last once all of that one's workgroups have. */
static bool has_room(struct queue *queue)
{
    if (!queue->running)
        return true;
    const struct dispatch *last = in_flight(queue, queue->running - 1);
    return queue->running < queue->ops->most_in_flight && last->next >= last->total;
}

static enum step take_packet(struct queue *queue)
{
    struct dispatch *dispatch = in_flight(queue, queue->running);
    enum step step = queue->ops->step(queue, dispatch);
    if (step == STEP_BAD) {
        abandon(queue);
        report_fault(dispatch);
    } else if (step == STEP_STARTED) {
        dispatch->is_finished = !dispatch->total;
        queue->running++;
        retire_finished(queue);
    }
    return step;
}

/* Take packets until one has to wait, and give the worker its part. */
static bool serve(struct queue *queue, struct worker *worker, bool *is_blocked)
{
    int taken = 0;
    enum step step = STEP_EMPTY;
    while (taken < PACKETS_IN_A_ROW && !queue->is_paused && has_room(queue) && enter(queue) &&
           (step = take_packet(queue)) <= STEP_STARTED)
        taken++;
    *is_blocked |= step == STEP_BLOCKED;
    for (uint32_t n = 0; n < queue->running; n++) {
        struct dispatch *dispatch = in_flight(queue, n);
        if (!dispatch->is_stopped && dispatch->next < dispatch->total &&
            !SCHEDULE(delays, dispatch))
            worker_join(worker, dispatch);
    }
    bool stays = taken || step == STEP_BLOCKED || queue->running || queue->ops->is_silent;
    active[queue->id / 64] |= (uint64_t)stays << queue->id % 64;
    return taken;
}

static bool is_time_to_sweep(void)
{
    if (queue_count <= FEW_QUEUES)
        return true;
    uint64_t now = nanoseconds();
    if (now < sweep_at)
        return false;
    sweep_at = now + queue_count * SWEEP_INTERVAL;
    return true;
}

/* All workers come at a launch's start and end. If they slept here, each would wake the next. */
static void lock_without_sleeping(void)
{
    for (uint64_t start = 0; pthread_mutex_trylock(&lock);) {
        uint64_t now = nanoseconds();
        start = start ?: now;
        if (now - start > LOCK_SPIN_TIME) {
            pthread_mutex_lock(&lock);
            return;
        }
        while (nanoseconds() - now < MICROSECOND / 4 + (now - start) / 4)
            __builtin_ia32_pause(); /* each try takes the lock's line from its owner */
    }
}

bool queues_serve(struct worker *worker)
{
    if (!worker->assignments)
        lock_without_sleeping();
    else if (pthread_mutex_trylock(&lock))
        return false;
    bool moved = false, is_blocked = false, is_idle = true, sweeps = is_time_to_sweep();
    for (int word = 0; word < WORDS; word++) {
        if (!existing[word])
            continue;
        uint64_t wanted = active[word] | (rung[word] ? atomic_exchange(&rung[word], 0) : 0);
        active[word] = 0;
        struct queue *queue;
        FOR_EACH_QUEUE(queue, word, existing[word] & (sweeps ? UINT64_MAX : wanted))
        {
            moved |= serve(queue, worker, &is_blocked);
            for (uint32_t n = 0; n < queue->running; n++)
                is_idle &= queue->is_halted && !in_flight(queue, n)->workers;
        }
    }
    any_blocked = is_blocked;
    if (is_idle && loader_is_idle())
        code_collect();
    pthread_mutex_unlock(&lock);
    return moved;
}

void queues_visit(void (*visit)(struct queue *, void *), void *argument)
{
    HOLD(lock);
    struct queue *queue;
    for (int word = 0; word < WORDS; word++)
        FOR_EACH_QUEUE(queue, word, existing[word])
    visit(queue, argument);
}

uint64_t queue_backlog(const struct queue *queue)
{
    return enter(queue) && !queue->is_paused ? queue->ops->backlog(queue) : 0;
}

bool queues_have_work(void)
{
    bool has_work = false;
    HOLD(lock);
    struct queue *queue;
    for (int word = 0; word < WORDS; word++)
        FOR_EACH_QUEUE(queue, word, existing[word])
    has_work |=
        enter(queue) && !queue->is_paused && (queue->running || queue->ops->has_packet(queue));
    return has_work;
}

/* Workers join under the lock, and so does the last one leave. */
void queues_leave(struct dispatch *dispatch)
{
    struct queue *queue = dispatch->queue;
    for (uint32_t count = dispatch->workers; count > 1;)
        if (atomic_compare_exchange_weak(&dispatch->workers, &count, count - 1))
            return;
    lock_without_sleeping();
    if (--dispatch->workers == 0) {
        if (dispatch->has_report && !queue->is_halted) {
            abandon(queue);
            report_fault(dispatch);
        } else if (!dispatch->is_stopped) {
            dispatch->is_finished = true;
            retire_finished(queue);
        }
        if (queue->is_halted)
            eventcount_advance(&stopped);
    }
    pthread_mutex_unlock(&lock);
}
