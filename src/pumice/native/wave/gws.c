/* Global wave sync: barriers and semaphores among the waves of a queue's kernels. */
#include "wave.h"

LOCK(lock);

static struct gws_resource *resource_of(struct worker *worker, uint32_t id)
{
    return &worker->dispatch->gws[id % GWS_RESOURCES];
}

void gws_init(struct worker *worker, uint32_t id, uint32_t value)
{
    struct gws_resource *resource = resource_of(worker, id);
    HOLD(lock);
    resource->missing = value;
    resource->given = resource->taken + value;
}

/* The device library sends one wave of each workgroup here, while the rest wait at s_barrier. */
void gws_arrive(struct worker *worker, uint32_t id, uint32_t value)
{
    struct gws_resource *barrier = resource_of(worker, id);
    pthread_mutex_lock(&lock);
    if (barrier->missing) {
        barrier->missing--;
        worker->workgroup->parked_at = barrier;
        worker->workgroup->parked_round = barrier->round;
    } else {
        barrier->missing = value;
        barrier->round++;
    }
    pthread_mutex_unlock(&lock);
    worker->did_work = true;
}

void gws_give(struct worker *worker, uint32_t id, uint32_t count)
{
    struct gws_resource *semaphore = resource_of(worker, id);
    HOLD(lock);
    int32_t waiting = semaphore->taken - semaphore->given;
    semaphore->given += count == UINT32_MAX ? (uint32_t)MAX(waiting, 0) : count;
}

uint32_t gws_take(struct worker *worker, uint32_t id)
{
    return ++resource_of(worker, id)->taken;
}

bool gws_grants(struct worker *worker, uint32_t id, uint32_t ticket)
{
    return (int32_t)(resource_of(worker, id)->given - ticket) >= 0;
}
