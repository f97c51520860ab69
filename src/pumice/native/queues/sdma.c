/* The copy engine: SDMA's packets for linear memory, from gfx9 on. */
#include "commands.h"

enum {
    NOP,
    COPY,
    WRITE,
    FENCE = 5,
    TRAP,
    POLL = 8,
    ATOMIC = 10,
    FILL,
    TIMESTAMP = 13,
    CACHE_CONTROL = 17
};
enum { COPY_LINEAR = 0, COPY_BOX = 4, COPY_SWAP = 9, TIMESTAMP_SET = 0 }; /* variants */
enum { BROADCAST = 1 << 27, ATOMIC_LOOPS = 1 << 16 };                     /* in a header */
/* gfx1250's variants. Its copies may also start with a poll and end with an atomic. */
enum { FENCE_64 = 2, POLL_64 = 5 };
enum { COPY_INDIRECT = 3 << 20, COPY_WAITS = 1 << 30, COPY_SIGNALS = 1u << 31 };
enum { WAIT_DWORDS = 7, SIGNAL_DWORDS = 5 };
enum { FILL_BYTES = 0, FILL_DWORDS = 2, SWAP_ALIGNMENT = 64 };
enum { PIECE = 128 << 10, BEYOND_CACHE = 3 << 20 };

/* Each queue's long copy. */
static struct transfer {
    char *from, *to[2]; /* a broadcast has the second */
    uint64_t size;
    bool swaps, signals;
    uint32_t signal[7]; /* an atomic's operation and operands */
} transfers[MOST_QUEUES];

static unsigned variant_of(uint32_t header)
{
    return header >> 8 & 0xFF;
}

static bool is_gfx125(const struct dispatch *dispatch)
{
    return dispatch->queue->setup.generation >= GFX125;
}

static void swap(char *one, char *other, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        char byte = one[i];
        one[i] = other[i];
        other[i] = byte;
    }
}

/* Whether it has been copied. */
static bool copy_at_once(char *to, const char *from, size_t size)
{
    return !to || IF_SET(backend.copy, to, from, size) ||
           (size <= PIECE && memmove(to, from, size));
}

/* A long copy becomes a dispatch of pieces, so that the workers share it. */
static enum step copy_linear(struct dispatch *dispatch, uint32_t header, const uint32_t *packet)
{
    uint64_t size = (packet[1] & 0x3FFFFFFF) + 1, alignment = SWAP_ALIGNMENT >> is_gfx125(dispatch);
    struct transfer transfer = {.size = size, .swaps = variant_of(header) == COPY_SWAP};
    if ((transfer.swaps && (header & BROADCAST || (packet[3] | packet[5]) % alignment)) ||
        !(transfer.from = command_reach(dispatch, pair(packet + 3), size)))
        return STEP_BAD;
    for (int n = 0; n < (header & BROADCAST ? 2 : 1); n++)
        if (!(transfer.to[n] = command_reach(dispatch, pair(packet + 5 + 2 * n), size)))
            return STEP_BAD;
    OBSERVE(copy_started, dispatch->queue, size);
    if (!transfer.swaps && copy_at_once(transfer.to[0], transfer.from, size) &&
        copy_at_once(transfer.to[1], transfer.from, size))
        return STEP_DONE;
    transfers[dispatch->queue->id] = transfer;
    dispatch->total = (transfer.size + PIECE - 1) / PIECE;
    dispatch->next = 0;
    dispatch->most_workers = 1;
    if (dispatch->total > 2)
        pool_parallelize(dispatch);
    return STEP_STARTED;
}

static enum step poll_64(struct dispatch *dispatch, unsigned function, const uint32_t operands[6])
{
    return command_poll(dispatch, pair(operands), 8, function, pair(operands + 2),
                        pair(operands + 4));
}

static enum step send_signal(struct dispatch *dispatch, const struct transfer *transfer)
{
    uint64_t old;
    return command_atomic(dispatch, transfer->signal[0] & 0x7F, transfer->signal + 1, false, &old);
}

static enum step wait_copy_and_signal(struct dispatch *dispatch, const uint32_t *packet)
{
    uint32_t header = packet[0];
    if (header & COPY_INDIRECT || (header & BROADCAST && header & COPY_SIGNALS))
        return STEP_BAD;
    enum step step = header & COPY_WAITS ? poll_64(dispatch, packet[1] & 7, packet + 2) : STEP_DONE;
    packet += header & COPY_WAITS ? WAIT_DWORDS : 0;
    if (header & COPY_SIGNALS && !command_reach(dispatch, pair(packet + 8), 8))
        return STEP_BAD;
    step = step == STEP_DONE ? copy_linear(dispatch, header, packet) : step;
    if (step > STEP_STARTED || !(header & COPY_SIGNALS))
        return step;
    struct transfer *transfer = &transfers[dispatch->queue->id];
    memcpy(transfer->signal, packet + 7, 4 * SIGNAL_DWORDS);
    transfer->signals = step == STEP_STARTED;
    return step == STEP_DONE ? send_signal(dispatch, transfer) : step;
}

static void copy_part(char *to, const char *from, size_t size, uint64_t whole)
{
    typedef char line __attribute__((vector_size(64)));
    char *end = to + size;
    /* libc would bypass the cache too, if it saw the whole copy. */
    if (whole >= BEYOND_CACHE && size >= 2 * sizeof(line)) {
        size_t head = -(uintptr_t)to % sizeof(line);
        to = mempcpy(to, from, head);
        for (from += head; to + sizeof(line) <= end; to += sizeof(line), from += sizeof(line)) {
            line bytes;
            memcpy(&bytes, from, sizeof bytes);
            __builtin_nontemporal_store(bytes, (line *)to);
        }
        __builtin_ia32_sfence();
    }
    memcpy(to, from, end - to);
}

static void copy_piece(const struct transfer *transfer, uint64_t index)
{
    uint64_t offset = index * PIECE, size = MIN(transfer->size - offset, PIECE);
    if (transfer->swaps)
        return swap(transfer->to[0] + offset, transfer->from + offset, size);
    for (size_t n = 0; n < LENGTH(transfer->to) && transfer->to[n]; n++)
        copy_part(transfer->to[n] + offset, transfer->from + offset, size, transfer->size);
}

static void copy_next_piece(struct worker *worker, struct assignment *assignment, uint64_t now)
{
    (void)now;
    struct dispatch *dispatch = assignment->dispatch;
    uint64_t piece = dispatch->is_stopped ? dispatch->total : dispatch->next++;
    worker->did_work = true;
    if (piece < dispatch->total &&
        !UNLESS_IT_FAULTS(copy_piece(&transfers[dispatch->queue->id], piece)))
        dispatch_fail(dispatch, command_fault());
}

/* The fields of a box copy, which gfx12 widens. */
struct box_fields {
    uint32_t xy_mask, z_mask, row_shift, slice_mask;
};

/* One side of a box copy: an address, a corner, and the pitches of rows and slices, in elements. */
static uint64_t box_row(struct box_fields fields, const uint32_t *side, uint64_t y, uint64_t z,
                        unsigned shift)
{
    uint64_t row = (side[2] >> 16 & fields.xy_mask) + y, slice = (side[3] & fields.z_mask) + z;
    uint64_t elements = (side[2] & fields.xy_mask) + row * ((side[3] >> fields.row_shift) + 1) +
                        slice * ((side[4] & fields.slice_mask) + 1ull);
    return pair(side) + (elements << shift);
}

static enum step copy_box(struct dispatch *dispatch, const uint32_t *packet)
{
    struct box_fields fields = dispatch->queue->setup.generation >= 12
                                   ? (struct box_fields){0xFFFF, 0x3FFF, 16, UINT32_MAX}
                                   : (struct box_fields){0x3FFF, 0x7FF, 13, 0xFFFFFFF};
    unsigned shift = packet[0] >> 29;
    size_t size = (size_t)((packet[11] & fields.xy_mask) + 1) << shift;
    uint32_t rows = (packet[11] >> 16 & fields.xy_mask) + 1,
             slices = (packet[12] & fields.z_mask) + 1;
    OBSERVE(copy_started, dispatch->queue, size * rows * slices);
    for (uint32_t z = 0; z < slices; z++) {
        for (uint32_t y = 0; y < rows; y++) {
            void *from = command_reach(dispatch, box_row(fields, packet + 1, y, z, shift), size);
            void *to = from
                           ? command_reach(dispatch, box_row(fields, packet + 6, y, z, shift), size)
                           : NULL;
            if (!to)
                return STEP_BAD;
            if (!IF_SET(backend.copy, to, from, size))
                memmove(to, from, size);
        }
    }
    return STEP_DONE;
}

static enum step fill(struct dispatch *dispatch, const uint32_t *packet)
{
    unsigned unit = packet[0] >> 30;
    uint64_t low = unit == FILL_DWORDS ? 3 : 0, size = ((packet[4] & 0x3FFFFFFF) | low) + 1;
    char *to = unit == FILL_BYTES || unit == FILL_DWORDS
                   ? command_reach(dispatch, pair(packet + 1) & ~low, size)
                   : NULL;
    if (to)
        command_fill(to, low ? packet[3] : (packet[3] & 0xFF) * 0x01010101, size);
    return to ? STEP_DONE : STEP_BAD;
}

static uint32_t written_dwords(const uint32_t *packet)
{
    return (packet[3] & 0xFFFFF) + 1;
}

static enum step write_dwords(struct dispatch *dispatch, const uint32_t *packet)
{
    uint64_t address = pair(packet + 1);
    if (written_dwords(packet) == 2 && address % 8 == 0) /* a signal's value, so at once */
        return command_store(dispatch, address, 8, pair(packet + 4));
    enum step step = STEP_DONE;
    for (uint32_t i = 0; i < written_dwords(packet) && step == STEP_DONE; i++)
        step = command_store(dispatch, address + 4 * i, 4, packet[4 + i]);
    return step;
}

/* Zero for a packet that is unknown. `room` dwords can be read. */
static uint32_t dwords_of(const uint32_t *packet, uint64_t room)
{
    static const uint8_t lengths[] = {
        [NOP] = 1,  [COPY] = 7,   [WRITE] = 4, [FENCE] = 4,     [TRAP] = 2,
        [POLL] = 6, [ATOMIC] = 8, [FILL] = 5,  [TIMESTAMP] = 3, [CACHE_CONTROL] = 5};
    unsigned opcode = packet[0] & 0xFF, length = opcode < LENGTH(lengths) ? lengths[opcode] : 0;
    if (opcode == COPY)
        return variant_of(packet[0]) == COPY_BOX ? 13 : length + (packet[0] & BROADCAST ? 2 : 0);
    if (opcode == WRITE && room >= length)
        return length + written_dwords(packet);
    return length + (opcode == NOP ? packet[0] >> 16 & 0x3FFF : 0);
}

static uint32_t further_dwords_on_gfx125(uint32_t header)
{
    unsigned opcode = header & 0xFF, variant = variant_of(header);
    if (opcode == COPY && variant != COPY_BOX)
        return (header & COPY_WAITS ? WAIT_DWORDS : 0) +
               (header & COPY_SIGNALS ? SIGNAL_DWORDS : 0);
    if (opcode == POLL)
        return variant == POLL_64 ? 2 : 0;
    return opcode == CACHE_CONTROL || (opcode == FENCE && variant == FENCE_64);
}

static enum step copy(struct dispatch *dispatch, const uint32_t *packet)
{
    unsigned variant = variant_of(packet[0]);
    if (variant == COPY_BOX)
        return copy_box(dispatch, packet);
    if (variant != COPY_LINEAR && variant != COPY_SWAP)
        return STEP_BAD;
    return is_gfx125(dispatch) ? wait_copy_and_signal(dispatch, packet)
                               : copy_linear(dispatch, packet[0], packet);
}

static enum step perform(struct dispatch *dispatch, const uint32_t *packet)
{
    unsigned opcode = packet[0] & 0xFF, variant = variant_of(packet[0]);
    uint64_t old;
    if (is_gfx125(dispatch) && opcode == FENCE && variant == FENCE_64)
        return command_store(dispatch, pair(packet + 1), 8, pair(packet + 3));
    if (is_gfx125(dispatch) && opcode == POLL && variant == POLL_64)
        return poll_64(dispatch, packet[0] >> 28 & 7, packet + 1);
    if (variant && opcode != COPY && opcode != TIMESTAMP && opcode != CACHE_CONTROL)
        return STEP_BAD;
    switch (opcode) {
    case COPY:
        return copy(dispatch, packet);
    case WRITE:
        return write_dwords(dispatch, packet);
    case FILL:
        return fill(dispatch, packet);
    case TRAP:
        events_fire_mailboxes();
        return STEP_DONE;
    case POLL: /* of a register, it flushes a cache that we do not have */
        return packet[0] >> 31 ? command_poll(dispatch, pair(packet + 1), 4, packet[0] >> 28 & 7,
                                              packet[3], packet[4])
                               : STEP_DONE;
    case FENCE:
        return command_store(dispatch, pair(packet + 1), 4, packet[3]);
    case ATOMIC:
        return command_atomic(dispatch, packet[0] >> 25, packet + 1, packet[0] & ATOMIC_LOOPS,
                              &old);
    case TIMESTAMP:
        return variant == TIMESTAMP_SET ? STEP_BAD
                                        : command_store(dispatch, pair(packet + 1), 8, gpu_clock());
    case NOP:
    case CACHE_CONTROL:
        return STEP_DONE;
    }
    return STEP_BAD;
}

static bool has_packet(const struct queue *queue)
{
    return *(_Atomic uint64_t *)queue->setup.read_index !=
           *(_Atomic uint64_t *)queue->setup.write_index;
}

/* Its indices count bytes, and a packet never wraps around the ring's end. */
static enum step take_packet(struct queue *queue, struct dispatch *dispatch)
{
    if (!has_packet(queue))
        return STEP_EMPTY;
    _Atomic uint64_t *read = (void *)queue->setup.read_index,
                     *written = (void *)queue->setup.write_index;
    uint64_t offset = *read & (queue->setup.ring_size - 4), waiting = *written - *read;
    const uint32_t *packet = (void *)(queue->setup.ring + offset);
    dispatch->report = (struct report){FAULT_COPY_PACKET, .address = (uintptr_t)packet};
    uint64_t room = MIN(waiting, queue->setup.ring_size - offset);
    uint64_t size = is_mapped((uintptr_t)packet) ? 4 * dwords_of(packet, room / 4) : 0;
    size += size && is_gfx125(dispatch) ? 4 * further_dwords_on_gfx125(packet[0]) : 0;
    if (!size || size > room || waiting > queue->setup.ring_size)
        return STEP_BAD;
    volatile enum step step = STEP_BAD;
    if (!UNLESS_IT_FAULTS(step = perform(dispatch, packet)))
        dispatch->report = command_fault();
    if (step == STEP_DONE && (packet[0] & 0xFF) == COPY)
        OBSERVE(copy_ended, queue);
    if (step <= STEP_STARTED)
        *read += size;
    return step;
}

static uint64_t backlog(const struct queue *queue)
{
    return queue->running || has_packet(queue);
}

static void retire_copy(struct queue *queue, struct dispatch *dispatch)
{
    OBSERVE(copy_ended, queue);
    if (transfers[queue->id].signals)
        (void)UNLESS_IT_FAULTS(send_signal(dispatch, &transfers[queue->id]));
}

const struct queue_ops sdma_queue = {
    .most_in_flight = 1,
    .is_silent = true,
    .has_packet = has_packet,
    .backlog = backlog,
    .step = take_packet,
    .work = copy_next_piece,
    .retire = retire_copy,
};
