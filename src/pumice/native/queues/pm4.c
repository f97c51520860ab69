/* PM4, the command processor's own language: its compute commands, and the queues that hold only
 * those. A command starts once the one before it has ended, so no flush has anything to do. */
#include "commands.h"

enum {
    NOP = 0x10,
    DISPATCH_DIRECT = 0x15,
    DISPATCH_INDIRECT,
    ATOMIC_MEM = 0x1E,
    COND_EXEC = 0x22,
    PRED_EXEC,
    WRITE_DATA = 0x37,
    WAIT_REG_MEM = 0x3C,
    INDIRECT_BUFFER = 0x3F,
    COPY_DATA,
    EVENT_WRITE = 0x46,
    RELEASE_MEM = 0x49,
    DMA_DATA = 0x50,
    ACQUIRE_MEM = 0x58,
    SET_SH_REG = 0x76,
    WAIT_REG_MEM64 = 0x93,
    HDP_FLUSH = 0x95,
    SET_SH_REG_INDEX = 0x9B,
};
enum { FILLER = 2, COMMAND = 3, COUNT_MASK = 0x3FFF }; /* of a header */

/* The fewest dwords that each has. */
static const uint8_t lengths[256] = {
    [NOP] = 1,       [DISPATCH_DIRECT] = 5,  [DISPATCH_INDIRECT] = 4, [ATOMIC_MEM] = 9,
    [COND_EXEC] = 5, [PRED_EXEC] = 2,        [WRITE_DATA] = 5,        [WAIT_REG_MEM] = 7,
    [COPY_DATA] = 6, [INDIRECT_BUFFER] = 4,  [EVENT_WRITE] = 2,       [RELEASE_MEM] = 7,
    [DMA_DATA] = 7,  [ACQUIRE_MEM] = 7,      [SET_SH_REG] = 3,        [WAIT_REG_MEM64] = 9,
    [HDP_FLUSH] = 2, [SET_SH_REG_INDEX] = 3,
};

/* The COMPUTE_ registers, from the first of them on. */
enum { FIRST_COMPUTE_REGISTER = 0x200 };
enum {
    START = 0x04,
    NUM_THREAD = 0x07,
    PGM_LO = 0x0C,
    PGM_RSRC1 = 0x12,
    PGM_RSRC2,
    TMPRING_SIZE = 0x18,
    USER_DATA = 0x40,
};
enum { /* a dispatch's initiator */
       SHADER_EN = 1 << 0,
       PARTIAL_TG_EN = 1 << 1,
       FORCE_START_AT_000 = 1 << 2,
       USE_THREAD_DIMENSIONS = 1 << 5,
       W32_EN = 1 << 15,
};

static uint32_t field(uint32_t word, unsigned first, unsigned bits)
{
    return word >> first & ((1u << bits) - 1);
}

static enum step set_registers(struct pm4 *pm4, const uint32_t *command, uint32_t length)
{
    uint32_t first = (uint16_t)command[1] - FIRST_COMPUTE_REGISTER, count = length - 2;
    if (first >= COMPUTE_REGISTERS || first + count > COMPUTE_REGISTERS)
        return STEP_BAD;
    memcpy(pm4->registers + first, command + 2, 4 * count);
    return STEP_DONE;
}

/* Of one lane. */
static uint32_t scratch_size(const struct queue *queue, const struct shader *shader)
{
    uint32_t granule = queue->setup.generation >= 11 ? 256 : 1024;
    uint32_t granules = field(queue->pm4.registers[TMPRING_SIZE], 12, 18);
    return shader->rsrc2 & 1 ? granules * granule / shader->wave_size : 0;
}

static enum step launch(struct dispatch *dispatch, const uint32_t counts[3], uint32_t initiator)
{
    const struct queue *queue = dispatch->queue;
    const uint32_t *registers = queue->pm4.registers;
    if (!(initiator & SHADER_EN))
        return STEP_DONE;
    struct shader shader = {initiator & W32_EN ? 32 : 64, registers[PGM_RSRC1],
                            registers[PGM_RSRC2]};
    uint32_t lds_granule = queue->setup.lds_size > 64 << 10 ? 1280 : LDS_GRANULE;
    struct launch *launch = &dispatch->launch;
    *launch = (struct launch){pair(registers + PGM_LO) << 8,
                              .id = queue->read,
                              .lds_size = field(shader.rsrc2, 15, 9) * lds_granule,
                              .scratch_size = scratch_size(queue, &shader),
                              .shader = shader,
                              .user_sgprs = registers + USER_DATA};
    bool is_too_large = false;
    for (int axis = 0; axis < 3; axis++) {
        if (registers[START + axis] && !(initiator & FORCE_START_AT_000))
            return STEP_BAD;
        uint32_t size = launch->size[axis] = field(registers[NUM_THREAD + axis], 0, 13);
        uint32_t last = initiator & PARTIAL_TG_EN ? registers[NUM_THREAD + axis] >> 16 : 0;
        uint64_t grid = counts[axis];
        if (grid && !(initiator & USE_THREAD_DIMENSIONS))
            grid = (grid - 1) * size + (last ?: size);
        launch->grid[axis] = grid;
        is_too_large |= grid > UINT32_MAX;
    }
    dispatch->report = (struct report){FAULT_DIMENSIONS, .kernel_object = launch->kernel_object};
    return is_too_large ? STEP_BAD : dispatch_prepare(dispatch);
}

static enum step launch_indirectly(struct dispatch *dispatch, const uint32_t *command)
{
    uint32_t counts[3];
    const void *source = command_reach(dispatch, pair(command + 1), sizeof counts);
    if (!source || copy_from_user(counts, (uintptr_t)source, sizeof counts))
        return STEP_BAD;
    return launch(dispatch, counts, command[3]);
}

/* Of a source or a destination. The rest are registers, counters and GDS. */
static bool is_memory(uint32_t selector, uint32_t other)
{
    return selector == 1 || selector == 2 || selector == other;
}

static enum step write_data(struct dispatch *dispatch, const uint32_t *command, uint32_t length)
{
    uint64_t stride = field(command[1], 16, 1) ? 0 : 4;
    enum step step = is_memory(field(command[1], 8, 4), 5) ? STEP_DONE : STEP_BAD;
    for (uint32_t i = 0; i < length - 4 && step == STEP_DONE; i++)
        step = command_store(dispatch, pair(command + 2) + i * stride, 4, command[4 + i]);
    return step;
}

static enum step copy_data(struct dispatch *dispatch, const uint32_t *command)
{
    enum { IMMEDIATE = 5, ATOMIC_RESULT, CLOCK = 9 };
    unsigned source = field(command[1], 0, 4), size = field(command[1], 16, 1) ? 8 : 4;
    uint64_t value = pair(command + 2);
    if (source == ATOMIC_RESULT)
        value = dispatch->queue->pm4.atomic_result;
    else if (source == CLOCK)
        value = gpu_clock();
    else if (!is_memory(source, IMMEDIATE) ||
             (source != IMMEDIATE && command_load(dispatch, value, size, &value) == STEP_BAD))
        return STEP_BAD;
    return is_memory(field(command[1], 8, 4), 5)
               ? command_store(dispatch, pair(command + 4), size, value)
               : STEP_BAD;
}

static enum step dma_data(struct dispatch *dispatch, const uint32_t *command)
{
    enum { ADDRESS, GDS, DATA = 2, NOWHERE = 2 };
    unsigned source = field(command[1], 29, 2), target = field(command[1], 20, 2);
    size_t size = field(command[6], 0, dispatch->queue->setup.generation > 8 ? 26 : 21);
    if (source == GDS || target == GDS || field(command[6], 26, 4)) /* registers, or no stride */
        return STEP_BAD;
    if (target == NOWHERE || !size) /* a prefetch */
        return STEP_DONE;
    char *to = command_reach(dispatch, pair(command + 4), size);
    if (to && source == DATA) {
        command_fill(to, command[2], size);
        return STEP_DONE;
    }
    const void *from = to ? command_reach(dispatch, pair(command + 2), size) : NULL;
    if (from && !IF_SET(backend.copy, to, from, size))
        memmove(to, from, size);
    return from ? STEP_DONE : STEP_BAD;
}

static enum step release_mem(struct dispatch *dispatch, const uint32_t *command)
{
    enum { NOTHING, LOW, BOTH, CLOCK };
    enum { SILENT, CONFIRM_SILENTLY = 3 };
    unsigned data = field(command[2], 29, 3), interrupt = field(command[2], 24, 3);
    uint64_t value = data == CLOCK ? gpu_clock() : pair(command + 5);
    if (data > CLOCK || (data != NOTHING && command_store(dispatch, pair(command + 3),
                                                          data == LOW ? 4 : 8, value) == STEP_BAD))
        return STEP_BAD;
    if (interrupt != SILENT && interrupt != CONFIRM_SILENTLY)
        events_fire_mailboxes();
    return STEP_DONE;
}

/* A register is waited for to flush a cache that we do not have. */
static enum step wait(struct dispatch *dispatch, const uint32_t *command, bool is_wide)
{
    if (field(command[1], 4, 2) != 1)
        return STEP_DONE;
    return command_poll(dispatch, pair(command + 2) & -4, is_wide ? 8 : 4, field(command[1], 0, 3),
                        is_wide ? pair(command + 4) : command[4],
                        is_wide ? pair(command + 6) : command[5]);
}

/* A chained buffer takes the place of the one that names it. */
static enum step call(struct pm4 *pm4, const uint32_t *command)
{
    bool is_chained = field(command[3], 20, 1) && pm4->depth;
    if (!is_chained && pm4->depth + 1 == LENGTH(pm4->streams))
        return STEP_BAD;
    pm4->streams[pm4->depth += !is_chained] =
        (struct pm4_stream){pair(command + 1) & -4, UINT64_MAX, 0, field(command[3], 0, 20)};
    return STEP_DONE;
}

/* Skips dwords that follow the command, if they have all been submitted. */
static enum step skip(struct pm4 *pm4, uint32_t count)
{
    struct pm4_stream *stream = &pm4->streams[pm4->depth];
    if (count > stream->end - stream->at)
        return pm4->depth ? STEP_BAD : STEP_BLOCKED;
    stream->at += count;
    return STEP_DONE;
}

static enum step perform(struct dispatch *dispatch, const uint32_t *command, uint32_t length)
{
    struct queue *queue = dispatch->queue;
    struct pm4 *pm4 = &queue->pm4;
    uint64_t condition;
    switch (field(command[0], 8, 8)) {
    case SET_SH_REG:
    case SET_SH_REG_INDEX:
        return set_registers(pm4, command, length);
    case DISPATCH_DIRECT:
        return launch(dispatch, command + 1, command[4]);
    case DISPATCH_INDIRECT:
        return launch_indirectly(dispatch, command);
    case INDIRECT_BUFFER:
        return length == lengths[INDIRECT_BUFFER] ? call(pm4, command) : STEP_BAD;
    case PRED_EXEC: /* what any XCC would do is done once */
        return field(command[1], 24, queue->setup.xccs) ? STEP_DONE
                                                        : skip(pm4, command[1] & COUNT_MASK);
    case COND_EXEC:
        if (command_load(dispatch, pair(command + 1), 4, &condition) == STEP_BAD)
            return STEP_BAD;
        return condition ? STEP_DONE : skip(pm4, command[4] & COUNT_MASK);
    case WAIT_REG_MEM:
        return wait(dispatch, command, false);
    case WAIT_REG_MEM64:
        return wait(dispatch, command, true);
    case WRITE_DATA:
        return write_data(dispatch, command, length);
    case COPY_DATA:
        return copy_data(dispatch, command);
    case DMA_DATA:
        return dma_data(dispatch, command);
    case ATOMIC_MEM:
        return command_atomic(dispatch, field(command[1], 0, 7), command + 2,
                              field(command[1], 8, 4) == 1, &pm4->atomic_result);
    case RELEASE_MEM:
        return release_mem(dispatch, command);
    case EVENT_WRITE: /* a longer one asks for statistics */
        return length == lengths[EVENT_WRITE] ? STEP_DONE : STEP_BAD;
    case ACQUIRE_MEM:
        code_changed();
        return STEP_DONE;
    case HDP_FLUSH:
        return STEP_DONE;
    }
    return STEP_BAD;
}

static uint64_t address_in(const struct pm4_stream *stream, uint32_t n)
{
    return stream->address + 4 * ((stream->at + n) & stream->mask);
}

static bool fetch(struct dispatch *dispatch, const struct pm4_stream *stream, uint32_t *command,
                  uint32_t count)
{
    for (uint32_t n = 0; n < count; n++) {
        const uint32_t *dword = command_reach(dispatch, address_in(stream, n), 4);
        if (!dword)
            return false;
        command[n] = *dword;
    }
    return true;
}

static enum step take_command(struct dispatch *dispatch, struct pm4_stream *stream)
{
    static uint32_t command[COUNT_MASK + 2]; /* under the queues' lock */
    struct report invalid = {FAULT_COMMAND, .address = address_in(stream, 0)};
    if (!fetch(dispatch, stream, command, 1))
        return STEP_BAD;
    unsigned type = command[0] >> 30, opcode = type == FILLER ? NOP : field(command[0], 8, 8);
    uint32_t count = command[0] >> 16 & COUNT_MASK;
    uint32_t length = type == FILLER || (opcode == NOP && count == COUNT_MASK) ? 1 : count + 2;
    dispatch->report = invalid;
    if (type < FILLER || !lengths[opcode] || length < lengths[opcode])
        return STEP_BAD;
    struct pm4 *pm4 = &dispatch->queue->pm4;
    if (opcode == NOP || length > stream->end - stream->at)
        return skip(pm4, length);
    if (!fetch(dispatch, stream, command, length))
        return STEP_BAD;
    stream->at += length;
    enum step step = perform(dispatch, command, length);
    if (step == STEP_BLOCKED)
        stream->at -= length;
    return step;
}

enum step pm4_step(struct queue *queue, struct dispatch *dispatch)
{
    volatile enum step step = STEP_BAD;
    if (!UNLESS_IT_FAULTS(step = take_command(dispatch, &queue->pm4.streams[queue->pm4.depth])))
        dispatch->report = command_fault();
    return step;
}

bool pm4_return(struct pm4 *pm4)
{
    while (pm4->depth && pm4->streams[pm4->depth].at == pm4->streams[pm4->depth].end)
        pm4->depth--;
    return !pm4->depth;
}

/* A ring's indices count dwords. The one that is read back wraps, and has 32 bits. */
static uint64_t backlog(const struct queue *queue)
{
    uint32_t written = *(_Atomic uint32_t *)queue->setup.write_index;
    return (written - queue->read) & (queue->setup.ring_size / 4 - 1);
}

static bool has_command(const struct queue *queue)
{
    return backlog(queue);
}

static void end_command(struct queue *queue)
{
    const struct pm4_stream *ring = queue->pm4.streams;
    if (pm4_return(&queue->pm4)) {
        OBSERVE(packet_retired, queue, ring->at - 1, &(struct packet_signals){0});
        queue->read = ring->at;
        *(_Atomic uint32_t *)queue->setup.read_index = ring->at & ring->mask;
    }
}

static enum step step_ring(struct queue *queue, struct dispatch *dispatch)
{
    uint64_t waiting = backlog(queue);
    if (!waiting)
        return STEP_EMPTY;
    if (!queue->pm4.depth)
        queue->pm4.streams[0] = (struct pm4_stream){
            queue->setup.ring, queue->setup.ring_size / 4 - 1, queue->read, queue->read + waiting};
    enum step step = pm4_step(queue, dispatch);
    if (step == STEP_DONE)
        end_command(queue);
    return step;
}

static void retire_dispatch(struct queue *queue, struct dispatch *dispatch)
{
    dispatch_finish(dispatch);
    end_command(queue);
}

const struct queue_ops pm4_queue = {
    .most_in_flight = 1,
    .runs_kernels = true,
    .is_silent = true,
    .has_packet = has_command,
    .backlog = backlog,
    .step = step_ring,
    .work = assignment_run_workgroups,
    .retire = retire_dispatch,
};
