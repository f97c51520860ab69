/* The command processor: AQL packets, one at a time for each queue, on whichever worker is free. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "gpu.h"
#include "kfd.h"

enum { PM4_ACQUIRE_MEM = 0x58, PM4_NOP = 0x10 };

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

static _Atomic uint64_t *read_index(const struct queue *queue)
{
    return (void *)queue->setup.read_index;
}

static struct packet *front(const struct queue *queue)
{
    return (struct packet *)queue->setup.ring + (*read_index(queue) & (queue->setup.packets - 1));
}

static void retire(struct queue *queue, uint64_t started_at)
{
    struct packet *packet = front(queue);
    struct amd_signal *signal = packet->completion_signal;
    packet->header = PACKET_INVALID;
    ++*read_index(queue);
    if (!signal)
        return;
    signal->start_ts = started_at / 10;
    signal->end_ts = MAX(gpu_clock(), signal->start_ts + 1);
    /* The waiter may destroy the signal as soon as it changes. */
    uint32_t event = signal->event_mailbox_ptr ? signal->event_id : 0;
    signal->value--;
    bell_ring(signal_bell(signal));
    if (event)
        event_fire(event);
}

/* Explain what went wrong, then tell the runtime as the card would. The queue stays halted. */
static void halt(struct queue *queue, struct report report)
{
    static const enum queue_error errors[] = {
        [TROUBLE_TRAP] = ERROR_WAVE_TRAP,
        [TROUBLE_INSTRUCTION] = ERROR_ILLEGAL_INSTRUCTION,
        [TROUBLE_PACKET] = ERROR_PACKET,
        [TROUBLE_DIMENSIONS] = ERROR_DIMENSIONS,
        [TROUBLE_WORKGROUP_SIZE] = ERROR_WORKGROUP_SIZE,
        [TROUBLE_LDS_SIZE] = ERROR_LDS_SIZE,
        [TROUBLE_TRANSLATION] = ERROR_CODE,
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

static bool is_signal(const struct amd_signal *signal)
{
    return !signal || is_mapped((uintptr_t)signal);
}

enum step { STEP_DONE, STEP_BLOCKED, STEP_BAD };

static enum step barrier(const struct packet *packet, bool needs_all)
{
    unsigned present = 0, satisfied = 0;
    for (size_t i = 0; i < LENGTH(packet->dependencies); i++) {
        const struct amd_signal *signal = packet->dependencies[i];
        if (!is_signal(signal))
            return STEP_BAD;
        present += signal != NULL;
        satisfied += signal && signal->value == 0;
    }
    return satisfied == present || (satisfied && !needs_all) ? STEP_DONE : STEP_BLOCKED;
}

static enum step barrier_value(const struct packet *packet)
{
    if (!packet->signal)
        return STEP_DONE;
    if (!is_signal(packet->signal) || packet->condition > CONDITION_GE)
        return STEP_BAD;
    int64_t value = packet->signal->value & packet->mask;
    return condition_holds(packet->condition, value, packet->value) ? STEP_DONE : STEP_BLOCKED;
}

/* The one use of PM4 that the runtime cannot do without is to flush the instruction cache. */
static enum step pm4(const struct packet *packet)
{
    uint64_t address =
        (uint64_t)packet->indirect_buffer[2] << 32 | (packet->indirect_buffer[1] & ~3u);
    const uint32_t *command = (void *)address,
                   *end = command + (packet->indirect_buffer[3] & 0xFFFFF);
    for (; command < end; command += (*command >> 16 & 0x3FFF) + 2) {
        unsigned opcode = is_mapped((uintptr_t)command) ? *command >> 8 & 0xFF : 0;
        if (opcode != PM4_ACQUIRE_MEM && opcode != PM4_NOP)
            return STEP_BAD;
    }
    code_changed();
    return STEP_DONE;
}

static enum step perform(const struct packet *packet, unsigned type)
{
    if (type == PACKET_AND || type == PACKET_OR)
        return barrier(packet, type == PACKET_AND);
    if (type == PACKET_VENDOR && (packet->setup & 0xFF) == FORMAT_BARRIER_VALUE)
        return barrier_value(packet);
    return type == PACKET_VENDOR && (packet->setup & 0xFF) == FORMAT_PM4 ? pm4(packet) : STEP_BAD;
}

/* Take packets until one has to wait. */
static bool advance(struct queue *queue, bool *is_blocked)
{
    bool moved = false;
    /* A ring can be unmapped before its queue is destroyed. */
    while (!queue->is_running && !queue->is_paused && !queue->is_halted &&
           is_mapped(queue->setup.read_index) && is_mapped(queue->setup.ring)) {
        const struct packet *packet = front(queue);
        uint16_t header = packet->header;
        unsigned type = header & 0xFF;
        if (type == PACKET_INVALID || (type == PACKET_VENDOR && !packet->setup))
            break;
        bool is_sound = is_signal(packet->completion_signal);
        if (is_sound && type == PACKET_DISPATCH) {
            if (!dispatch_prepare(&queue->dispatch, packet, *read_index(queue)))
                halt(queue, queue->dispatch.report);
            else if (queue->dispatch.total)
                queue->is_running = true;
            else
                retire(queue, nanoseconds());
        } else {
            enum step step = is_sound ? perform(packet, type) : STEP_BAD;
            if (step == STEP_BLOCKED) {
                *is_blocked = true;
                break;
            }
            if (step == STEP_BAD)
                halt(queue, (struct report){TROUBLE_PACKET, .address = (uintptr_t)packet});
            else
                retire(queue, nanoseconds());
        }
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
        } else if (!dispatch->is_stopped) {
            dispatch->kernel->last_duration = nanoseconds() - dispatch->started_at;
            if (is_mapped(queue->setup.read_index) && is_mapped(queue->setup.ring))
                retire(queue, dispatch->started_at);
        }
        if (queue->is_halted)
            bell_ring(&stopped);
    }
    pthread_mutex_unlock(&lock);
}
