/* Keeping the workers on different processors.
 *
 * On a machine that has been busy, Linux wakes a thread where it last ran without looking further.
 * One worker may then wait behind another for milliseconds while a processor is idle. Workers are
 * not pinned, since other processes may use the machine too: one that would wait is only sent
 * elsewhere for that start.
 */
#include <sched.h>

#include "queues.h"

static struct place {
    alignas(64) _Atomic pid_t thread;
    _Atomic int processor; /* on which it was last seen */
    _Atomic bool is_sent;
    cpu_set_t allowed; /* before it was sent */
} *places;
static _Atomic bool is_spreading;

void placement_start(void)
{
    places = map_pages(settings.threads * sizeof *places);
    is_spreading = false;
}

void placement_note(const struct worker *worker)
{
    struct place *own = &places[worker->number];
    if (!own->thread)
        own->thread = syscall(SYS_gettid);
    if (own->is_sent) {
        sched_setaffinity(0, sizeof own->allowed, &own->allowed);
        own->is_sent = false;
    }
    int processor = sched_getcpu();
    if (own->processor != processor)
        own->processor = processor;
}

static void send_away(struct place *place, const cpu_set_t *taken)
{
    if (place->is_sent || sched_getaffinity(place->thread, sizeof place->allowed, &place->allowed))
        return;
    cpu_set_t vacant;
    CPU_AND(&vacant, &place->allowed, taken);
    CPU_XOR(&vacant, &place->allowed, &vacant);
    if (CPU_COUNT(&vacant) && !sched_setaffinity(place->thread, sizeof vacant, &vacant))
        place->is_sent = true;
}

void placement_spread(const struct worker *waker)
{
    if (atomic_exchange(&is_spreading, true))
        return;
    placement_note(waker);
    cpu_set_t taken = {0}, seen = {0};
    for (uint32_t n = 0; n < settings.threads; n++)
        CPU_SET(places[n].processor, &taken);
    for (uint32_t n = 0; n < settings.threads; n++) {
        struct place *place = &places[(waker->number + n) % settings.threads];
        int processor = place->processor;
        if (place->thread && CPU_ISSET(processor, &seen))
            send_away(place, &taken);
        CPU_SET(processor, &seen);
    }
    is_spreading = false;
}
