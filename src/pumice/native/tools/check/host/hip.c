/* What only HIP's own calls show: the blocks of its stream-ordered pools, which it reuses with no
 * word to the HSA runtime, and which call an allocation was made for. Under `run` they pass
 * through.
 */
#include <link.h>

#include "tools/check/check.h"

enum { MOST_PASSED_OVER = 4 };

/* hipMemAllocNodeParams */
struct node_parameters {
    char pool_properties[88];
    void *access;
    size_t access_count, size;
    void *address;
};

__thread const char *hip_call;

static int note_path(struct dl_phdr_info *library, size_t size, void *path)
{
    (void)size;
    const char *name = strrchr(library->dlpi_name, '/') ?: library->dlpi_name;
    if (strstr(name, "libamdhip64"))
        *(const char **)path = library->dlpi_name;
    return *(const char **)path != NULL;
}

static void *hip_library(void)
{
    static void *_Atomic library;
    const char *path = NULL;
    if (!library && dl_iterate_phdr(note_path, &path))
        library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    return library;
}

bool hip_is_loaded(void)
{
    return hip_library();
}

/* HIP may have been opened privately. A library that stands in for it, or before it, calls us again
 * when it means HIP itself. */
static void *find(const char *name, void *_Atomic found[2])
{
    found[0] = found[0] ?: real_dlsym(RTLD_NEXT, name);
    if (found[0] && !(hip_call && !strcmp(hip_call, name)))
        return found[0];
    if (!found[1] && !(hip_library() && (found[1] = real_dlsym(hip_library(), name))))
        fatal("%s was called, but no HIP that has it is loaded", name);
    return found[1];
}

#define HIP(name)                                                                                  \
    ({                                                                                             \
        static void *_Atomic found[2];                                                             \
        (__typeof__(&name))find(#name, found);                                                     \
    })

static void restore_call(const char **outer)
{
    hip_call = *outer;
}

/* Declares `real`, and names the call until the function returns. */
#define ENTER(name)                                                                                \
    __typeof__(&name) real = HIP(name);                                                            \
    const char *outer __attribute__((cleanup(restore_call))) = hip_call;                           \
    hip_call = #name

extern int hipGetLastError(void), hipStreamIsCapturing(void *stream, int *status);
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
        heap_replace(old, allocation_create(SOURCE_POOL, address, size, old->region.states));
    }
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
    ENTER(hipMallocAsync);
    return allocate_in_order(&(struct request){real, NULL, size, NULL, stream}, address);
}

EXPORT int hipMallocFromPoolAsync(void **address, size_t size, void *pool, void *stream)
{
    ENTER(hipMallocFromPoolAsync);
    return allocate_in_order(&(struct request){NULL, real, size, pool, stream}, address);
}

EXPORT int hipGraphAddMemAllocNode(void *node, void *graph, void *dependencies, size_t count,
                                   struct node_parameters *parameters)
{
    ENTER(hipGraphAddMemAllocNode);
    int status = real(node, graph, dependencies, count, parameters);
    if (!status && pumice_is_checking())
        note_node(parameters->address, parameters->size);
    return status;
}

/* Before HIP hears of it, since another thread may then be given the block. */
static struct allocation *free_block(void *address, void *stream)
{
    struct allocation *it = heap_find((uintptr_t)address);
    if (!it || it->source != SOURCE_POOL || it->region.memory != address || it->freed_in ||
        is_capturing(stream))
        return NULL;
    note_stack(&it->area.freed);
    it->freed_in = epoch_begin();
    return it;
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
    ENTER(hipFreeAsync);
    struct allocation *freed = free_block(address, stream);
    return undo_if_failed(real(address, stream), freed);
}

EXPORT int hipFree(void *address)
{
    ENTER(hipFree);
    struct allocation *freed = free_block(address, NULL);
    return undo_if_failed(real(address), freed);
}

/* hipIpcMemHandle_t, or whatever else a function has on the stack. */
struct words {
    long words[8];
};

EXPORT int hipIpcOpenMemHandle(void **address, struct words handle, unsigned flags)
{
    ENTER(hipIpcOpenMemHandle);
    int status = real(address, handle, flags);
    struct allocation *it = status ? NULL : heap_find((uintptr_t)*address);
    if (it && it->source == SOURCE_IMPORTED && !it->opened++)
        it->freed_in = 0;
    return status;
}

/* HIP leaves the memory attached for as long as one of its commands refers to it. */
EXPORT int hipIpcCloseMemHandle(void *address)
{
    ENTER(hipIpcCloseMemHandle);
    int status = real(address);
    struct allocation *it = status ? NULL : heap_find((uintptr_t)address);
    if (it && it->opened && !--it->opened) {
        note_stack(&it->area.freed);
        it->freed_in = epoch_begin();
    }
    return status;
}

/* From ROCm 6 on, HIP's exported functions leave no frame, so a stack does not name these. Their
 * arguments fit into the six registers and eight words of the stack. */
// clang-format off
#define NAMED(each)                                                                                \
    each(hipMalloc) each(hipExtMallocWithFlags) each(hipMallocPitch) each(hipMemAllocPitch)        \
    each(hipMalloc3D) each(hipMallocArray) each(hipMalloc3DArray) each(hipMallocMipmappedArray)    \
    each(hipArrayCreate) each(hipArray3DCreate) each(hipMipmappedArrayCreate)                      \
    each(hipMallocManaged) each(hipHostMalloc) each(hipHostFree) each(hipHostRegister)             \
    each(hipMemCreate) each(hipMemMap) each(hipMemUnmap)
#define ALL(each)                                                                                  \
    NAMED(each) each(hipMallocAsync) each(hipMallocFromPoolAsync) each(hipGraphAddMemAllocNode)    \
    each(hipFreeAsync) each(hipFree) each(hipIpcOpenMemHandle) each(hipIpcCloseMemHandle)
// clang-format on

#define PASS_ON(name)                                                                              \
    EXPORT int name(long a, long b, long c, long d, long e, long f, struct words rest)             \
    {                                                                                              \
        ENTER(name);                                                                               \
        return real(a, b, c, d, e, f, rest);                                                       \
    }
NAMED(PASS_ON)

/* For a program that opens HIP itself, or only asks whether it is there. */
void *hip_symbol(void *library, const char *name)
{
    Dl_info place, self;
    void *found = real_dlsym(library, name);
    if (!found || !dladdr(found, &place) || !dladdr(hip_symbol, &self))
        return found;
    if (place.dli_fbase == self.dli_fbase)
        return hip_library() ? found : real_dlsym(RTLD_NEXT, name);
    if (!hip_library() || found != real_dlsym(hip_library(), name))
        return found;
    return real_dlsym(dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name);
}

bool hip_is_wrapped(const char *name)
{
#define IS(wrapped) || !strcmp(name, #wrapped)
    return name[0] == 'h' && name[1] == 'i' && name[2] == 'p' && (false ALL(IS));
}
