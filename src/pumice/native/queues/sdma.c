/* The copy engine: the SDMA packets that the HSA runtime writes, from gfx9 on. */
#include "queues.h"

enum {
    NOP,
    COPY,
    FENCE = 5,
    TRAP,
    POLL = 8,
    ATOMIC = 10,
    FILL,
    TIMESTAMP = 13,
    CACHE_CONTROL = 17
};
enum { COPY_LINEAR = 0, COPY_BOX = 4, POLL_EQUAL = 3, ADD64 = 47, FILL_DWORDS = 2 };
enum { PIECE = 128 << 10, BEYOND_CACHE = 3 << 20 };

/* Each queue's long copy. */
static struct transfer {
    char *to;
    const char *from;
    uint64_t size;
} transfers[MOST_QUEUES];

static uint64_t pair(const uint32_t *words)
{
    return (uint64_t)words[1] << 32 | words[0];
}

/* NULL, with the dispatch's report filled in, unless the GPU may touch all of it. */
static void *reach(struct dispatch *dispatch, uint64_t address, uint64_t size)
{
    for (uint64_t at = address; at - address < size; at = (at | (PAGE - 1)) + 1) {
        if (!is_mapped(at)) {
            dispatch->report = (struct report){FAULT_UNMAPPED, .address = at};
            return alias_find(address, size);
        }
    }
    return (void *)address;
}

/* A long copy becomes a dispatch of pieces, so that the workers share it. */
static enum step copy_linear(struct dispatch *dispatch, const uint32_t *packet)
{
    struct transfer transfer = {.size = (packet[1] & 0x3FFFFFFF) + 1};
    if (!(transfer.from = reach(dispatch, pair(packet + 3), transfer.size)) ||
        !(transfer.to = reach(dispatch, pair(packet + 5), transfer.size)))
        return STEP_BAD;
    OBSERVE(copy_started, dispatch->queue, transfer.size);
    if (IF_SET(backend.copy, transfer.to, transfer.from, transfer.size))
        return STEP_DONE;
    if (transfer.size <= PIECE) {
        memmove(transfer.to, transfer.from, transfer.size);
        return STEP_DONE;
    }
    transfers[dispatch->queue->id] = transfer;
    dispatch->total = (transfer.size + PIECE - 1) / PIECE;
    dispatch->next = 0;
    dispatch->is_parallel = false;
    if (dispatch->total > 2)
        pool_parallelize(dispatch);
    return STEP_STARTED;
}

static void copy_piece(const struct transfer *transfer, uint64_t index)
{
    typedef char line __attribute__((vector_size(64)));
    char *to = transfer->to + index * PIECE, *end = to + MIN(transfer->size - index * PIECE, PIECE);
    const char *from = transfer->from + index * PIECE;
    /* libc would bypass the cache too, if it saw the whole copy. */
    if (transfer->size >= BEYOND_CACHE && end - to >= 2 * (ptrdiff_t)sizeof(line)) {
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

/* The page table does not know all that the process does to its memory, such as `mprotect`. */
#define UNLESS_IT_FAULTS(statement)                                                                \
    ({                                                                                             \
        if (!sigsetjmp(current_worker->on_copy_fault, false)) {                                    \
            current_worker->is_copying = true;                                                     \
            statement;                                                                             \
        }                                                                                          \
        atomic_exchange(&current_worker->is_copying, false);                                       \
    })

static struct report copy_fault(void)
{
    return (struct report){FAULT_UNMAPPED, .address = current_worker->fault_address};
}

bool sdma_catch_fault(const siginfo_t *info)
{
    struct worker *worker = current_worker;
    if (!worker || !atomic_exchange(&worker->is_copying, false))
        return false;
    worker->fault_address = (uintptr_t)info->si_addr;
    siglongjmp(worker->on_copy_fault, 1);
}

static void copy_next_piece(struct worker *worker, struct assignment *assignment, uint64_t now)
{
    (void)now;
    struct dispatch *dispatch = assignment->dispatch;
    uint64_t piece = dispatch->is_stopped ? dispatch->total : dispatch->next++;
    worker->did_work = true;
    if (piece < dispatch->total &&
        !UNLESS_IT_FAULTS(copy_piece(&transfers[dispatch->queue->id], piece)))
        dispatch_fail(dispatch, copy_fault());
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
            void *from = reach(dispatch, box_row(fields, packet + 1, y, z, shift), size);
            void *to =
                from ? reach(dispatch, box_row(fields, packet + 6, y, z, shift), size) : NULL;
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
    size_t count = (packet[4] & 0x3FFFFF) / 4 + 1;
    uint32_t *words =
        packet[0] >> 30 == FILL_DWORDS ? reach(dispatch, pair(packet + 1) & -4, 4 * count) : NULL;
    for (size_t i = 0; words && i < count; i++)
        words[i] = packet[3];
    return words ? STEP_DONE : STEP_BAD;
}

/* The packets that name one word in memory. */
static enum step at_word(struct dispatch *dispatch, const uint32_t *packet, unsigned opcode)
{
    size_t size = opcode == POLL || opcode == FENCE ? 4 : 8;
    void *word = reach(dispatch, pair(packet + 1), size);
    if (!word || (uintptr_t)word % size ||
        (opcode == POLL && (packet[0] >> 28 & 7) != POLL_EQUAL) ||
        (opcode == ATOMIC && packet[0] >> 25 != ADD64))
        return STEP_BAD;
    if (opcode == POLL)
        return (*(_Atomic uint32_t *)word & packet[4]) == packet[3] ? STEP_DONE : STEP_BLOCKED;
    if (opcode == FENCE)
        *(_Atomic uint32_t *)word = packet[3];
    else if (opcode == ATOMIC)
        *(_Atomic uint64_t *)word += pair(packet + 3);
    else
        *(uint64_t *)word = gpu_clock();
    eventcount_advance(signal_wakeup(word));
    return STEP_DONE;
}

/* Zero for a packet that is unknown. */
static uint32_t dwords_of(uint32_t header)
{
    static const uint8_t lengths[] = {[NOP] = 1,  [COPY] = 7,      [FENCE] = 4,
                                      [TRAP] = 2, [POLL] = 6,      [ATOMIC] = 8,
                                      [FILL] = 5, [TIMESTAMP] = 3, [CACHE_CONTROL] = 5};
    unsigned opcode = header & 0xFF;
    if (opcode == COPY && (header >> 8 & 0xFF) == COPY_BOX)
        return 13;
    uint32_t padding = opcode == NOP ? header >> 16 & 0x3FFF : 0;
    return opcode < LENGTH(lengths) ? lengths[opcode] + padding : 0;
}

static enum step perform(struct dispatch *dispatch, const uint32_t *packet)
{
    unsigned opcode = packet[0] & 0xFF, variant = packet[0] >> 8 & 0xFF;
    switch (opcode) {
    case COPY:
        return variant == COPY_BOX      ? copy_box(dispatch, packet)
               : variant == COPY_LINEAR ? copy_linear(dispatch, packet)
                                        : STEP_BAD;
    case FILL:
        return fill(dispatch, packet);
    case TRAP:
        events_fire_mailboxes();
        return STEP_DONE;
    case POLL: /* of a register, it flushes a cache that we do not have */
        return packet[0] >> 31 ? at_word(dispatch, packet, opcode) : STEP_DONE;
    case FENCE:
    case ATOMIC:
    case TIMESTAMP:
        return at_word(dispatch, packet, opcode);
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
    uint64_t size = is_mapped((uintptr_t)packet) ? 4 * dwords_of(packet[0]) : 0;
    if (!size || size > MIN(waiting, queue->setup.ring_size - offset) ||
        waiting > queue->setup.ring_size)
        return STEP_BAD;
    volatile enum step step = STEP_BAD;
    if (!UNLESS_IT_FAULTS(step = perform(dispatch, packet)))
        dispatch->report = copy_fault();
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
    (void)dispatch;
    OBSERVE(copy_ended, queue);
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
