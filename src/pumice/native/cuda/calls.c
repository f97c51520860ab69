/* The host's side of a kernel that calls it, as printf does.
 *
 * The NVIDIA GPU can send no interrupt, so the mailboxes are watched. And its atomics are not
 * atomic for the CPU, so the swaps on a hostcall buffer's stacks are made here, on its behalf.
 */
#include "nvidia.h"

enum { EAGER_TIME = MILLISECOND, NAP = 50 * MICROSECOND };

static struct cuda_call *calls;
static uint64_t tickets;
static _Atomic uint32_t callers; /* kernels in flight */
static struct eventcount expected;

static bool answer(uint64_t ticket)
{
    struct cuda_call *call = &calls[ticket % CALL_SLOTS];
    uint64_t first_turn = ticket / CALL_SLOTS * CALL_STEPS, old;
    if (call->turn != first_turn + CALL_ASKED)
        return false;
    old = call->expected;
    atomic_compare_exchange_strong((_Atomic uint64_t *)call->address, &old, call->value);
    call->value = old;
    call->turn = first_turn + CALL_ANSWERED;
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
        tickets = nvidia_allocate(sizeof(uint64_t));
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
