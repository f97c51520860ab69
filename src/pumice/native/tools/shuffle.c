/* `--shuffle`: the orders that a card is free to choose, drawn from a seed, and junk in new memory.
 */
#include "tools.h"

enum { HOLDS = 4, HOLD_TIME = 15 * MILLISECOND, MOST_JUNK = 256 << 20 };
enum { FEISTEL_ROUNDS = 6 };

static int (*real_allocate)(uint64_t pool, size_t size, uint32_t flags, void **address);
static int (*real_create)(uint64_t, uint32_t, uint32_t, void *, void *, uint32_t, uint32_t, void *);
static _Atomic uint32_t queues_made, allocations_made;
static uint32_t launches[MOST_QUEUES]; /* under the queues' lock */
static uint64_t held_until[MOST_QUEUES];

static uint64_t mix(uint64_t a, uint64_t b)
{
    uint64_t x = (a + 0x9E3779B97F4A7C15) * 0xBF58476D1CE4E5B9 ^ b;
    x = (x ^ x >> 29) * 0x94D049BB133111EB;
    x = (x ^ x >> 32) * 0xBF58476D1CE4E5B9;
    return x ^ x >> 31;
}

static void fill_with_junk(char *memory, size_t size, uint64_t key)
{
    for (size_t at = 0; at < size; at += sizeof key) {
        uint64_t junk = mix(key, at);
        memcpy(memory + at, &junk, MIN(sizeof junk, size - at));
    }
}

static int allocate_junk(uint64_t pool, size_t size, uint32_t flags, void **address)
{
    int status = real_allocate(pool, size, flags, address);
    if (!status && is_device_pool(pool))
        fill_with_junk(*address, MIN(size, MOST_JUNK), mix(settings.seed, allocations_made++));
    return status;
}

static int create_queue(uint64_t agent, uint32_t size, uint32_t type, void *callback, void *data,
                        uint32_t scratch, uint32_t lds, void *queue)
{
    queues_made++;
    return real_create(agent, size, type, callback, data, scratch, lds, queue);
}

static void load_runtime(void **core, void **amd)
{
    WRAP(core, SLOT_hsa_queue_create, create_queue, real_create);
    WRAP(amd, SLOT_hsa_amd_memory_pool_allocate, allocate_junk, real_allocate);
}

/* A stream that has been idle starts late, by steps that are long enough for the others' work to
 * have arrived. */
static void start_dispatch(struct dispatch *dispatch)
{
    uint32_t id = dispatch->queue->id;
    bool is_own = !dispatch->kernel->kernel.is_internal;
    dispatch->seed = is_own ? mix(mix(settings.seed, id), launches[id]++) | 1 : 0;
    if (is_own && queues_made > 1 && dispatch->started_at > held_until[id] + HOLDS * HOLD_TIME)
        held_until[id] = dispatch->started_at + (dispatch->seed >> 8) % HOLDS * HOLD_TIME;
}

static bool delays(const struct dispatch *dispatch)
{
    return dispatch->seed && nanoseconds() < held_until[dispatch->queue->id];
}

/* A permutation of the numbers below `count`. */
static uint32_t permuted(uint32_t number, uint32_t count, uint64_t key)
{
    int bits = (33 - __builtin_clz(count)) / 2;
    do {
        for (int round = 0; round < FEISTEL_ROUNDS; round++) {
            uint32_t low = number & ((1u << bits) - 1), high = number >> bits;
            number = low << bits | ((high ^ mix(key + round, low)) & ((1u << bits) - 1));
        }
    } while (number >= count);
    return number;
}

/* Workgroups move only among as many as the GPU holds at once, since one may wait for an earlier.
 */
static void choose_workgroup(struct dispatch *dispatch, struct workgroup *workgroup)
{
    workgroup->seed = 0;
    memset(workgroup->detours, 0, sizeof workgroup->detours);
    if (!dispatch->seed)
        return;
    const uint32_t *counts = dispatch->workgroups;
    uint32_t *id = workgroup->id;
    uint64_t number = id[0] + counts[0] * (id[1] + (uint64_t)counts[1] * id[2]);
    uint64_t window = most_resident_waves(dispatch) / dispatch->shape.waves;
    uint64_t first = number - number % window;
    number = first + permuted(number - first, MIN(window, dispatch->total - first),
                              mix(dispatch->seed, first));
    workgroup->seed = mix(dispatch->seed, ~number);
    for (int axis = 0; axis < 3; axis++) {
        id[axis] = number % counts[axis];
        number /= counts[axis];
    }
    fill_with_junk(workgroup->lds, dispatch->lds_size, workgroup->seed);
}

static void order_waves(struct workgroup *workgroup)
{
    if (!workgroup->seed)
        return;
    workgroup->seed = mix(workgroup->seed, 0);
    for (uint32_t n = 0; n < workgroup->shape->waves; n++)
        workgroup->detours[n] = n ^ permuted(n, workgroup->shape->waves, workgroup->seed);
}

const struct scheduler shuffler = {load_runtime, start_dispatch, delays, choose_workgroup,
                                   order_waves};
