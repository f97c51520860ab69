/* From a dispatch packet to what each of its waves starts with. */
#include <errno.h>
#include <string.h>

#include "observer.h"

enum { SCRATCH_GRANULE = 32, MAX_SCRATCH = 1 << 18 };
enum { WORTH_SHARING = 30 * MICROSECOND };
static const uint32_t scratch_descriptor[4] = {0, SCRATCH_DESCRIPTOR, UINT32_MAX,
                                               SCRATCH_ADDS_LANE};

static void ids_of(const struct shape *shape, uint32_t workitem, uint32_t ids[3])
{
    ids[0] = workitem % shape->size[0];
    ids[1] = workitem / shape->size[0] % shape->size[1];
    ids[2] = workitem / shape->size[0] / shape->size[1];
    if (shape->size[1] * shape->size[2] == 1) { /* so that a partial wave is a ramp too */
        ids[0] = workitem;
        ids[2] = 0;
    }
    for (uint32_t n = 1; shape->packs_ids && n < MIN(shape->id_count, 3); n++)
        ids[0] |= ids[n] << n * PACKED_ID_BITS;
}

static uint32_t id_registers(const struct shape *shape)
{
    return shape->packs_ids ? 1 : shape->id_count;
}

void shape_write_ids(const struct shape *shape, uint32_t index, uint32_t *vectors)
{
    for (uint32_t n = 0; n < shape->layout.count; n++)
        ramp_write(vectors + n * shape->wave_size, shape->wave_size, shape->bases[index][n],
                   shape->layout.strides[n]);
    for (uint32_t lane = 0, ids[3]; !shape->layout.count && lane < shape->wave_size; lane++) {
        ids_of(shape, index * shape->wave_size + lane, ids);
        for (uint32_t n = 0; n < id_registers(shape); n++)
            vectors[n * shape->wave_size + lane] = ids[n];
    }
}

/* Lanes step through x, then y, then z. Each must take whole bits of the lane number, or fill the
 * rest of the wave. */
static bool has_ramps(const struct shape *shape)
{
    uint32_t lanes = shape->wave_size;
    for (int axis = 0; axis < 2; axis++) {
        uint32_t size = shape->size[axis], above = shape->size[2] * (axis ? 1 : shape->size[1]);
        if (above == 1 || size % lanes == 0)
            return true;
        if (size & (size - 1))
            return false;
        lanes /= size;
    }
    return true;
}

void shape_compute(struct shape *shape, const uint32_t size[3], const struct kernel *kernel)
{
    if (!memcmp(shape->size, size, sizeof shape->size) && shape->wave_size == kernel->wave_size &&
        shape->id_count == kernel->id_count && shape->packs_ids == kernel->packs_ids)
        return;
    uint32_t lanes = kernel->wave_size, workitems = size[0] * size[1] * size[2];
    *shape = (struct shape){{size[0], size[1], size[2]},
                            lanes,
                            kernel->id_count,
                            kernel->packs_ids,
                            .waves = (workitems + lanes - 1) / lanes,
                            .last_exec = UINT64_MAX >> (63 - (workitems - 1) % lanes)};
    if (!has_ramps(shape))
        return;
    shape->layout.count = id_registers(shape);
    for (uint32_t index = 0; index < shape->waves; index++)
        ids_of(shape, index * lanes, shape->bases[index]);
    for (uint32_t bit = 0, ids[3]; 1u << bit < lanes; bit++) {
        ids_of(shape, 1u << bit, ids);
        for (uint32_t n = 0; n < shape->layout.count; n++)
            shape->layout.strides[n][bit] = ids[n];
    }
}

void dispatch_fail(struct dispatch *dispatch, struct report report)
{
    if (!atomic_exchange(&dispatch->is_stopped, true)) {
        report.kernel_object = dispatch->report.kernel_object;
        dispatch->report = report;
        dispatch->has_report = true;
    }
}

static enum step refuse(struct dispatch *dispatch, enum trouble trouble, uint64_t detail)
{
    dispatch_fail(dispatch, (struct report){trouble, .address = detail});
    return STEP_BAD;
}

static void set_pair(uint32_t *sgprs, unsigned number, uint64_t value)
{
    memcpy(&sgprs[number], &value, sizeof value);
}

static bool set_sgprs(struct dispatch *dispatch, const struct packet *packet, uint64_t index)
{
    const struct kernel *kernel = &dispatch->kernel->kernel;
    uint32_t *sgprs = memset(dispatch->sgprs, 0, sizeof dispatch->sgprs);
    memcpy(&sgprs[kernel->scratch_descriptor], scratch_descriptor, sizeof scratch_descriptor);
    set_pair(sgprs, kernel->dispatch_pointer, (uintptr_t)packet);
    set_pair(sgprs, kernel->queue_pointer,
             dispatch->queue->setup.read_index - AMD_QUEUE_READ_INDEX);
    set_pair(sgprs, kernel->kernarg_pointer, packet->kernarg_address);
    set_pair(sgprs, kernel->dispatch_id, index);
    sgprs[kernel->scratch_size] = packet->private_segment_size;
    uint64_t preloaded = packet->kernarg_address + 4 * kernel->preload_offset;
    size_t size = 4 * kernel->preload_count;
    bool is_open = !size || (are_mapped(preloaded, preloaded + size - 1) &&
                             !copy_from_user(&sgprs[kernel->preload], preloaded, size));
    if (!is_open)
        refuse(dispatch, TROUBLE_UNMAPPED, preloaded);
    return is_open;
}

static uint32_t round_up(uint32_t size, uint32_t granule)
{
    return (size + granule - 1) / granule * granule;
}

enum step dispatch_prepare(struct dispatch *dispatch, const struct packet *packet, uint64_t index)
{
    dispatch->is_stopped = dispatch->is_shared = dispatch->has_report = false;
    dispatch->report.kernel_object = packet->kernel_object;
    unsigned dimensions = packet->setup & 3;
    if (!dimensions)
        return refuse(dispatch, TROUBLE_DIMENSIONS, 0);
    uint32_t size[3];
    uint64_t workitems = 1, total = 1;
    for (unsigned axis = 0; axis < 3; axis++) {
        workitems *= size[axis] = axis < dimensions ? packet->workgroup_size[axis] : 1;
        dispatch->grid[axis] = axis < dimensions ? packet->grid_size[axis] : 1;
        dispatch->workgroups[axis] =
            ((uint64_t)dispatch->grid[axis] + size[axis] - 1) / MAX(size[axis], 1);
        if (__builtin_mul_overflow(total, dispatch->workgroups[axis], &total) || total >> 62)
            return refuse(dispatch, TROUBLE_DIMENSIONS, 0);
    }
    if (!workitems || workitems > MAX_WORKGROUP)
        return refuse(dispatch, TROUBLE_WORKGROUP_SIZE, workitems);
    if (packet->group_segment_size > dispatch->queue->setup.lds_size)
        return refuse(dispatch, TROUBLE_LDS_SIZE, packet->group_segment_size);
    int error = loader_find_code(dispatch, packet->kernel_object, size);
    if (error == -EAGAIN)
        return STEP_BLOCKED;
    if (error)
        return refuse(dispatch, error == -EFAULT ? TROUBLE_NO_CODE : TROUBLE_TRANSLATION,
                      packet->kernel_object);
    if (!set_sgprs(dispatch, packet, index))
        return STEP_BAD;

    const struct kernel *kernel = &dispatch->kernel->kernel;
    uint32_t scratch = packet->private_segment_size;
    dispatch->scratch_size = round_up(MIN(scratch, MAX_SCRATCH), SCRATCH_GRANULE);
    dispatch->lds_size = round_up(packet->group_segment_size, LDS_GRANULE);
    dispatch->total = total;
    dispatch->next = 0;
    dispatch->started_at = nanoseconds();
    dispatch->evicted_time = process_page->evicted_time;
    if (!kernel->is_internal)
        __atomic_fetch_add(&counters->dispatches, 1, __ATOMIC_RELAXED);
    if (settings.shuffles)
        shuffle_dispatch(dispatch);
    OBSERVE(dispatch_started, dispatch, packet, index);
    /* Waking the others would take longer than a short kernel does. */
    uint64_t expected = dispatch->kernel->last_duration;
    if (total > 1 && (!expected || expected > WORTH_SHARING))
        pool_share(dispatch);
    return STEP_STARTED;
}
