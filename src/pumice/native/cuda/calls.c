/* The host's side of a kernel that calls it, as printf does.
 *
 * The NVIDIA GPU can send no interrupt, so the mailboxes are watched. And its atomics are not
 * atomic for the CPU, so those on the host's memory are made here, on its behalf.
 */
#include "nvidia.h"
#include "wave/routines/routines.h"

enum { EAGER_TIME = MILLISECOND, NAP = 50 * MICROSECOND };

static struct cuda_call *calls;
static uint64_t tickets;
static _Atomic uint32_t callers; /* kernels in flight */
static struct eventcount expected;

static bool answer(uint64_t ticket)
{
    struct cuda_call *call = &calls[ticket % CALL_SLOTS];
    if (call->asked != ticket + 1)
        return false;
    call->value = atomic_update_one(call->atomic, call->size, (void *)call->address, call->value,
                                    call->expected);
    call->answered = ticket + 1;
    return true;
}

static void serve(void *unused)
{
    (void)unused;
    for (uint64_t ticket = 0, busy_at = 0;;) {
        uint32_t seen = expected.count;
        bool is_wanted = callers;
        for (; answer(ticket); ticket++)
            busy_at = nanoseconds();
        events_fire_mailboxes();
        if (!is_wanted)
            eventcount_await(&expected, seen, 0);
        else if (nanoseconds() - busy_at > EAGER_TIME)
            nanosleep(&(struct timespec){.tv_nsec = NAP}, NULL);
    }
}

void calls_expect(struct cuda_launch *launch)
{
    if (!calls) {
        calls = nvidia_allocate_pinned(CALL_SLOTS * sizeof *calls);
        tickets = nvidia_allocate(sizeof(struct cuda_tickets));
        start_thread("pumice-calls", serve, NULL);
    }
    launch->calls = (uintptr_t)calls;
    launch->tickets = tickets;
    if (!callers++)
        eventcount_advance(&expected);
}

void calls_end(void)
{
    callers--;
}
