/* The packets of a compute queue. Each waits for the one before it, as if it had the barrier bit.
 */
#include "gpu.h"

enum { PM4_ACQUIRE_MEM = 0x58, PM4_NOP = 0x10 };
/* On gfx8, PM4 stands in the packet's place: this NOP, then the jump to the commands. */
static const uint32_t GFX8_PADDING = 0xC0031000, GFX8_PADDING_DWORDS = 5;

static _Atomic uint64_t *read_index(const struct queue *queue)
{
    return (void *)queue->setup.read_index;
}

static struct packet *front(const struct queue *queue)
{
    return (struct packet *)queue->setup.ring +
           (*read_index(queue) & (queue->setup.ring_size / sizeof(struct packet) - 1));
}

void aql_retire(struct queue *queue, uint64_t started_at)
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

static bool is_signal(const struct amd_signal *signal)
{
    return !signal || is_mapped((uintptr_t)signal);
}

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

enum step aql_step(struct queue *queue)
{
    const struct packet *packet = front(queue);
    unsigned type = packet->header & 0xFF;
    if (type == PACKET_INVALID || (type == PACKET_VENDOR && !packet->setup))
        return STEP_EMPTY;
    queue->dispatch.report = (struct report){TROUBLE_PACKET, .address = (uintptr_t)packet};
    if (!is_signal(packet->completion_signal))
        return STEP_BAD;
    enum step step = type != PACKET_DISPATCH ? perform(packet, type)
                     : dispatch_prepare(&queue->dispatch, packet, *read_index(queue)) ? STEP_DONE
                                                                                      : STEP_BAD;
    queue->is_running = step == STEP_DONE && type == PACKET_DISPATCH && queue->dispatch.total;
    if (step == STEP_DONE && !queue->is_running)
        aql_retire(queue, nanoseconds());
    return step;
}
