/* A workgroup's life on its worker: its LDS, and what its waves start with. */
#include "records.h"

#define UPDATE(place, value)                                                                       \
    do {                                                                                           \
        __typeof__(place) wanted = (value);                                                        \
        if ((place) != wanted)                                                                     \
            (place) = wanted;                                                                      \
    } while (0)

struct observer observer;
struct scheduler scheduler;
struct counters *counters;

/* Waves copy this in wide pieces. A load of that kind has to wait for narrow stores to it, and
 * those for all of the last wave's. So only what differs from the last workgroup is written. */
static void prepare_start(struct workgroup *workgroup, const struct dispatch *dispatch)
{
    const struct kernel *kernel = &dispatch->kernel->kernel;
    struct version *version =
        atomic_load_explicit(&dispatch->variant->version, memory_order_acquire);
    bool has_ramps = workgroup->shape == &dispatch->shape && dispatch->shape.layout.count;
    struct wave *model = (void *)workgroup->first_fields;
    UPDATE(model->entry, dispatch->variant->unit->key.address);
    UPDATE(model->lds, workgroup->lds);
    UPDATE(model->variant, dispatch->variant);
    UPDATE(model->version, version && version->starts_plainly && has_ramps ? version : NULL);
    UPDATE(model->lds_size, dispatch->lds_size);
    UPDATE(model->scratch_size, dispatch->scratch_size);
    UPDATE(model->size, kernel->wave_size);
    UPDATE(model->block, dispatch->entry_block);
    UPDATE(model->budget, wave_budget(current_worker));
    UPDATE(workgroup->mode[0], kernel->mode & 15);
    UPDATE(workgroup->mode[1], kernel->mode >> 4 & 15);
    UPDATE(workgroup->mode[2], kernel->mode & ~0xFFu);
}

/* One at a time, as they were stored. */
INLINE void copy_id(uint32_t to[3], const volatile uint32_t from[3])
{
    to[0] = from[0], to[1] = from[1], to[2] = from[2];
}

/* The card deals workgroups to its XCCs in turn. */
static uint32_t xcc_of(const struct dispatch *dispatch, const uint32_t id[3])
{
    const uint32_t *counts = dispatch->workgroups;
    return (id[0] + counts[0] * (id[1] + (uint64_t)counts[1] * id[2])) % dispatch->xccs;
}

struct workgroup *workgroup_create(struct worker *worker, struct dispatch *dispatch,
                                   const uint32_t id[3])
{
    struct workgroup *workgroup = worker->free_workgroups;
    if (workgroup) {
        worker->free_workgroups = workgroup->next;
    } else {
        workgroup = map_sparse(sizeof *workgroup);
        workgroup->lds = (char *)map_sparse(MAX_LDS + 2 * LDS_MARGIN) + LDS_MARGIN;
    }
    /* Compiled code reads out of range in place, and must find zeros there. */
    if (workgroup->lds_used > dispatch->lds_size)
        memset(workgroup->lds + dispatch->lds_size, 0, workgroup->lds_used - dispatch->lds_size);
    workgroup->lds_used = dispatch->lds_size;
    /* A masked load is very slow if its inactive lanes lie in a page that was never touched. */
    const volatile char *lds = workgroup->lds;
    (void)lds[-1], (void)lds[dispatch->lds_size];

    const struct kernel *kernel = &dispatch->kernel->kernel;
    copy_id(workgroup->id, id);
    SCHEDULE(choose_workgroup, dispatch, workgroup);
    copy_id(workgroup->cluster_id, workgroup->id);
    workgroup->place_in_cluster = 0;
    if (dispatch->clusters)
        cluster_enter(dispatch, workgroup);
    workgroup->xcc = dispatch->xccs > 1 ? xcc_of(dispatch, workgroup->id) : 0;
    uint32_t size[3];
    const volatile uint32_t *own_id = workgroup->id; /* one at a time, as they were stored */
    bool is_whole = true;
    for (int axis = 0; axis < 3; axis++) {
        uint32_t whole = dispatch->shape.size[axis];
        size[axis] = MIN(whole, dispatch->launch.grid[axis] - own_id[axis] * whole);
        is_whole &= size[axis] == whole;
    }
    if (!is_whole)
        shape_compute(&workgroup->edge, size, kernel);
    workgroup->shape = is_whole ? &dispatch->shape : &workgroup->edge;
    workgroup->next = NULL;
    workgroup->started = workgroup->waiting = workgroup->after_barrier = 0;
    workgroup->neighbour_count = 0;
    workgroup->is_recorded = false;
    workgroup->live = workgroup->shape->waves;
    prepare_start(workgroup, dispatch);
    SCHEDULE(order_waves, workgroup);
    OBSERVE(workgroup_started, dispatch, workgroup);
    return workgroup;
}

void workgroup_release(struct worker *worker, struct workgroup *workgroup)
{
    for (uint32_t i = 0; workgroup->live && i < workgroup->started; i++) {
        if (workgroup->waves[i])
            release_wave(worker, workgroup->waves[i]);
        workgroup->waves[i] = NULL;
    }
    if (workgroup->barriers.is_in_use)
        barriers_end(&workgroup->barriers);
    workgroup->next = worker->free_workgroups;
    worker->free_workgroups = workgroup;
}
