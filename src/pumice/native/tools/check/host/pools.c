/* The blocks of HIP's stream-ordered pools, which it reuses with no word to the HSA runtime, and
 * the memory of other processes, which it keeps attached. */
#include "calls.h"

enum { MOST_PASSED_OVER = 4, MOST_FILLED = 1 << 20 };

/* hipMemAllocNodeParams */
struct node_parameters {
    char pool_properties[88];
    void *access;
    size_t access_count, size;
    void *address;
};

extern int hipGetLastError(void), hipStreamIsCapturing(void *stream, int *status);
extern int hipGetStreamDeviceId(void *stream);
extern int hipPointerGetAttribute(int *value, int attribute, void *address);
extern int hipRuntimeGetVersion(int *version), hipMemsetAsync(void *, int, size_t, void *stream);
extern int hipStreamCreateWithFlags(void **stream, unsigned flags), hipStreamDestroy(void *stream);
extern int hipStreamSynchronize(void *stream);
EXPORT int hipFreeAsync(void *address, void *stream);

static bool is_capturing(void *stream)
{
    int status = 0;
    return stream && !HIP(hipStreamIsCapturing)(stream, &status) && status;
}

/* A graph's memory is there at once before ROCm 6, and HIP keeps it. Later it is mapped at launch.
 */
static void note_node(void *address, size_t size)
{
    struct allocation *it = heap_find((uintptr_t)address);
    if (it)
        it->can_leak = false;
    else
        virtual_note_node(address, size);
}

static void note_block(void *address, size_t size)
{
    struct allocation *old = heap_find((uintptr_t)address);
    if (!old || old->region.memory != address || old->source > SOURCE_POOL) {
        lapse_report(LAPSE_POOL);
    } else if (old->source == SOURCE_HSA && old->region.size == size) {
        old->source = SOURCE_POOL;
    } else { /* with no poison, since earlier kernels may still be using the block */
        struct allocation *it = allocation_create(SOURCE_POOL, address, size, old->region.states);
        it->region.is_coarse = old->region.is_coarse;
        it->region.is_fine = old->region.is_fine;
        heap_replace(old, it);
    }
    guards_adopt(heap_find((uintptr_t)address));
}

struct request {
    int (*from_current)(void **address, size_t size, void *stream);
    int (*from_pool)(void **address, size_t size, void *pool, void *stream);
    size_t size;
    void *pool, *stream;
};

static int ask(const struct request *it, void **address)
{
    return it->from_pool ? it->from_pool(address, it->size, it->pool, it->stream)
                         : it->from_current(address, it->size, it->stream);
}

/* To take a block back, HIP may wait for its last use. */
static bool can_pass_over(void *address)
{
    const struct allocation *it = heap_find((uintptr_t)address);
    return it && it->freed_in && epoch_wait_for(it->freed_in);
}

/* A stale pointer to a block looks right once that is reused, so a few such are passed over. */
static void prefer_new_block(const struct request *request, void **address)
{
    void *passed[MOST_PASSED_OVER], *other;
    size_t count = 0;
    for (; count < LENGTH(passed) && can_pass_over(*address); *address = other) {
        if (ask(request, &other)) {
            HIP(hipGetLastError)();
            break;
        }
        passed[count++] = *address;
    }
    while (count)
        HIP(hipFreeAsync)(passed[--count], request->stream);
}

static int allocate_in_order(const struct request *request, void **address)
{
    int status = ask(request, address);
    if (status || !request->size || !pumice_is_checking())
        return status;
    if (is_capturing(request->stream)) {
        note_node(*address, request->size);
    } else {
        prefer_new_block(request, address);
        note_block(*address, request->size);
    }
    return status;
}

EXPORT int hipMallocAsync(void **address, size_t size, void *stream)
{
    ENTER(hipMallocAsync, NAMES);
    struct request request = {real, NULL, size, NULL, stream};
    return call_end(&call, allocate_in_order(&request, address));
}

EXPORT int hipMallocFromPoolAsync(void **address, size_t size, void *pool, void *stream)
{
    ENTER(hipMallocFromPoolAsync, NAMES);
    struct request request = {NULL, real, size, pool, stream};
    return call_end(&call, allocate_in_order(&request, address));
}

void pools_note_node(const void *parameters)
{
    const struct node_parameters *it = parameters;
    note_node(it->address, it->size);
}

static struct allocation *block_in_use(void *address, void *stream)
{
    struct allocation *it = heap_find((uintptr_t)address);
    bool is_one = it && it->source == SOURCE_POOL && it->region.memory == address && !it->freed_in;
    return is_one && !is_capturing(stream) ? it : NULL;
}

/* The block's next user may write it from here on. A fill in its place races with just the work
 * that nothing orders before the free. */
static void fill_for_next_user(const struct allocation *it, struct call *call, void *stream)
{
    enum { DEVICE_ORDINAL = 9 };
    int device;
    if (HIP(hipPointerGetAttribute)(&device, DEVICE_ORDINAL, it->region.memory) ||
        device != HIP(hipGetStreamDeviceId)(stream))
        return;
    call_note_stack(call);
    HIP(hipMemsetAsync)(it->region.memory, POISON, MIN(it->region.size, MOST_FILLED), stream);
}

/* From HIP 7 on, hipFree gives a block back to its pool without waiting for any stream. */
static void fill_at_once(const struct allocation *it, struct call *call)
{
    enum { HIP_7 = 70000000, NON_BLOCKING = 1 };
    int version;
    void *stream;
    if (HIP(hipRuntimeGetVersion)(&version) || version < HIP_7 ||
        HIP(hipStreamCreateWithFlags)(&stream, NON_BLOCKING))
        return;
    fill_for_next_user(it, call, stream);
    HIP(hipStreamSynchronize)(stream);
    HIP(hipStreamDestroy)(stream);
}

/* Before HIP hears of it, since another thread may then be given the block. */
static void note_free(struct allocation *it)
{
    note_stack(&it->area.freed);
    it->freed_in = epoch_begin();
}

static int undo_if_failed(int status, struct allocation *freed)
{
    if (status && freed) {
        freed->freed_in = 0;
        freed->area.freed = (struct host_stack){0};
    }
    return status;
}

EXPORT int hipFreeAsync(void *address, void *stream)
{
    ENTER(hipFreeAsync, NAMES);
    struct allocation *freed = block_in_use(address, stream);
    if (freed) {
        fill_for_next_user(freed, &call, stream);
        note_free(freed);
    }
    return call_end(&call, undo_if_failed(real(address, stream), freed));
}

EXPORT int hipFree(void *address)
{
    ENTER(hipFree, NAMES | (address ? WAITS : 0));
    struct allocation *freed = block_in_use(address, NULL);
    if (freed) {
        fill_at_once(freed, &call);
        note_free(freed);
    }
    return call_end(&call, undo_if_failed(real(address), freed));
}

void pools_open(void *address)
{
    struct allocation *it = heap_find((uintptr_t)address);
    if (it && it->source == SOURCE_IMPORTED && !it->opened++)
        it->freed_in = 0;
}

/* HIP leaves the memory attached for as long as one of its commands refers to it. */
void pools_close(void *address)
{
    struct allocation *it = heap_find((uintptr_t)address);
    if (it && it->opened && !--it->opened)
        note_free(it);
}
