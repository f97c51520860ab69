/* A wave's record: taking one, filling it in for the wave's start, and giving it back. */
#pragma once

#include "running.h"

enum { IN_TTMPS = TTMP8, USUAL_SGPRS = 24 /* that a wave can start with, before gfx12 */ };

/* Little of it is ever touched, and a card holds thousands of waves. */
INLINE void *map_sparse(size_t size)
{
    void *memory = map_pages(size);
    madvise(memory, size, MADV_NOHUGEPAGE);
    return memory;
}

/* The record that was last used is the one most likely to be in the cache. */
INLINE struct wave *take_wave(struct worker *worker, uint64_t scratch)
{
    struct wave *wave = worker->free_waves;
    if (wave) {
        worker->free_waves = wave->next_free;
    } else {
        /* Page-aligned records would all fall into the same sets of the cache. */
        size_t colour = worker->waves_made++ * 17 % 64 * 64;
        wave = map_sparse(sizeof *wave + colour) + colour;
        wave->runs = runs_of_thread();
        wave->running = &worker->wave;
    }
    if (wave->scratch_capacity < scratch) {
        if (wave->scratch)
            munmap(wave->scratch, wave->scratch_capacity);
        wave->scratch = map_sparse(scratch);
        wave->scratch_capacity = scratch;
    }
    return wave;
}

INLINE void release_wave(struct worker *worker, struct wave *wave)
{
    if (wave->counters[0] | wave->counters[1]) {
        for (int i = 0; i < 2 && !worker->dispatch->kernel->kernel.is_internal; i++)
            __atomic_fetch_add(&counters->hooks[i], wave->counters[i], __ATOMIC_RELAXED);
        wave->counters[0] = wave->counters[1] = 0;
    }
    wave->follower = wave->neighbour = NULL; /* these are left over only after a fault */
    wave->last_ids = NULL;
    wave->is_workgroup = false;
    wave->next_free = worker->free_waves;
    worker->free_waves = wave;
}

/* What a workgroup's waves start with. As a local, it is not read again after each store. */
struct start {
    const struct workgroup *workgroup;
    const struct shape *shape;
    const uint32_t *sgprs;
    uint32_t info_sgpr, id_sgprs[3], waves;
    uint64_t exec, scratch;
};

INLINE struct start start_of(const struct workgroup *workgroup, const struct dispatch *dispatch)
{
    const struct kernel *kernel = &dispatch->kernel->kernel;
    return (struct start){
        .workgroup = workgroup,
        .shape = workgroup->shape,
        .sgprs = dispatch->sgprs,
        .info_sgpr = kernel->has_ids_in_ttmps ? IN_TTMPS : kernel->workgroup_info,
        .id_sgprs = {kernel->workgroup_id[0], kernel->workgroup_id[1], kernel->workgroup_id[2]},
        .waves = workgroup->shape->waves,
        .exec = UINT64_MAX >> (64 - kernel->wave_size),
        .scratch = (uint64_t)dispatch->scratch_size * kernel->wave_size,
    };
}

INLINE bool differ_only_in_ids(const struct start *start)
{
    bool has_info = start->info_sgpr != NO_SGPR && start->info_sgpr != IN_TTMPS;
    return !has_info && start->shape->last_exec == start->exec;
}

INLINE struct wave *start_wave(struct worker *worker, const struct start *start, uint32_t index)
{
    struct wave *restrict wave = take_wave(worker, start->scratch);
    wave->last_addresses = worker->last_addresses[index ?: start->waves];
    const struct workgroup *workgroup = start->workgroup;
    memcpy(wave, workgroup->first_fields, sizeof workgroup->first_fields);
    wave->is_alone = worker->lone_waves > MAX_WAVES; /* so many have asked in vain */
    wave->ids = &start->shape->ids[index];
    uint32_t *scalars = memcpy(wave->scalars, start->sgprs, 4 * USUAL_SGPRS);
    scalars[start->info_sgpr] =
        (uint32_t)(index == 0) << INFO_FIRST_SHIFT | index << INFO_WAVE_SHIFT | start->waves;
    /* Before gfx12, for s_get_waveid_in_workgroup and XCC_ID. */
    scalars[TTMP8] = index << WAVE_NUMBER_SHIFT | workgroup->xcc;
    if (start->info_sgpr == IN_TTMPS) {
        memcpy(scalars + USUAL_SGPRS, start->sgprs + USUAL_SGPRS, 4 * (NO_SGPR - USUAL_SGPRS));
        scalars[TTMP6] = workgroup->place_in_cluster;
        scalars[TTMP7] = workgroup->cluster_id[2] << 16 | (uint16_t)workgroup->cluster_id[1];
        scalars[TTMP9] = workgroup->cluster_id[0];
    }
    for (int axis = 0; axis < 3; axis++)
        scalars[start->id_sgprs[axis]] = workgroup->id[axis];
    uint64_t exec = index + 1 == start->waves ? start->shape->last_exec : start->exec;
    memcpy(&scalars[EXEC], &exec, sizeof exec);
    memcpy(&scalars[ROUNDING], workgroup->mode, sizeof workgroup->mode);
    if (((const struct wave *)workgroup->first_fields)->version)
        for (int n = 0; n < 3; n++)
            scalars[RAMPS + RAMP_REGISTERS * n] = wave->ids->bases[n];
    else
        shape_write_ids(start->shape, index, wave->vectors);
    return wave;
}
