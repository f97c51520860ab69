/* A process that exits first lets its queues run dry.
 *
 * A card would have run a short kernel by then, and reported its fault, while here it may not even
 * be translated. Work that does not get on is given up, since on a card the exit ends it too.
 */
#include "queues.h"

enum { POLL = MILLISECOND };
enum { PATIENCE = 3000, OBSERVERS_PATIENCE = 10000, TESTS_PATIENCE = 20000 }; /* in polls */
enum { TIME_TO_ABORT = 500 * MILLISECOND };

static _Atomic pid_t owner; /* of the queues: a child has none, though after vfork it sees them */
static _Atomic bool has_given_up, has_lost_work;
static _Atomic uint64_t faulted_at;

static void forget_exit(void)
{
    has_given_up = has_lost_work = false;
    owner = faulted_at = 0;
}
AFTER_FORK(forget_exit)

static void add_backlog(struct queue *queue, void *total)
{
    *(uint64_t *)total += queue_backlog(queue);
}

static uint64_t backlog(void)
{
    uint64_t total = 0;
    queues_visit(add_backlog, &total);
    return total;
}

void drain_nap(void)
{
    pool_expect_work();
    nanosleep(&(struct timespec){.tv_nsec = POLL}, NULL);
    channel_wait_for(CONNECTION_CODE);
}

/* Patience starts anew only when less is left than ever, as another thread may go on launching. */
static bool runs_dry(void)
{
    uint32_t polls = 0, patience = observer.access ? OBSERVERS_PATIENCE : PATIENCE;
    if (*test_directory())
        patience = TESTS_PATIENCE;
    for (uint64_t left, least = UINT64_MAX; (left = backlog()); least = MIN(least, left)) {
        if ((polls = left < least ? 0 : polls + 1) > patience)
            return false;
        drain_nap();
    }
    return true;
}

static bool may_drain(void)
{
    return owner && owner == getpid() && !current_worker;
}

EXPORT void pumice_drain(void)
{
    if (!may_drain())
        return;
    has_given_up = has_given_up || !runs_dry();
    /* ROCr hears of a fault on a thread of its own, which must not lose a race with the exit. */
    while (faulted_at && is_preloaded() && nanoseconds() - faulted_at < TIME_TO_ABORT)
        drain_nap();
}

/* Between a suite's cases. A kernel that is meant to outlast them is waited for only once. */
void pumice_drain_case(void)
{
    static _Atomic bool is_stuck;
    if (may_drain())
        is_stuck = is_stuck ? backlog() : !runs_dry();
}

/* The program's own handlers and destructors may have launched more, or ended what was running. */
__attribute__((destructor)) void drain_at_last(void)
{
    pumice_drain();
    if (!may_drain() || !has_given_up || !(has_lost_work || backlog()))
        return;
    if (observer.work_lost)
        observer.work_lost();
    else
        dprintf(STDERR_FILENO, "pumice: warning: the program exited while the GPU was still at "
                               "work, so a later fault would go unseen\n");
}

/* Handlers run in the reverse order, and each module of kernels has one that unloads it. */
void drain_register(void)
{
    static _Atomic uint32_t registered_in;
    if (!owner) {
        owner = getpid();
        at_quick_exit(drain_at_last);
    }
    if (registered_in != code_epoch()) {
        registered_in = code_epoch();
        atexit(pumice_drain);
    }
}

void drain_note_fault(void)
{
    faulted_at = nanoseconds();
}

bool drain_has_fault(void)
{
    return faulted_at && may_drain();
}

void drain_note_stop(struct queue *queue)
{
    if (has_given_up && queue_backlog(queue))
        has_lost_work = true;
}
