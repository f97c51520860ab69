/* KFD's events: what the runtime sleeps on, and what the GPU wakes it with. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "kfd.h"
#include "shim.h"

/* A signal event's id is its slot in the event page. The other kinds come after those. */
enum { SLOTS = 4096, EVENTS = SLOTS + 1024 };
static const uint64_t idle_slot = -1;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct bell fired;
static _Atomic uint64_t *slots;
static uint32_t slots_used;
static struct event {
    uint64_t age; /* zero if it does not exist */
    uint32_t type, waiters;
    bool resets_itself, is_set;
} events[EVENTS];
static struct kfd_memory_exception_data last_fault;

static void forget_events(void)
{
    RESET_LOCK(lock);
    if (slots_used || events[SLOTS].age) /* most forks have none, and need not touch the table */
        memset(events, 0, sizeof events);
    slots = NULL;
    slots_used = 0;
}
AFTER_FORK(forget_events)

static struct event *find(uint32_t id)
{
    return id < EVENTS && events[id].age ? &events[id] : NULL;
}

/* Whether anybody needs waking. */
static bool set(struct event *event)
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
        bell_ring(&fired);
}

/* s_sendmsg carries only eight bits of the id, so look for the mailboxes that were written. */
void events_fire_mailboxes(void)
{
    for (uint32_t id = 0; slots && id < slots_used; id++)
        if (slots[id] != idle_slot && atomic_exchange(&slots[id], idle_slot) != idle_slot)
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
    bell_ring(&fired);
}

static int adopt_page(uint64_t handle)
{
    struct message request = {REQUEST_EVENT_PAGE, .address = handle, .size = 8 * SLOTS};
    struct reply reply = ask_driver(LINE_IOCTL, request, NULL);
    if (!reply.result)
        slots = memset(*(void **)reply.data, 0xFF, 8 * SLOTS);
    free(reply.data);
    return reply.result;
}

static int create(struct kfd_ioctl_create_event_args *args)
{
    bool has_slot = args->event_type == KFD_EVENT_SIGNAL || args->event_type == KFD_EVENT_DEBUG;
    uint32_t id = has_slot ? 1 : SLOTS, end = has_slot ? SLOTS : EVENTS;
    while (id < end && (find(id) || events[id].waiters))
        id++;
    if (id == end)
        return -ENOSPC;
    events[id] = (struct event){1, args->event_type, .resets_itself = args->auto_reset};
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

static int sleep_until_fired(struct kfd_ioctl_wait_events_args *args, const uint64_t *ages)
{
    uint64_t deadline = nanoseconds() + (uint64_t)args->timeout * MILLISECOND;
    int wanted = args->wait_for_all ? args->num_events : MIN(args->num_events, 1);
    for (;;) {
        uint32_t rung = fired.count;
        int total = count_fired((void *)args->events_ptr, ages, args->num_events);
        uint64_t now = nanoseconds();
        if (total < 0 || total >= wanted || now >= deadline) {
            args->wait_result = total < 0         ? KFD_WAIT_FAIL
                                : total >= wanted ? KFD_WAIT_COMPLETE
                                                  : KFD_WAIT_TIMEOUT;
            return MIN(total, 0);
        }
        pthread_mutex_unlock(&lock);
        bell_sleep(&fired, rung, args->timeout == UINT32_MAX ? 0 : deadline - now);
        pthread_mutex_lock(&lock);
    }
}

static int wait_for(struct kfd_ioctl_wait_events_args *args)
{
    struct kfd_event_data *data = (void *)args->events_ptr;
    for (uint32_t i = 0; i < args->num_events; i++)
        if (!find(data[i].event_id))
            return -EINVAL;
    uint64_t *ages = allocate(sizeof *ages * args->num_events);
    for (uint32_t i = 0; i < args->num_events; i++) {
        struct event *event = &events[data[i].event_id];
        bool has_age = event->type == KFD_EVENT_SIGNAL && data[i].last_event_age;
        ages[i] = event->is_set ? 0 : has_age ? data[i].last_event_age : event->age;
        event->is_set &= !event->resets_itself;
        event->waiters++;
    }
    int result = sleep_until_fired(args, ages);
    for (uint32_t i = 0; i < args->num_events; i++) {
        struct event *event = &events[data[i].event_id];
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

static int change(unsigned number, struct event *event)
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
        bell_ring(&fired);
    return 0;
}

bool is_event_ioctl(unsigned number)
{
    return number >= KFD_CREATE_EVENT && number <= KFD_WAIT_EVENTS;
}

int event_ioctl(unsigned number, void *argument)
{
    if (!argument)
        return -EFAULT;
    struct kfd_ioctl_create_event_args *creation = argument;
    if (number == KFD_CREATE_EVENT && creation->event_page_offset) {
        int error = slots ? -EINVAL : adopt_page(creation->event_page_offset);
        if (error)
            return error;
    }
    pthread_mutex_lock(&lock);
    int result = number == KFD_CREATE_EVENT  ? create(creation)
                 : number == KFD_WAIT_EVENTS ? wait_for(argument)
                                             : change(number, find(*(uint32_t *)argument));
    pthread_mutex_unlock(&lock);
    return result;
}
