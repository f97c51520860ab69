/* The library as an HSA tool: it hears doorbells, and turns the runtime's spinning into sleep.
 *
 * Both are only aids. Queues are polled too, and a sleeper looks at its signal now and then.
 */
#include "preload.h"

enum { WAIT_ACTIVE = 1 };
enum { SPIN = 20 * MICROSECOND, LONGEST_SLEEP = MILLISECOND };

static void (*real_store)(struct amd_signal *, int64_t);
static int64_t (*real_wait)(struct amd_signal *, uint32_t, int64_t, uint64_t, uint32_t);

static void store(struct amd_signal *signal, int64_t value)
{
    bool is_doorbell = signal->kind < 0; /* once stored to, a signal may be destroyed */
    uint64_t queue = is_doorbell ? signal->queue_ptr : 0;
    if (is_doorbell)
        drain_register();
    real_store(signal, value);
    if (is_doorbell)
        queues_ring(queue + AMD_QUEUE_READ_INDEX);
    if (is_doorbell || queues_are_blocked())
        pool_expect_work();
    if (!is_doorbell)
        eventcount_advance(signal_wakeup(signal));
}

/* The timeout is in ticks of the system's clock, which the driver gives as nanoseconds. */
static int64_t wait(struct amd_signal *signal, uint32_t condition, int64_t reference,
                    uint64_t timeout, uint32_t how)
{
    if (!condition_holds(condition, signal->value, reference))
        pool_expect_work(); /* for a copy engine, whose doorbell makes no sound */
    if (how != WAIT_ACTIVE)
        return real_wait(signal, condition, reference, timeout, how);
    for (uint64_t start = nanoseconds();;) {
        uint32_t seen = signal_wakeup(signal)->count;
        int64_t value = signal->value;
        uint64_t waited = nanoseconds() - start;
        if (condition_holds(condition, value, reference) || waited >= timeout)
            return value;
        if (waited >= SPIN || !give_way())
            eventcount_await(signal_wakeup(signal), seen,
                             MIN(8 * MAX(waited, SPIN), MIN(LONGEST_SLEEP, timeout - waited)));
    }
}

bool has_hsa_runtime(void)
{
    return real_store;
}

EXPORT const uint32_t HSA_AMD_TOOL_PRIORITY = 0;

EXPORT bool OnLoad(struct api_table *tables, uint64_t version, uint64_t failures,
                   const char **names)
{
    (void)version, (void)failures, (void)names;
    void **core = ((struct api_table *)tables->entries[0])->entries;
    if (core[SLOT_hsa_signal_store_screlease] != store && !(real_store && observer.access)) {
        real_store = core[SLOT_hsa_signal_store_screlease];
        real_wait = core[SLOT_hsa_signal_wait_scacquire];
        core[SLOT_hsa_signal_store_relaxed] = core[SLOT_hsa_signal_store_screlease] = store;
        core[SLOT_hsa_signal_wait_relaxed] = core[SLOT_hsa_signal_wait_scacquire] = wait;
    }
    modules_load_runtime(core);
    start_tools();
    tools_load_runtime(core, ((struct api_table *)tables->entries[1])->entries);
    return true;
}
