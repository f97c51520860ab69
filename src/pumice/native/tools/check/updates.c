/* The stores and atomics that workers are in the middle of.
 *
 * A store races with no store of the same value. But a worker enters its store in the history
 * before it makes it, so another that meets the entry cannot yet tell the value from memory. It
 * waits until that store is made. Two may wait for each other, so one that waits shows what it is
 * going to store.
 */
#include "check.h"

enum { NAP = 20 * MICROSECOND };

struct updater {
    _Atomic uint64_t turn; /* odd during an update */
    const struct watched *waiting;
    struct updater *next;
    char padding[64]; /* keeps other workers' turns out of its cache line */
};

LOCK(lock);
static struct updater *_Atomic updaters;
static __thread __attribute__((tls_model("initial-exec"))) struct updater *self;

static void forget_updaters(void)
{
    updaters = self = NULL;
}
AFTER_FORK(forget_updaters)

static void enlist(void)
{
    HOLD(lock);
    self = allocate(sizeof *self);
    self->next = updaters;
    updaters = self;
}

void updates_begin(void)
{
    if (!self)
        enlist();
    atomic_store_explicit(&self->turn, self->turn | 1, memory_order_relaxed);
    atomic_thread_fence(memory_order_release);
}

void updates_end(void)
{
    if (self && self->turn % 2)
        atomic_store_explicit(&self->turn, self->turn + 1, memory_order_release);
}

static void show(const struct watched *store)
{
    HOLD(lock);
    self->waiting = store;
}

static bool has_lane_with(const struct watched *store, struct stored_bytes bytes)
{
    uint64_t addresses[MAX_LANES], size = store->access.size;
    lane_addresses(store, addresses);
    FOR_EACH_LANE (lane, store->mask) {
        uint64_t offset = bytes.address - addresses[lane];
        if (is_within(size, offset, bytes.size) &&
            !memcmp(store->buffer + lane * size + offset, bytes.data, bytes.size))
            return true;
    }
    return false;
}

/* Gives whether the other is going to store those bytes, or else waits until it has stored. */
static bool await(const struct updater *other, struct stored_bytes bytes)
{
    for (uint64_t turn = other->turn; turn % 2 && other->turn == turn;) {
        {
            HOLD(lock);
            if (other->waiting)
                return has_lane_with(other->waiting, bytes);
        }
        if (!give_way())
            nanosleep(&(struct timespec){.tv_nsec = NAP}, NULL);
    }
    return false;
}

bool updates_bring(const struct watched *own, struct stored_bytes bytes)
{
    bool is_coming = false;
    show(own);
    for (const struct updater *it = updaters; it && !is_coming; it = it->next)
        is_coming = it != self && await(it, bytes);
    show(NULL);
    return is_coming || !memcmp(bytes.memory, bytes.data, bytes.size);
}
