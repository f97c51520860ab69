/* The packets of a compute queue. Only a dispatch with no barrier bit starts before the packets
 * ahead of it have ended. */
#include "queues.h"

enum { PM4_ACQUIRE_MEM = 0x58, PM4_NOP = 0x10 };
/* On gfx8, PM4 stands in the packet's place: this NOP, then the jump to the commands. */
static const uint32_t GFX8_PADDING = 0xC0031000, GFX8_PADDING_DWORDS = 5;

static _Atomic uint64_t *read_index(const struct queue *queue)
{
    return (void *)queue->setup.read_index;
}

struct packet *aql_packet(const struct queue *queue, uint64_t index)
{
    return (struct packet *)queue->setup.ring +
           (index & (queue->setup.ring_size / sizeof(struct packet) - 1));
}

static void show_retiring(struct queue *queue, const struct packet *packet)
{
    struct packet_signals signals = {.completion = packet->completion_signal};
    unsigned type = packet->header & 0xFF;
    if (type == PACKET_AND || type == PACKET_OR)
        for (size_t i = 0; i < LENGTH(packet->dependencies); i++)
            signals.awaited[i] = packet->dependencies[i];
    else if (type == PACKET_VENDOR && (packet->setup & 0xFF) == FORMAT_BARRIER_VALUE)
        signals.awaited[0] = packet->signal;
    observer.packet_retired(queue, *read_index(queue), &signals);
}

void aql_retire(struct queue *queue, uint64_t started_at)
{
    struct packet *packet = aql_packet(queue, *read_index(queue));
    struct amd_signal *signal = packet->completion_signal;
    if (observer.packet_retired)
        show_retiring(queue, packet);
    packet->header = PACKET_INVALID;
    ++*read_index(queue);
    if (!signal || !is_mapped((uintptr_t)signal))
        return;
    signal->start_ts = started_at / 10;
    signal->end_ts = MAX(gpu_clock(), signal->start_ts + 1);
    /* The waiter may destroy the signal as soon as it changes. */
    uint32_t event = signal->event_mailbox_ptr ? signal->event_id : 0;
    signal->value--;
    eventcount_advance(signal_wakeup(signal));
    if (event)
        event_fire(event);
}

bool aql_is_signal(const struct amd_signal *signal)
{
    uintptr_t address = (uintptr_t)signal;
    return !signal || (address % alignof(struct amd_signal) == 0 && is_mapped(address) &&
                       is_mapped(address + sizeof *signal - 1));
}

static enum step barrier(const struct packet *packet, bool needs_all)
{
    unsigned present = 0, satisfied = 0;
    for (size_t i = 0; i < LENGTH(packet->dependencies); i++) {
        const struct amd_signal *signal = packet->dependencies[i];
        if (!aql_is_signal(signal))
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
    if (!aql_is_signal(packet->signal) || packet->condition > CONDITION_GE)
        return STEP_BAD;
    int64_t value = packet->signal->value & packet->mask;
    return condition_holds(packet->condition, value, packet->value) ? STEP_DONE : STEP_BLOCKED;
}

/* The one use of PM4 that the runtime cannot do without is to flush the instruction cache. */
static enum step pm4(const uint32_t jump[4])
{
    uint64_t address = (uint64_t)jump[2] << 32 | (jump[1] & ~3u);
    const uint32_t *command = (void *)address, *end = command + (jump[3] & 0xFFFFF);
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
    if (type == PACKET_VENDOR && (packet->setup & 0xFF) == FORMAT_PM4)
        return pm4(packet->indirect_buffer);
    const uint32_t *dwords = (const void *)packet;
    return dwords[0] == GFX8_PADDING ? pm4(dwords + GFX8_PADDING_DWORDS) : STEP_BAD;
}

bool aql_has_packet(const struct queue *queue)
{
    const struct packet *packet = aql_packet(queue, *read_index(queue) + queue->running);
    if (queue->running == queue->setup.ring_size / sizeof *packet || !is_mapped((uintptr_t)packet))
        return false;
    unsigned type = packet->header & 0xFF;
    return type != PACKET_INVALID && (type != PACKET_VENDOR || packet->setup);
}

static enum step launch(struct dispatch *dispatch, const struct packet *packet, uint64_t index)
{
    struct launch *launch = &dispatch->launch;
    *launch = (struct launch){packet->kernel_object,
                              packet->kernarg_address,
                              (uintptr_t)packet,
                              dispatch->queue->setup.read_index - AMD_QUEUE_READ_INDEX,
                              index,
                              .lds_size = packet->group_segment_size,
                              .scratch_size = packet->private_segment_size};
    unsigned dimensions = packet->setup & 3;
    for (unsigned axis = 0; axis < 3; axis++) {
        launch->size[axis] = axis < dimensions ? packet->workgroup_size[axis] : 1;
        launch->grid[axis] = axis < dimensions ? packet->grid_size[axis] : 1;
    }
    dispatch->report = (struct report){FAULT_DIMENSIONS, .kernel_object = launch->kernel_object};
    return dimensions ? dispatch_prepare(dispatch) : STEP_BAD;
}

enum step aql_step(struct queue *queue, struct dispatch *dispatch)
{
    if (!aql_has_packet(queue))
        return STEP_EMPTY;
    uint64_t index = *read_index(queue) + queue->running;
    const struct packet *packet = aql_packet(queue, index);
    unsigned type = packet->header & 0xFF;
    if (queue->running && (type != PACKET_DISPATCH || packet->header & BARRIER_BIT))
        return STEP_EMPTY;
    dispatch->report = (struct report){FAULT_PACKET, .address = (uintptr_t)packet};
    if (!aql_is_signal(packet->completion_signal))
        return STEP_BAD;
    if (type == PACKET_DISPATCH)
        return launch(dispatch, packet, index);
    enum step step = perform(packet, type);
    if (step == STEP_DONE)
        aql_retire(queue, nanoseconds());
    return step;
}

static uint64_t backlog(const struct queue *queue)
{
    uint64_t read = *read_index(queue);
    return MAX(*(_Atomic uint64_t *)queue->setup.write_index, read) - read;
}

static void retire_dispatch(struct queue *queue, struct dispatch *dispatch)
{
    dispatch->kernel->last_duration = nanoseconds() - dispatch->started_at;
    OBSERVE(dispatch_ended, dispatch);
    aql_retire(queue, dispatch->started_at);
}

const struct queue_ops aql_queue = {
    .most_in_flight = IN_FLIGHT,
    .runs_kernels = true,
    .has_packet = aql_has_packet,
    .backlog = backlog,
    .step = aql_step,
    .work = assignment_run_workgroups,
    .retire = retire_dispatch,
};
