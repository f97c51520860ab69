/* The worker threads, and how each divides its time among the dispatches that it is assigned to.
 *
 * An assignment is charged for its turns, the less the higher its queue's priority, and the least
 * charged runs next. A new one starts at the worker's clock, so it waits for one turn.
 */
#include <sys/prctl.h>

#include "queues.h"

enum {
    SPIN_TIME = 100 * MICROSECOND,
    LONGEST_POLL = 20 * MILLISECOND,
    LONGEST_BLOCKED_POLL = 4 * MILLISECOND,
    NAP = 20 * MICROSECOND,
    SLEEPERS_CHARGE = 400 * MICROSECOND, /* lest waves that wait crowd out those that work */
    USUAL_PRIORITY = 7,
};

static bool is_started, checks_signals;
static _Atomic uint32_t busy_workers, waiting_workers;
static struct eventcount first_wakeup, others_wakeup;

static void forget_workers(void)
{
    is_started = false;
    busy_workers = waiting_workers = 0;
}
AFTER_FORK(forget_workers)

void pool_expect_work(void)
{
    eventcount_advance(&first_wakeup);
}

static void wake_all(void)
{
    eventcount_advance(&others_wakeup);
    eventcount_advance(&first_wakeup);
}

void pool_wake_helpers(void)
{
    eventcount_advance(&others_wakeup);
}

/* The first worker may be among them, so meanwhile all others poll in its place. */
static void note_waiting(int change)
{
    waiting_workers += change;
    wake_all();
}

/* The work below which one worker is quicker alone. */
uint64_t pool_time_to_share(void)
{
    return others_wakeup.sleepers || first_wakeup.sleepers ? 30 * MICROSECOND : 8 * MICROSECOND;
}

/* Each compilation takes a worker's place. If they shared a processor, a launch would often wait
 * for a worker that has claimed workgroups and is not running. */
void pool_parallelize(struct dispatch *dispatch)
{
    uint32_t workers = settings.threads - compilations;
    if (dispatch->most_workers < workers) {
        dispatch->most_workers = workers;
        placement_spread(current_worker);
        wake_all();
    }
}

static void insert(struct worker *worker, struct assignment *assignment)
{
    struct assignment **link = &worker->assignments;
    while (*link && (*link)->charged < assignment->charged)
        link = &(*link)->next;
    assignment->next = *link;
    *link = assignment;
}

static bool *has_joined(struct worker *worker, const struct dispatch *dispatch)
{
    return &worker->joined[dispatch->queue->id][dispatch - dispatch->queue->dispatches];
}

void worker_join(struct worker *worker, struct dispatch *dispatch)
{
    if (*has_joined(worker, dispatch) || dispatch->workers >= dispatch->most_workers)
        return;
    if (!dispatch->workers && worker->assignments && busy_workers < settings.threads) {
        wake_all(); /* a workgroup never changes its worker, so leave it to one that is idle */
        return;
    }
    if (!dispatch->workers++ && checks_signals)
        signals_install();
    *has_joined(worker, dispatch) = true;
    if (!worker->assignment_count++)
        busy_workers++;
    struct assignment *assignment = allocate(sizeof *assignment);
    *assignment = (struct assignment){.dispatch = dispatch,
                                      .batch = 1,
                                      .cursor = &assignment->resident,
                                      .charged = worker->clock};
    insert(worker, assignment);
}

/* KFD's priorities run from 0 to 15. The highest gets four times the usual share of time. */
static uint64_t charge(uint64_t time, uint32_t priority)
{
    return time << (15 - priority) / 3;
}

static void run_next_assignment(struct worker *worker)
{
    struct assignment *assignment = worker->assignments;
    uint64_t start = nanoseconds();
    worker->did_work = false;
    bool has_more = assignment_take_turn(worker, assignment, start);
    uint64_t spent = nanoseconds() - start;
    assignment->work_time += spent;
    worker->assignments = assignment->next;
    if (worker->assignments) {
        uint64_t time = worker->did_work ? spent : SLEEPERS_CHARGE;
        worker->clock += charge(time, USUAL_PRIORITY) / worker->assignment_count;
        assignment->charged += charge(time, assignment->dispatch->queue->priority);
        worker->clock = MIN(worker->clock, worker->assignments->charged + 1);
    } else {
        worker->clock = assignment->charged;
    }
    worker->idle_turns = worker->did_work ? 0 : worker->idle_turns + 1;
    if (has_more) {
        insert(worker, assignment);
    } else {
        *has_joined(worker, assignment->dispatch) = false;
        if (!--worker->assignment_count)
            busy_workers--;
        assignment_end(worker, assignment);
        free(assignment);
    }
    if (worker->assignments &&
        worker->idle_turns >= worker->assignment_count) { /* all are in s_sleep */
        worker->idle_turns = 0;
        eventcount_await(&others_wakeup, others_wakeup.count, NAP);
    }
}

/* While the process is evicted nothing runs, and it asks for the GPU back once it has work. */
static bool find_work(struct worker *worker)
{
    if (!process_page->is_evicted)
        return queues_serve(worker) || worker->assignments;
    if (!worker->assignments && !queues_have_work())
        return false;
    if (tell_driver(CONNECTION_RESTORE, (struct message){REQUEST_RESTORE}, NULL))
        eventcount_await(&others_wakeup, others_wakeup.count,
                         LONGEST_POLL); /* the driver is gone */
    wake_all();
    return queues_serve(worker) || worker->assignments;
}

/* Doorbells are plain stores, so the first worker polls, less often as the quiet lasts. */
static uint64_t poll_interval(uint64_t quiet)
{
    return MIN(SPIN_TIME / 2 + quiet / 8,
               queues_are_blocked() ? LONGEST_BLOCKED_POLL : LONGEST_POLL);
}

/* Waking a thread takes as long as a short kernel, so it stays awake for longer while others work.
 * Says whether to look at the queues again, which one that polls does often. */
static bool spin(const struct eventcount *wakeup, uint32_t seen, uint64_t busy_at, bool polls)
{
    for (;;) {
        uint64_t now = nanoseconds();
        if (now - busy_at >= (busy_workers ? 2 * SPIN_TIME : polls ? SPIN_TIME : SPIN_TIME / 4))
            return false;
        while (wakeup->count == seen && nanoseconds() - now < 2 * MICROSECOND)
            __builtin_ia32_pause();
        if (wakeup->count != seen)
            return true;
        if (!give_way())
            return false;
        if (polls)
            return true;
    }
}

static void work(void *argument)
{
    struct worker *worker = current_worker = argument;
    prctl(PR_SET_TIMERSLACK, 5 * MICROSECOND);
    sigsetjmp(worker->on_failure, false); /* a failed dispatch is left like any stopped one */
    uint64_t busy_at = nanoseconds(), expected_at = busy_at;
    for (;;) {
        bool polls = worker->is_first || waiting_workers;
        struct eventcount *wakeup = polls ? &first_wakeup : &others_wakeup;
        uint32_t seen = wakeup->count;
        placement_note(worker);
        if (find_work(worker)) {
            if (worker->assignments)
                run_next_assignment(worker);
            busy_at = expected_at = nanoseconds();
            continue;
        }
        if (!worker->is_first && lending_help()) {
            busy_at = nanoseconds();
            continue;
        }
        uint64_t now = nanoseconds();
        if (spin(wakeup, seen, busy_at, polls))
            continue;
        if (polls || !waiting_workers)
            eventcount_await(wakeup, seen, polls ? poll_interval(now - expected_at) : 0);
        if (wakeup->count != seen)
            expected_at = nanoseconds();
    }
}

static void map_counters(void)
{
    char path[1024];
    snprintf(path, sizeof path, "%s/counters", driver_directory());
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        fatal("cannot open %s (%s)%s", path, strerror(errno),
              errno == EMFILE ? "; raise `ulimit -n`" : "");
    counters = mmap(NULL, sizeof *counters, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (counters == MAP_FAILED)
        fatal("cannot map %s; is `ulimit -v` set?", path);
    close(fd);
}

void pool_start(void)
{
    if (is_started)
        return;
    is_started = true;
    checks_signals = !is_preloaded();
    map_counters();
    signals_install();
    placement_start();
    for (uint32_t i = 0; i < settings.threads; i++) {
        struct worker *worker = map_pages(sizeof *worker);
        worker->number = i;
        worker->is_first = i == 0;
        worker->note_waiting = note_waiting;
        worker->random = settings.stress + i;
        start_thread("pumice-worker", work, worker);
    }
}
