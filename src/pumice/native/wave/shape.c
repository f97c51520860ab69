/* The workitem ids that a workgroup's waves start with. */
#include "wave.h"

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
        ramp_write(vectors + n * shape->wave_size, shape->wave_size, shape->ids[index].bases[n],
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
    for (uint32_t index = 0; index <= shape->waves; index++) {
        shape->ids[index].number = index % shape->waves;
        ids_of(shape, index % shape->waves * lanes, shape->ids[index].bases);
    }
    if (!has_ramps(shape))
        return;
    shape->layout.count = id_registers(shape);
    for (uint32_t bit = 0, ids[3]; 1u << bit < lanes; bit++) {
        ids_of(shape, 1u << bit, ids);
        for (uint32_t n = 0; n < shape->layout.count; n++)
            shape->layout.strides[n][bit] = ids[n];
    }
}
