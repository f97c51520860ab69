/* From a launch to what each of its waves starts with. */
#include "queues.h"

enum { SCRATCH_GRANULE = 32, MAX_SCRATCH = 1 << 18 };
static const uint32_t scratch_descriptor[4] = {0, SCRATCH_DESCRIPTOR, UINT32_MAX,
                                               SCRATCH_ADDS_LANE};

static enum step refuse(struct dispatch *dispatch, enum fault fault, uint64_t detail)
{
    dispatch_fail(dispatch, (struct report){fault, .address = detail});
    return STEP_BAD;
}

static void set_pair(uint32_t *sgprs, unsigned number, uint64_t value)
{
    memcpy(&sgprs[number], &value, sizeof value);
}

static bool set_sgprs(struct dispatch *dispatch)
{
    const struct launch *launch = &dispatch->launch;
    const struct kernel *kernel = &dispatch->kernel->kernel;
    uint32_t *sgprs = memset(dispatch->sgprs, 0, sizeof dispatch->sgprs);
    if (launch->user_sgprs) { /* the driver has refused more than fit */
        memcpy(sgprs, launch->user_sgprs, 4 * (launch->shader.rsrc2 >> 1 & 31));
        return true;
    }
    memcpy(&sgprs[kernel->scratch_descriptor], scratch_descriptor, sizeof scratch_descriptor);
    set_pair(sgprs, kernel->dispatch_pointer, launch->packet);
    set_pair(sgprs, kernel->queue_pointer, launch->queue);
    set_pair(sgprs, kernel->kernarg_pointer, launch->kernarg);
    set_pair(sgprs, kernel->dispatch_id, launch->id);
    sgprs[kernel->scratch_size] = launch->scratch_size;
    uint64_t preloaded = launch->kernarg + 4 * kernel->preload_offset;
    size_t size = 4 * kernel->preload_count;
    bool is_open = !size || (are_mapped(preloaded, preloaded + size - 1) &&
                             !copy_from_user(&sgprs[kernel->preload], preloaded, size));
    if (!is_open)
        refuse(dispatch, FAULT_UNMAPPED, preloaded);
    return is_open;
}

static uint32_t round_up(uint32_t size, uint32_t granule)
{
    return (size + granule - 1) / granule * granule;
}

enum step dispatch_prepare(struct dispatch *dispatch)
{
    const struct launch *launch = &dispatch->launch;
    dispatch->is_stopped = dispatch->has_report = false;
    dispatch->most_workers = 1;
    dispatch->report.kernel_object = launch->kernel_object;
    uint64_t workitems = 1, total = 1;
    for (unsigned axis = 0; axis < 3; axis++) {
        uint64_t size = launch->size[axis];
        workitems *= size;
        dispatch->workgroups[axis] = (launch->grid[axis] + size - 1) / MAX(size, 1);
        if (__builtin_mul_overflow(total, dispatch->workgroups[axis], &total) || total >> 62)
            return refuse(dispatch, FAULT_DIMENSIONS, 0);
    }
    if (!workitems || workitems > MAX_WORKGROUP)
        return refuse(dispatch, FAULT_WORKGROUP_SIZE, workitems);
    if (launch->lds_size > dispatch->queue->setup.lds_size)
        return refuse(dispatch, FAULT_LDS_SIZE, launch->lds_size);
    int error = loader_find_code(dispatch);
    if (error == -EAGAIN)
        return STEP_BLOCKED;
    if (error)
        return refuse(dispatch, error == -EFAULT ? FAULT_NO_CODE : FAULT_TRANSLATION,
                      launch->kernel_object);
    if (!set_sgprs(dispatch))
        return STEP_BAD;

    const struct kernel *kernel = &dispatch->kernel->kernel;
    dispatch->scratch_size = round_up(MIN(launch->scratch_size, MAX_SCRATCH), SCRATCH_GRANULE);
    dispatch->lds_size = round_up(launch->lds_size, LDS_GRANULE);
    dispatch->total = total;
    dispatch->next = dispatch->work_time = 0;
    clusters_start(dispatch);
    dispatch->started_at = nanoseconds();
    dispatch->evicted_time = process_page->evicted_time;
    if (!kernel->is_internal)
        __atomic_fetch_add(&counters->dispatches, 1, __ATOMIC_RELAXED);
    SCHEDULE(dispatch_started, dispatch);
    OBSERVE(dispatch_started, dispatch);
    uint64_t each = dispatch->kernel->workgroup_time;
    if (total > 1 && (!each || total > pool_time_to_share() / each))
        pool_parallelize(dispatch);
    return STEP_STARTED;
}

void dispatch_finish(struct dispatch *dispatch)
{
    if (dispatch->total)
        dispatch->kernel->workgroup_time = dispatch->work_time / dispatch->total + 1;
    OBSERVE(dispatch_ended, dispatch);
}
