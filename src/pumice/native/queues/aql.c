/* The packets of a compute queue. Only a dispatch with no barrier bit starts before the packets
 * ahead of it have ended. */
#include "queues.h"

enum { JUMP_DWORDS = 4 };
/* On gfx8, PM4 stands in the packet's place: this NOP, then the jump to the commands. */
static const uint32_t GFX8_PADDING = 0xC0031000, GFX8_PADDING_DWORDS = 5;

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
    else if (is_cluster_dispatch(packet))
        signals.awaited[0] = packet->dependency;
    observer.packet_retired(queue, queue->read, &signals);
}

void aql_retire(struct queue *queue, uint64_t started_at)
{
    struct packet *packet = aql_packet(queue, queue->read);
    struct amd_signal *signal = packet->completion_signal;
    if (observer.packet_retired)
        show_retiring(queue, packet);
    packet->header = PACKET_INVALID;
    *(_Atomic uint64_t *)queue->setup.read_index = ++queue->read;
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

/* NULL unless the packet calls a buffer of PM4. */
static const uint32_t *jump_in(const struct packet *packet, unsigned type)
{
    const uint32_t *dwords = (const void *)packet;
    if (type == PACKET_VENDOR && (packet->setup & 0xFF) == FORMAT_PM4)
        return dwords + 1;
    return dwords[0] == GFX8_PADDING ? dwords + GFX8_PADDING_DWORDS : NULL;
}

/* The packet stays at the queue's head until the last of its commands has ended. */
static enum step take_command(struct queue *queue, struct dispatch *dispatch, const uint32_t *jump)
{
    if (!queue->pm4.depth)
        queue->pm4.streams[0] = (struct pm4_stream){(uintptr_t)jump, UINT64_MAX, 0, JUMP_DWORDS};
    enum step step = pm4_step(queue, dispatch);
    if (step == STEP_DONE && pm4_return(&queue->pm4))
        aql_retire(queue, nanoseconds());
    return step;
}

static enum step perform(const struct packet *packet, unsigned type)
{
    if (type == PACKET_AND || type == PACKET_OR)
        return barrier(packet, type == PACKET_AND);
    if (type == PACKET_VENDOR && (packet->setup & 0xFF) == FORMAT_BARRIER_VALUE)
        return barrier_value(packet);
    return STEP_BAD;
}

/* ROCr moves the write index first and writes the header last. Others write the packet in any
 * order, and then the index. */
bool aql_is_submitted(const struct queue *queue, uint64_t index)
{
    return index < *(_Atomic uint64_t *)queue->setup.write_index;
}

bool aql_has_packet(const struct queue *queue)
{
    uint64_t index = queue->read + queue->running;
    const struct packet *packet = aql_packet(queue, index);
    if (queue->running == queue->setup.ring_size / sizeof *packet || !is_mapped((uintptr_t)packet))
        return false;
    unsigned type = packet->header & 0xFF;
    return type != PACKET_INVALID && (type != PACKET_VENDOR || packet->setup) &&
           aql_is_submitted(queue, index);
}

/* The packet counts clusters, and their size in workgroups. */
static bool read_clusters(struct launch *launch, const struct packet *packet, unsigned dimensions)
{
    uint32_t counts[] = {packet->clusters_x, packet->clusters_y, packet->clusters_z};
    bool fits = true;
    for (unsigned axis = 0; axis < dimensions; axis++) {
        launch->cluster[axis] = packet->cluster_size[axis];
        fits &= launch->cluster[axis] &&
                !__builtin_mul_overflow(counts[axis], launch->cluster[axis] * launch->size[axis],
                                        &launch->grid[axis]);
    }
    for (unsigned axis = dimensions; axis < 3; axis++)
        launch->cluster[axis] = 1;
    return fits && cluster_members(launch) <= MAX_CLUSTER;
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
    bool has_clusters = is_cluster_dispatch(packet);
    unsigned dimensions = packet->setup >> 8 * has_clusters & 3;
    for (unsigned axis = 0; axis < 3; axis++) {
        launch->size[axis] = axis < dimensions ? packet->workgroup_size[axis] : 1;
        launch->grid[axis] = axis < dimensions ? packet->grid_size[axis] : 1;
    }
    dispatch->report = (struct report){FAULT_DIMENSIONS, .kernel_object = launch->kernel_object};
    if (!dimensions || (has_clusters && !read_clusters(launch, packet, dimensions)))
        return STEP_BAD;
    return dispatch_prepare(dispatch);
}

static enum step launch_clusters(struct dispatch *dispatch, const struct packet *packet,
                                 uint64_t index)
{
    if (dispatch->queue->setup.generation < GFX125 || !aql_is_signal(packet->dependency))
        return STEP_BAD;
    if (packet->dependency && packet->dependency->value)
        return STEP_BLOCKED;
    return launch(dispatch, packet, index);
}

enum step aql_step(struct queue *queue, struct dispatch *dispatch)
{
    if (!aql_has_packet(queue))
        return STEP_EMPTY;
    uint64_t index = queue->read + queue->running;
    const struct packet *packet = aql_packet(queue, index);
    unsigned type = packet->header & 0xFF;
    if (queue->running &&
        (!is_dispatch(packet) || packet->header & BARRIER_BIT || queue->pm4.depth))
        return STEP_EMPTY;
    dispatch->report = (struct report){FAULT_PACKET, .address = (uintptr_t)packet};
    if (!aql_is_signal(packet->completion_signal))
        return STEP_BAD;
    if (type == PACKET_DISPATCH)
        return launch(dispatch, packet, index);
    if (is_cluster_dispatch(packet))
        return launch_clusters(dispatch, packet, index);
    const uint32_t *jump = jump_in(packet, type);
    if (jump)
        return take_command(queue, dispatch, jump);
    enum step step = perform(packet, type);
    if (step == STEP_DONE)
        aql_retire(queue, nanoseconds());
    return step;
}

static uint64_t backlog(const struct queue *queue)
{
    return MAX(*(_Atomic uint64_t *)queue->setup.write_index, queue->read) - queue->read;
}

static void retire_dispatch(struct queue *queue, struct dispatch *dispatch)
{
    dispatch_finish(dispatch);
    if (pm4_return(&queue->pm4))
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
