/* The host runs ahead of the GPU, so a kernel must see the heap as it was at its launch. Each
 * change that the program does not wait for ends an epoch, and a packet belongs to the one in which
 * it was written. */
#include "check.h"

enum { PATIENCE = 1000 }; /* in naps */

/* The packets below `end` were written in `epoch` or earlier. */
struct boundary {
    uint64_t end, epoch;
    struct boundary *next;
};

struct checked_queue {
    uint64_t retired;
    struct boundary *first, *last; /* only those of packets that are yet to retire */
};

/* The first is taken before the queues' lock, and the second after it. */
LOCK(ending);
LOCK(lock);
static _Atomic uint64_t current = FIRST_EPOCH, oldest = FIRST_EPOCH;

/* Not from the heap, where a leak checker would take it for lost. */
static struct checked_queue *state_of(struct queue *queue)
{
    return queue->observed = queue->observed ?: map_pages(sizeof(struct checked_queue));
}

static void add_boundary(struct queue *queue, void *least)
{
    if (!queue->ops->runs_kernels)
        return;
    HOLD(lock);
    struct checked_queue *state = state_of(queue);
    uint64_t end = state->retired + MAX(queue_backlog(queue), queue->running);
    if (end > (state->first ? state->last->end : state->retired)) {
        struct boundary *boundary = allocate(sizeof *boundary);
        *boundary = (struct boundary){end, current};
        state->last = *(state->first ? &state->last->next : &state->first) = boundary;
    }
    if (state->first)
        *(uint64_t *)least = MIN(*(uint64_t *)least, state->first->epoch);
}

uint64_t epoch_begin(void)
{
    HOLD(ending);
    uint64_t next = current + 1, least = next;
    queues_visit(add_boundary, &least);
    current = next;
    oldest = least;
    return next;
}

uint64_t epoch_now(void)
{
    return current;
}

uint64_t epoch_oldest(void)
{
    return oldest;
}

/* A kernel may be waiting for the host, so one that has outlasted our patience gets no more. */
bool epoch_wait_for(uint64_t epoch)
{
    static _Atomic uint64_t stuck_in;
    for (uint32_t polls = 0; epoch_begin(), oldest < epoch; polls++) {
        if (polls == PATIENCE || oldest == stuck_in) {
            stuck_in = oldest;
            return false;
        }
        drain_nap();
    }
    return true;
}

uint64_t epoch_of(struct queue *queue, uint64_t index)
{
    HOLD(lock);
    const struct boundary *boundary = state_of(queue)->first;
    while (boundary && boundary->end <= index)
        boundary = boundary->next;
    uint64_t epoch = boundary ? boundary->epoch : current;
    return epoch;
}

void epochs_retire(struct queue *queue, uint64_t index)
{
    HOLD(lock);
    struct checked_queue *state = state_of(queue);
    state->retired = index + 1;
    for (struct boundary *old; (old = state->first) && old->end <= state->retired; free(old))
        state->first = old->next;
}
