/* KFD's events: what the runtime sleeps on, and what the GPU wakes it with. */
#include "abi/kfd.h"
#include "client.h"

/* A signal event's id is its slot in the event page. The other kinds come after those. */
enum { SLOTS = 4096, EVENTS = SLOTS + 1024, MOST_AWAITED = 1 << 16, MOST_REPEATS = 4 };
static const uint64_t idle_slot = -1;

LOCK(lock);
static struct eventcount fired;
static _Atomic uint64_t *_Atomic slots;
static _Atomic uint32_t slots_used;
static struct kfd_event {
    uint64_t age; /* zero if it does not exist */
    uint32_t type, waiters;
    bool resets_itself, is_set;
} events[EVENTS];
static struct kfd_memory_exception_data last_fault;

static void forget_events(void)
{
    if (slots_used || events[SLOTS].age) /* most forks have none, and need not touch the table */
        memset(events, 0, sizeof events);
    slots = NULL;
    slots_used = 0;
}
AFTER_FORK(forget_events)

static struct kfd_event *find(uint32_t id)
{
    return id < EVENTS && events[id].age ? &events[id] : NULL;
}

/* Whether anybody needs waking. */
static bool set(struct kfd_event *event)
{
    event->age++;
    event->is_set = !event->resets_itself || !event->waiters;
    return event->waiters;
}

void event_fire(uint32_t id)
{
    pthread_mutex_lock(&lock);
    bool wake = find(id) && set(&events[id]);
    pthread_mutex_unlock(&lock);
    if (wake)
        eventcount_advance(&fired);
}

bool events_have_mailbox_at(uint64_t address)
{
    return slots && address - (uintptr_t)slots < SLOTS * sizeof *slots;
}

/* s_sendmsg carries only eight bits of the id, so look for the mailboxes that were written. */
void events_fire_mailboxes(void)
{
    _Atomic uint64_t *page = slots;
    for (uint32_t id = 0, end = page ? slots_used : 0; id < end; id++)
        if (page[id] != idle_slot && atomic_exchange(&page[id], idle_slot) != idle_slot)
            event_fire(id);
}

void events_fire_memory_fault(uint32_t gpu_id, uint64_t address, bool is_fetch)
{
    pthread_mutex_lock(&lock);
    last_fault = (struct kfd_memory_exception_data){
        .not_present = !is_fetch, .no_execute = is_fetch, .va = address, .gpu_id = gpu_id};
    for (uint32_t id = SLOTS; id < EVENTS; id++)
        if (find(id) && events[id].type == KFD_EVENT_MEMORY)
            set(&events[id]);
    pthread_mutex_unlock(&lock);
    eventcount_advance(&fired);
}

static int adopt_page(uint64_t handle)
{
    struct message request = {REQUEST_EVENT_PAGE, .address = handle, .size = 8 * SLOTS};
    struct reply reply = ask_driver(CONNECTION_IOCTL, request, NULL);
    void *idle = memset(allocate(8 * SLOTS), 0xFF, 8 * SLOTS);
    int error = reply.result ?: copy_to_user(*(uint64_t *)reply.data, idle, 8 * SLOTS);
    if (!error)
        slots = *(void **)reply.data;
    free(idle);
    free(reply.data);
    return error;
}

static int create(struct kfd_ioctl_create_event_args *args)
{
    bool has_slot = args->event_type == KFD_EVENT_SIGNAL || args->event_type == KFD_EVENT_DEBUG;
    uint32_t id = has_slot ? 1 : SLOTS, end = has_slot ? SLOTS : EVENTS;
    while (id < end && (find(id) || events[id].waiters))
        id++;
    if (id == end)
        return -ENOSPC;
    events[id] = (struct kfd_event){1, args->event_type, .resets_itself = args->auto_reset};
    args->event_id = args->event_trigger_data = id;
    if (has_slot) {
        args->event_slot_index = id;
        args->event_page_offset = 1ull << 63;
        slots_used = MAX(slots_used, id + 1);
    }
    return 0;
}

/* How many of the events have fired since `ages`, or an error if one is gone. */
static int count_fired(const struct kfd_event_data *data, const uint64_t *ages, uint32_t count)
{
    int total = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (!find(data[i].event_id))
            return -EIO;
        total += events[data[i].event_id].age != ages[i];
    }
    return total;
}

/* ROCr 7 can keep asking with ages that are out of date, which are answered at once. That thread
 * would take a core from the kernels, so it gets its answer when there is news, or a little later.
 */
static void slow_down_spinning(const struct kfd_event_data *data, uint32_t count)
{
    static __thread uint64_t last_sum, repeats;
    uint64_t sum = 0;
    for (uint32_t i = 0; i < count; i++)
        sum += events[data[i].event_id].age + ((uint64_t)data[i].event_id << 32);
    repeats = sum == last_sum ? repeats + 1 : 0;
    last_sum = sum;
    if (repeats < MOST_REPEATS)
        return;
    uint32_t seen = fired.count;
    pthread_mutex_unlock(&lock);
    eventcount_await(&fired, seen, MILLISECOND);
    pthread_mutex_lock(&lock);
}

static int sleep_until_fired(struct kfd_ioctl_wait_events_args *args,
                             const struct kfd_event_data *data, const uint64_t *ages)
{
    uint64_t deadline = nanoseconds() + (uint64_t)args->timeout * MILLISECOND;
    int wanted = args->wait_for_all ? args->num_events : MIN(args->num_events, 1);
    for (;;) {
        uint32_t seen = fired.count;
        int total = count_fired(data, ages, args->num_events);
        uint64_t now = nanoseconds();
        if (total < 0 || total >= wanted || now >= deadline) {
            args->wait_result = total < 0         ? KFD_WAIT_FAIL
                                : total >= wanted ? KFD_WAIT_COMPLETE
                                                  : KFD_WAIT_TIMEOUT;
            return MIN(total, 0);
        }
        pthread_mutex_unlock(&lock);
        eventcount_await(&fired, seen, args->timeout == UINT32_MAX ? 0 : deadline - now);
        pthread_mutex_lock(&lock);
    }
}

static int wait_for(struct kfd_ioctl_wait_events_args *args, struct kfd_event_data *data)
{
    for (uint32_t i = 0; i < args->num_events; i++)
        if (!find(data[i].event_id))
            return -EINVAL;
    uint64_t *ages = allocate(sizeof *ages * args->num_events);
    for (uint32_t i = 0; i < args->num_events; i++) {
        struct kfd_event *event = &events[data[i].event_id];
        bool has_age = event->type == KFD_EVENT_SIGNAL && data[i].last_event_age;
        ages[i] = event->is_set ? 0 : has_age ? data[i].last_event_age : event->age;
        event->is_set &= !event->resets_itself;
        event->waiters++;
    }
    if (args->timeout && count_fired(data, ages, args->num_events) > 0)
        slow_down_spinning(data, args->num_events);
    int result = sleep_until_fired(args, data, ages);
    for (uint32_t i = 0; i < args->num_events; i++) {
        struct kfd_event *event = &events[data[i].event_id];
        event->waiters--;
        if (args->wait_result != KFD_WAIT_COMPLETE || event->age == ages[i])
            continue;
        if (event->type == KFD_EVENT_MEMORY)
            data[i].memory_exception_data = last_fault;
        else if (event->type == KFD_EVENT_SIGNAL && data[i].last_event_age)
            data[i].last_event_age = event->age;
    }
    free(ages);
    return result;
}

static int change(unsigned number, struct kfd_event *event)
{
    if (!event)
        return -EINVAL;
    if (number == KFD_DESTROY_EVENT)
        event->age = 0;
    else if (event->type != KFD_EVENT_SIGNAL)
        return -EINVAL;
    else if (number == KFD_SET_EVENT)
        set(event);
    else
        event->is_set = false;
    if (event->waiters)
        eventcount_advance(&fired);
    return 0;
}

bool is_event_ioctl(unsigned number)
{
    return number >= KFD_CREATE_EVENT && number <= KFD_WAIT_EVENTS;
}

#define LOCKED(call)                                                                               \
    ({                                                                                             \
        pthread_mutex_lock(&lock);                                                                 \
        int result = call;                                                                         \
        pthread_mutex_unlock(&lock);                                                               \
        result;                                                                                    \
    })

static int create_ioctl(uint64_t argument)
{
    struct kfd_ioctl_create_event_args args;
    int error = copy_from_user(&args, argument, sizeof args);
    if (!error && args.event_page_offset)
        error = slots ? -EINVAL : adopt_page(args.event_page_offset);
    return error ?: LOCKED(create(&args)) ?: copy_to_user(argument, &args, sizeof args);
}

static int wait_ioctl(uint64_t argument)
{
    struct kfd_ioctl_wait_events_args args;
    if (copy_from_user(&args, argument, sizeof args))
        return -EFAULT;
    if (args.num_events > MOST_AWAITED)
        return -EINVAL;
    size_t size = args.num_events * sizeof(struct kfd_event_data);
    struct kfd_event_data *data = allocate(size);
    int error = copy_from_user(data, args.events_ptr, size) ?: LOCKED(wait_for(&args, data));
    if (!error && args.wait_result == KFD_WAIT_COMPLETE)
        error = copy_to_user(args.events_ptr, data, size);
    free(data);
    return copy_to_user(argument, &args, sizeof args) ?: error;
}

int event_ioctl(unsigned number, void *argument)
{
    if (number == KFD_CREATE_EVENT)
        return create_ioctl((uintptr_t)argument);
    if (number == KFD_WAIT_EVENTS)
        return wait_ioctl((uintptr_t)argument);
    uint32_t id;
    return copy_from_user(&id, (uintptr_t)argument, sizeof id) ?: LOCKED(change(number, find(id)));
}
