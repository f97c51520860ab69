/* A workgroup's life on its worker: its LDS, the start of its waves, and their barriers. */
#include <string.h>
#include <sys/mman.h>

#include "gpu.h"

enum { BARRIER_COST = 8 };

struct workgroup *workgroup_create(struct worker *worker, struct dispatch *dispatch,
                                   const uint32_t id[3])
{
    struct workgroup *workgroup = worker->free_workgroups;
    if (workgroup) {
        worker->free_workgroups = workgroup->next;
    } else {
        workgroup = allocate(sizeof *workgroup);
        workgroup->lds = (char *)map_pages(MAX_LDS + 2 * LDS_MARGIN) + LDS_MARGIN;
    }
    /* Compiled code reads out of range in place, and must find zeros there. */
    if (workgroup->lds_used > dispatch->lds_size)
        memset(workgroup->lds + dispatch->lds_size, 0, workgroup->lds_used - dispatch->lds_size);
    workgroup->lds_used = dispatch->lds_size;

    const struct kernel *kernel = &dispatch->kernel->kernel;
    uint32_t size[3];
    bool is_whole = true;
    for (int axis = 0; axis < 3; axis++) {
        uint32_t whole = dispatch->shape.size[axis];
        workgroup->id[axis] = id[axis];
        size[axis] = MIN(whole, dispatch->grid[axis] - id[axis] * whole);
        is_whole &= size[axis] == whole;
    }
    if (!is_whole)
        shape_compute(&workgroup->edge, size, kernel);
    workgroup->shape = is_whole ? &dispatch->shape : &workgroup->edge;
    workgroup->next = NULL;
    workgroup->started = 0;
    workgroup->live = workgroup->shape->waves;
    return workgroup;
}

/* The record that was last used is the one most likely to be in the cache. */
static struct wave *take_wave(struct worker *worker, uint64_t scratch)
{
    struct wave *wave = worker->free_waves;
    if (wave) {
        worker->free_waves = wave->next_free;
    } else {
        /* Page-aligned records would all fall into the same sets of the cache. */
        size_t colour = worker->waves_made++ * 17 % 64 * 64;
        wave = map_pages(sizeof *wave + colour) + colour;
        wave->pages = gpu_pages;
    }
    if (wave->scratch_capacity < scratch) {
        if (wave->scratch)
            munmap(wave->scratch, wave->scratch_capacity);
        wave->scratch = map_pages(scratch);
        wave->scratch_capacity = scratch;
    }
    return wave;
}

static void release_wave(struct worker *worker, struct wave *wave)
{
    if (wave->counters[0] | wave->counters[1]) {
        for (int i = 0; i < 2 && !worker->dispatch->kernel->kernel.is_internal; i++)
            __atomic_fetch_add(&counters->hooks[i], wave->counters[i], __ATOMIC_RELAXED);
        wave->counters[0] = wave->counters[1] = 0;
    }
    wave->next_free = worker->free_waves;
    worker->free_waves = wave;
}

static struct wave *start_wave(struct worker *worker, struct workgroup *workgroup, uint32_t index)
{
    const struct dispatch *dispatch = worker->dispatch;
    const struct kernel *kernel = &dispatch->kernel->kernel;
    const struct shape *shape = workgroup->shape;
    struct variant *variant = dispatch->variant;
    struct wave *wave = take_wave(worker, (uint64_t)dispatch->scratch_size * kernel->wave_size);
    wave->entry = variant->unit->key.address;
    wave->lds = workgroup->lds;
    wave->lds_size = dispatch->lds_size;
    wave->scratch_size = dispatch->scratch_size;
    wave->size = kernel->wave_size;
    wave->pc = 0;
    wave->block = dispatch->entry_block;
    wave->budget = wave_budget(worker);
    wave->at_barrier = false;
    wave->variant = variant;

    uint32_t *scalars = memcpy(wave->scalars, dispatch->sgprs, sizeof dispatch->sgprs);
    for (int axis = 0; axis < 3; axis++)
        scalars[kernel->workgroup_id[axis]] = workgroup->id[axis];
    scalars[kernel->workgroup_info] = (uint32_t)(index == 0) << 31 | index << 6 | shape->waves;
    uint64_t exec = index + 1 == shape->waves ? shape->last_exec : UINT64_MAX >> (64 - wave->size);
    memcpy(&scalars[EXEC], &exec, sizeof exec);
    scalars[ROUNDING] = kernel->mode & 15;
    scalars[DENORMALS] = kernel->mode >> 4 & 15;
    scalars[MODE_FLAGS] = kernel->mode & ~0xFFu;

    struct version *version = atomic_load_explicit(&variant->version, memory_order_acquire);
    bool has_ramps = shape == &dispatch->shape && shape->layout.count;
    wave->version = version && version->starts_plainly && has_ramps ? version : NULL;
    if (wave->version)
        for (int n = 0; n < 3; n++)
            scalars[RAMPS + RAMP_REGISTERS * n] = shape->bases[index][n];
    else
        shape_write_ids(shape, index, wave->vectors);
    return wave;
}

bool workgroup_run(struct worker *worker, struct workgroup *workgroup)
{
    uint32_t count = workgroup->shape->waves;
    worker->workgroup = workgroup;
    for (bool releases = false; workgroup->live; releases = true) {
        bool has_yielded = false;
        for (uint32_t i = 0; i < count; i++) {
            if (i == workgroup->started)
                workgroup->waves[workgroup->started++] = start_wave(worker, workgroup, i);
            struct wave *wave = workgroup->waves[i];
            if (!wave || (wave->at_barrier && !releases))
                continue;
            enum exit exit = wave_run(worker, wave);
            wave->at_barrier = exit == EXIT_BARRIER;
            worker->did_work |= exit != EXIT_SLEEP;
            if (exit == EXIT_END) {
                release_wave(worker, wave);
                workgroup->waves[i] = NULL;
                workgroup->live--;
            } else if (exit != EXIT_BARRIER || (wave->budget -= BARRIER_COST) <= 0) {
                wave->budget = wave_budget(worker);
                has_yielded = true;
            }
        }
        if (has_yielded)
            return false;
    }
    return true;
}

void workgroup_release(struct worker *worker, struct workgroup *workgroup)
{
    for (uint32_t i = 0; workgroup->live && i < workgroup->started; i++)
        if (workgroup->waves[i])
            release_wave(worker, workgroup->waves[i]);
    workgroup->next = worker->free_workgroups;
    worker->free_workgroups = workgroup;
}
