/* The command processor: packets, one at a time for each queue, on whichever worker is free. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "gpu.h"
#include "kfd.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct queue *queues;
static _Atomic bool any_blocked;
static struct bell stopped, signal_bells[64];

static void forget_queues(void)
{
    RESET_LOCK(lock);
    queues = NULL;
}
AFTER_FORK(forget_queues)

struct bell *signal_bell(const struct amd_signal *signal)
{
    return &signal_bells[(uintptr_t)signal / 128 % LENGTH(signal_bells)];
}

bool queues_are_blocked(void)
{
    return any_blocked;
}

static struct queue **find(uint32_t id)
{
    struct queue **link = &queues;
    while (*link && (*link)->id != id)
        link = &(*link)->next;
    return link;
}

void queue_start(uint32_t id, const struct queue_setup *setup)
{
    struct queue *queue = map_pages(sizeof *queue);
    queue->id = id;
    queue->setup = *setup;
    queue->dispatch.queue = queue;
    pthread_mutex_lock(&lock);
    *find(id) = queue;
    pool_start();
    pthread_mutex_unlock(&lock);
}

/* A dispatch that is still running is abandoned. */
void queue_stop(uint32_t id)
{
    pthread_mutex_lock(&lock);
    struct queue *queue = *find(id);
    queue->is_halted = queue->dispatch.is_stopped = true;
    while (queue->dispatch.workers) {
        uint32_t rung = stopped.count;
        pthread_mutex_unlock(&lock);
        bell_sleep(&stopped, rung, 0);
        pthread_mutex_lock(&lock);
    }
    *find(id) = queue->next;
    pthread_mutex_unlock(&lock);
    munmap(queue, sizeof *queue);
}

void queue_pause(uint32_t id, bool is_paused)
{
    pthread_mutex_lock(&lock);
    (*find(id))->is_paused = is_paused;
    pthread_mutex_unlock(&lock);
}

/* Explain what went wrong, then tell the runtime as the card would. The queue stays halted. */
static void halt(struct queue *queue, struct report report)
{
    static const enum queue_error errors[] = {
        [TROUBLE_TRAP] = ERROR_WAVE_TRAP,        [TROUBLE_INSTRUCTION] = ERROR_ILLEGAL_INSTRUCTION,
        [TROUBLE_PACKET] = ERROR_PACKET,         [TROUBLE_COPY_PACKET] = ERROR_PACKET,
        [TROUBLE_DIMENSIONS] = ERROR_DIMENSIONS, [TROUBLE_WORKGROUP_SIZE] = ERROR_WORKGROUP_SIZE,
        [TROUBLE_LDS_SIZE] = ERROR_LDS_SIZE,     [TROUBLE_TRANSLATION] = ERROR_CODE,
    };
    queue->is_halted = true;
    report.gpu_id = queue->setup.gpu_id;
    report.generation = code_generation();
    free(ask_driver(LINE_CODE, (struct message){REQUEST_REPORT, .length = sizeof report}, &report)
             .data);

    const struct kfd_context_save_area_header *header = (void *)queue->setup.save_area;
    _Atomic uint64_t *error_word = header ? (void *)header->err_payload_addr : NULL;
    if (!errors[report.trouble]) {
        if (error_word) /* the event does not say which queue it was */
            *error_word |= 1ull << (ERROR_MEMORY_VIOLATION - 1);
        events_fire_memory_fault(report.gpu_id, report.address, report.trouble == TROUBLE_NO_CODE);
    } else if (error_word) {
        *error_word |= 1ull << (errors[report.trouble] - 1);
        event_fire(header->err_event_id);
    } else {
        fatal("the queue has no way to report that error, so the program ends here");
    }
}

/* A ring can be unmapped before its queue is destroyed. */
static bool is_intact(const struct queue *queue)
{
    return is_mapped(queue->setup.read_index) && is_mapped(queue->setup.ring);
}

/* Take packets until one has to wait. */
static bool advance(struct queue *queue, bool *is_blocked)
{
    bool moved = false;
    while (!queue->is_running && !queue->is_paused && !queue->is_halted && is_intact(queue)) {
        enum step step = queue->setup.is_sdma ? sdma_step(queue) : aql_step(queue);
        *is_blocked |= step == STEP_BLOCKED;
        if (step == STEP_BAD)
            halt(queue, queue->dispatch.report);
        if (step != STEP_DONE)
            break;
        moved = true;
    }
    return moved;
}

bool queues_serve(struct worker *worker)
{
    if (!worker->shares)
        pthread_mutex_lock(&lock);
    else if (pthread_mutex_trylock(&lock))
        return false;
    bool moved = false, is_blocked = false, is_idle = true;
    for (struct queue *queue = queues; queue; queue = queue->next) {
        struct dispatch *dispatch = &queue->dispatch;
        moved |= advance(queue, &is_blocked);
        is_idle &= !queue->is_running;
        if (queue->is_running && !dispatch->is_stopped && dispatch->next < dispatch->total)
            worker_join(worker, dispatch);
    }
    any_blocked = is_blocked;
    if (is_idle)
        code_collect();
    pthread_mutex_unlock(&lock);
    return moved;
}

void queues_leave(struct dispatch *dispatch)
{
    struct queue *queue = dispatch->queue;
    pthread_mutex_lock(&lock);
    if (--dispatch->workers == 0) {
        queue->is_running = false;
        if (dispatch->has_report) {
            halt(queue, dispatch->report);
        } else if (!dispatch->is_stopped && !queue->setup.is_sdma) {
            dispatch->kernel->last_duration = nanoseconds() - dispatch->started_at;
            if (is_intact(queue))
                aql_retire(queue, dispatch->started_at);
        }
        if (queue->is_halted)
            bell_ring(&stopped);
    }
    pthread_mutex_unlock(&lock);
}
