/* Which launches are ordered: by their queue, by a barrier packet, or by the host, which waits for
 * one and then submits another. Queues, signals and the host each have a vector clock. The
 * runtime learns of more ends than the program waits for, so the program has a clock of its own.
 */
#include "tools/check/host/calls.h"

enum { BUCKETS = 4096 };
static const size_t MOST_LAUNCHES = 1 << 26, MOST_WORKGROUPS = UINT32_MAX;

/* What the host knew when it rang a doorbell for the packets up to `index`. */
struct submission {
    uint64_t index;
    struct clock clock;
    const struct host_stack *call;
    bool awaits_host;
    struct submission *next;
};

/* A signal's, or with submissions a queue's. */
struct holder {
    uint64_t address;
    struct clock clock;
    struct submission *first, *last;
    uint64_t noticed; /* how many of its packets */
    bool has_doorbell;
    struct holder *next;
};

static int64_t (*real_load)(struct amd_signal *);
static void (*real_store)(struct amd_signal *, int64_t);
static int64_t (*real_wait)(struct amd_signal *, uint32_t, int64_t, uint64_t, uint32_t);
static int (*real_on_signal)(struct amd_signal *, uint32_t, int64_t, void *, void *);

LOCK(lock);
static struct holder *holders[BUCKETS];
static struct clock host, program, queue_clocks[CLOCKS];
static __thread bool is_in_handler;
static struct launch_record *launches;
static _Atomic uint32_t launch_count;
static uint32_t cursors[CLOCKS]; /* the first launch that is not known to precede each queue */

static struct holder *holder_at(uint64_t address, bool creates)
{
    struct holder **link = &holders[address / 64 % BUCKETS];
    while (*link && (*link)->address != address)
        link = &(*link)->next;
    if (!*link && creates)
        (*link = allocate(sizeof **link))->address = address;
    return *link;
}

static void join(struct clock *clock, const struct clock *other)
{
    for (size_t i = 0; i < LENGTH(clock->tickets); i++)
        clock->tickets[i] = MAX(clock->tickets[i], other->tickets[i]);
}

bool clock_covers(const struct clock *clock, const struct clock *other)
{
    bool covers = true;
    for (int i = 0; i < CLOCKS; i++)
        covers &= clock->tickets[i] >= other->tickets[i];
    return covers;
}

uint32_t launch_ticket(const struct launch_record *launch)
{
    return launch - launches + 1;
}

bool clock_has(const struct clock *clock, const struct launch_record *launch)
{
    return clock->tickets[launch->queue % CLOCKS] >= launch_ticket(launch);
}

static void join_signal(struct clock *clock, const struct amd_signal *signal)
{
    const struct holder *holder = holder_at((uintptr_t)signal, false);
    if (holder)
        join(clock, &holder->clock);
}

void order_program_waited(void)
{
    pthread_mutex_lock(&lock);
    struct clock known = program = host;
    pthread_mutex_unlock(&lock);
    guards_relax(&known);
    accesses_forget();
}

void order_note_host_access(struct clock *known)
{
    HOLD(lock);
    host.tickets[HOST]++;
    *known = has_callbacks ? host : program;
    known->tickets[HOST] = host.tickets[HOST];
    known->tickets[SUBMISSIONS] = host.tickets[SUBMISSIONS];
}

static int64_t host_sees(const struct amd_signal *signal, int64_t value)
{
    pthread_mutex_lock(&lock);
    join_signal(&host, signal);
    pthread_mutex_unlock(&lock);
    if (has_made_calls && !current_call && !is_in_handler) /* in another, which may be a wait */
        order_program_waited();
    return value;
}

static int64_t load(struct amd_signal *signal)
{
    return host_sees(signal, real_load(signal));
}

static int64_t wait(struct amd_signal *signal, uint32_t condition, int64_t reference,
                    uint64_t timeout, uint32_t how)
{
    guards_count_waiters(has_made_calls);
    int64_t value = real_wait(signal, condition, reference, timeout, how);
    guards_count_waiters(-has_made_calls);
    return host_sees(signal, value);
}

struct handler {
    struct amd_signal *signal;
    bool (*function)(int64_t, void *);
    void *argument;
};

static bool handle(int64_t value, struct handler *handler)
{
    is_in_handler = true;
    bool stays = handler->function(host_sees(handler->signal, value), handler->argument);
    if (!stays)
        free(handler);
    return stays;
}

static int on_signal(struct amd_signal *signal, uint32_t condition, int64_t reference,
                     void *function, void *argument)
{
    struct handler *handler = allocate(sizeof *handler);
    *handler = (struct handler){signal, function, argument};
    return real_on_signal(signal, condition, reference, function ? handle : NULL, handler);
}

static void submit(struct holder *queue, uint64_t index)
{
    const struct call *call = call_outermost();
    struct submission *submission = allocate(sizeof *submission);
    host.tickets[SUBMISSIONS]++;
    *submission = (struct submission){index, host, call ? call->stack : NULL,
                                      call && call->roles & AWAITS_HOST};
    queue->last = *(queue->first ? &queue->last->next : &queue->first) = submission;
}

static void store(struct amd_signal *signal, int64_t value)
{
    pthread_mutex_lock(&lock);
    if (signal->kind < 0) {
        struct holder *queue = holder_at(signal->queue_ptr + AMD_QUEUE_READ_INDEX, true);
        queue->has_doorbell = true;
        submit(queue, value);
    } else {
        join(&holder_at((uintptr_t)signal, true)->clock, &host);
    }
    pthread_mutex_unlock(&lock);
    real_store(signal, value);
}

/* The HSA runtime rings the doorbell of its own copies unheard. */
static void notice_packets(struct queue *queue, void *unused)
{
    (void)unused;
    uint64_t backlog = queue->ops->runs_kernels ? queue_backlog(queue) : 0;
    if (!backlog)
        return;
    uint64_t first = *(_Atomic uint64_t *)queue->setup.read_index, end = first + backlog;
    pthread_mutex_lock(&lock);
    struct holder *holder = holder_at(queue->setup.read_index, true);
    first = MAX(first, holder->noticed);
    if (first < end && !holder->has_doorbell)
        submit(holder, end - 1);
    holder->noticed = end;
    pthread_mutex_unlock(&lock);
    while (first < end)
        guards_submit(aql_packet(queue, first++));
}

void order_program_enqueued(void)
{
    queues_visit(notice_packets, NULL);
}

void order_load_runtime(void **core, void **amd)
{
    WRAP(core, SLOT_hsa_signal_load_scacquire, load, real_load);
    WRAP(core, SLOT_hsa_signal_store_screlease, store, real_store);
    WRAP(core, SLOT_hsa_signal_wait_scacquire, wait, real_wait);
    WRAP(amd, SLOT_hsa_amd_signal_async_handler, on_signal, real_on_signal);
    core[SLOT_hsa_signal_load_relaxed] = load;
    core[SLOT_hsa_signal_store_relaxed] = store;
    core[SLOT_hsa_signal_wait_relaxed] = wait;
}

/* NULL if its doorbell has not rung yet, and so it is being submitted now. */
static const struct submission *submission_of(const struct queue *queue, uint64_t index)
{
    struct holder *holder = holder_at(queue->setup.read_index, true);
    for (struct submission *old; (old = holder->first) && old->index < index; free(old))
        holder->first = old->next;
    return holder->first;
}

/* A client that does not use the HSA runtime shows no waits, so for it all earlier launches count
 * as done. */
static struct clock *clock_for(const struct queue *queue, const struct submission *submission)
{
    struct clock *clock = &queue_clocks[queue->id % CLOCKS];
    join(clock, submission ? &submission->clock : &host);
    for (int i = 0; i < CLOCKS && !real_wait; i++)
        clock->tickets[i] = launch_count;
    return clock;
}

void order_start(struct dispatch *dispatch)
{
    uint64_t index = dispatch->launch.id, epoch = epoch_of(dispatch->queue, index);
    HOLD(lock);
    if (!launches) {
        launches = reserve_pages(MOST_LAUNCHES * sizeof *launches, PROT_READ | PROT_WRITE);
        flags_start();
    }
    uint32_t id = dispatch->queue->id, first = launch_count ? launches[launch_count - 1].end : 1;
    if (launch_count == MOST_LAUNCHES || dispatch->total > MOST_WORKGROUPS - first)
        fatal("check can follow 67 million launches and 4 billion workgroups in one process");
    struct launch_record *launch = &launches[launch_count];
    *launch = (struct launch_record){dispatch->launch.kernel_object, first,
                                     first + dispatch->total,        id,
                                     dispatch->queue->setup.gpu,     dispatch->shape.wave_size};
    for (int axis = 0; axis < 3; axis++) {
        launch->workgroups[axis] = dispatch->workgroups[axis];
        launch->size[axis] = dispatch->shape.size[axis];
    }
    const struct submission *submission = submission_of(dispatch->queue, index);
    struct clock *clock = clock_for(dispatch->queue, submission);
    launch->host_tick = clock->tickets[HOST];
    launch->call = submission ? submission->call : latest_stack;
    struct checked_dispatch *state = dispatch->observed = allocate(sizeof *state);
    *state = (struct checked_dispatch){
        launch,
        *clock,
        .lds_size = dispatch->launch.lds_size,
        .scratch_size = MIN(dispatch->launch.scratch_size, dispatch->scratch_size),
        .kernarg = dispatch->launch.kernarg,
        .epoch = epoch};
    uint32_t *cursor = &cursors[id % CLOCKS];
    while (*cursor < launch_count && clock_has(&state->clock, &launches[*cursor]))
        ++*cursor;
    state->horizon = launches[*cursor].first;
    clock->tickets[id % CLOCKS] = ++launch_count;
}

/* The launch's queue may know of more by now than it did. */
static void add_launch(struct clock *clock, const struct launch_record *launch, uint32_t ticket)
{
    struct clock its = queue_clocks[launch->queue % CLOCKS];
    its.tickets[launch->queue % CLOCKS] = ticket;
    join(clock, &its);
}

void order_add_launch(struct clock *clock, const struct launch_record *launch)
{
    HOLD(lock);
    add_launch(clock, launch, launch_ticket(launch));
}

/* What came before that launch in its queue has ended. */
void order_see(struct checked_dispatch *dispatch, const struct launch_record *launch)
{
    if (clock_has(&dispatch->seen, launch))
        return;
    HOLD(lock);
    add_launch(&dispatch->clock, launch, launch_ticket(launch) - 1);
    add_launch(&dispatch->seen, launch, launch_ticket(launch));
}

void order_end(struct dispatch *dispatch)
{
    struct checked_dispatch *state = dispatch->observed;
    struct clock *clock = &queue_clocks[dispatch->queue->id % CLOCKS];
    HOLD(lock);
    join(clock, &state->seen);
    if (state->launch->hears_host) {
        join(clock, &host);
        state->launch->heard_tick = host.tickets[HOST];
    }
    state->launch->has_ended = true;
}

void order_retire(struct queue *queue, uint64_t index, const struct packet_signals *signals)
{
    HOLD(lock);
    const struct submission *submission = submission_of(queue, index);
    struct clock *clock = clock_for(queue, submission);
    if (submission && submission->awaits_host)
        join(clock, &host);
    for (size_t i = 0; i < LENGTH(signals->awaited); i++)
        join_signal(clock, signals->awaited[i]);
    if (signals->completion)
        join(&holder_at((uintptr_t)signals->completion, true)->clock, clock);
}

const struct launch_record *launch_of(uint32_t serial)
{
    uint32_t low = 0, high = launch_count - 1;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (launches[middle].end <= serial)
            low = middle + 1;
        else
            high = middle;
    }
    return &launches[low];
}
