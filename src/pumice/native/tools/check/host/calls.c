/* What only HIP's own calls show: who has asked for work or memory, whether a call has failed, and
 * when the program has waited. Under `run` they pass through.
 */
#include "calls.h"

enum { BUCKETS = 4096 };

__thread const char *hip_call;
__thread const struct call *current_call;
__thread bool has_made_calls;
const struct host_stack *_Atomic latest_stack;
_Atomic bool has_callbacks;

LOCK(lock);

/* Each launch keeps its stack for good, and most share one with many others. */
static const struct host_stack *intern(const struct host_stack *stack)
{
    static struct interned {
        struct host_stack stack;
        struct interned *next;
    } *table[BUCKETS];
    uint64_t hash = 0;
    for (size_t n = 0; n < HOST_FRAMES; n++)
        hash = hash * 31 + stack->returns[n];
    HOLD(lock);
    struct interned **link = &table[hash % BUCKETS];
    while (*link && memcmp(&(*link)->stack, stack, sizeof *stack))
        link = &(*link)->next;
    if (!*link)
        (*link = allocate(sizeof **link))->stack = *stack;
    return &(*link)->stack;
}

const struct call *call_outermost(void)
{
    const struct call *call = current_call;
    while (call && call->outer)
        call = call->outer;
    return call;
}

void call_note_stack(struct call *call)
{
    struct host_stack stack;
    note_stack_from(&stack, call->caller, call->name);
    latest_stack = call->stack = intern(&stack);
}

void call_begin(struct call *call)
{
    call->outer = current_call;
    call->outer_name = hip_call;
    current_call = call;
    has_made_calls = true;
    if (call->roles == AWAITS_HOST)
        has_callbacks = true;
    if (call->roles & NAMES)
        hip_call = call->name;
    if (call->roles & WAITS && !call->outer && pumice_is_checking())
        guards_count_waiters(1);
    if (call->roles & ENQUEUES && !call->outer && pumice_is_checking())
        call_note_stack(call);
}

int call_end(const struct call *call, int status)
{
    if (!call->outer && pumice_is_checking()) {
        if (call->roles & WAITS)
            guards_count_waiters(-1);
        if (status == NOT_READY && call->roles & QUERIES)
            guards_note_query();
        else if (status)
            errors_note(call, status);
        else if (call->roles & WAITS)
            order_program_waited();
        if (call->roles & ENQUEUES)
            order_program_enqueued();
    }
    current_call = call->outer;
    hip_call = call->outer_name;
    return status;
}

static void adopt(long result)
{
    guards_adopt(heap_find(*(uint64_t *)result));
}

/* HIP takes fine-grained memory from the coarse pool, if the GPU shows no other. */
static void adopt_with(long result, unsigned flags)
{
    enum { FINE_OR_UNCACHED = 1 };
    struct allocation *it = heap_find(*(uint64_t *)result);
    if (it && flags & FINE_OR_UNCACHED)
        it->region.is_coarse = !(it->region.is_fine = true);
    guards_adopt(it);
}

/* Whatever else a function has on the stack, such as a hipIpcMemHandle_t. */
struct words {
    long words[8];
};

/* Each has its roles, and what follows if it succeeds, where `arg` is its words. Their arguments
 * fit into the six registers and eight words of the stack. From ROCm 6 on, HIP's exported functions
 * leave no frame, so a stack does not name them. */
// clang-format off
#define PER_THREAD(each, name, roles) each(name, roles, ) each(name##_spt, roles, )
#define COPY(each, name, to, from, stream)                                                         \
    each(name, ENQUEUES, graphs_capture_copy(arg[stream], to, from))
#define ALLOCATORS(each)                                                                           \
    each(hipMalloc, NAMES, adopt(a)) each(hipExtMallocWithFlags, NAMES, adopt_with(a, c))             \
    each(hipMallocPitch, NAMES, adopt(a)) each(hipMemAllocPitch, NAMES, adopt(a))                  \
    each(hipMalloc3D, NAMES, adopt(a)) each(hipMallocManaged, NAMES, )                             \
    each(hipHostMalloc, NAMES, adopt(a)) each(hipHostAlloc, NAMES, adopt(a))                       \
    each(hipMallocHost, NAMES, adopt(a)) each(hipMemAllocHost, NAMES, adopt(a))                    \
    each(hipMallocArray, NAMES, ) each(hipMalloc3DArray, NAMES, )                                  \
    each(hipMallocMipmappedArray, NAMES, ) each(hipArrayCreate, NAMES, )                           \
    each(hipArray3DCreate, NAMES, ) each(hipMipmappedArrayCreate, NAMES, )                         \
    each(hipHostFree, NAMES | WAITS, ) each(hipFreeHost, NAMES | WAITS, )                          \
    each(hipFreeArray, WAITS, ) each(hipHostRegister, NAMES, )                                     \
    each(hipHostUnregister, NAMES | WAITS, ) each(hipHostGetDevicePointer, 0, )                    \
    each(hipMemCreate, NAMES, ) each(hipMemMap, NAMES, ) each(hipMemUnmap, NAMES, )                \
    each(hipMemSetAccess, 0, ) each(hipMemAddressReserve, 0, ) each(hipMemRelease, 0, )            \
    each(hipMemAdvise, ADVISES, ) each(hipMemAdvise_v2, ADVISES, )                                 \
    each(hipMemPrefetchAsync, ADVISES, ) each(hipMemPrefetchAsync_v2, ADVISES, )                   \
    each(hipIpcGetMemHandle, 0, ) each(hipIpcOpenMemHandle, NAMES, pools_open(*(void **)a))        \
    each(hipIpcCloseMemHandle, NAMES | WAITS, pools_close((void *)a))                              \
    each(hipGraphAddMemAllocNode, NAMES, pools_note_node((void *)e))
#define COPIES(each)                                                                               \
    PER_THREAD(each, hipMemcpy, ENQUEUES | WAITS) PER_THREAD(each, hipMemcpy2D, ENQUEUES | WAITS)  \
    PER_THREAD(each, hipMemcpy3D, ENQUEUES | WAITS)                                                \
    PER_THREAD(each, hipMemcpyToSymbol, ENQUEUES | WAITS)                                          \
    PER_THREAD(each, hipMemcpyFromSymbol, ENQUEUES | WAITS)                                        \
    PER_THREAD(each, hipMemcpy2DToArray, ENQUEUES | WAITS)                                         \
    PER_THREAD(each, hipMemcpy2DFromArray, ENQUEUES | WAITS)                                       \
    PER_THREAD(each, hipMemset, ENQUEUES | WAITS) PER_THREAD(each, hipMemset2D, ENQUEUES | WAITS)  \
    PER_THREAD(each, hipMemset3D, ENQUEUES | WAITS) each(hipMemcpyWithStream, ENQUEUES | WAITS, )  \
    each(hipMemcpyHtoD, ENQUEUES | WAITS, ) each(hipMemcpyDtoH, ENQUEUES | WAITS, )                \
    each(hipMemcpyDtoD, ENQUEUES | WAITS, ) each(hipMemcpyPeer, ENQUEUES | WAITS, )                \
    each(hipMemcpyParam2D, ENQUEUES | WAITS, ) each(hipDrvMemcpy3D, ENQUEUES | WAITS, )            \
    each(hipMemcpyToArray, ENQUEUES | WAITS, ) each(hipMemcpyFromArray, ENQUEUES | WAITS, )        \
    each(hipMemsetD8, ENQUEUES | WAITS, ) each(hipMemsetD16, ENQUEUES | WAITS, )                   \
    each(hipMemsetD32, ENQUEUES | WAITS, )                                                         \
    COPY(each, hipMemcpyAsync, a, b, 4) COPY(each, hipMemcpyHtoDAsync, a, b, 3)                    \
    COPY(each, hipMemcpyDtoHAsync, a, b, 3) COPY(each, hipMemcpy2DAsync, a, c, 7)                  \
    COPY(each, hipMemcpyToSymbolAsync, 0, b, 5) COPY(each, hipMemcpyFromSymbolAsync, a, 0, 5)      \
    each(hipMemcpyAsync_spt, ENQUEUES, ) each(hipMemcpy2DAsync_spt, ENQUEUES, )                    \
    each(hipMemcpyDtoDAsync, ENQUEUES, ) each(hipMemcpyPeerAsync, ENQUEUES, )                      \
    each(hipMemcpyParam2DAsync, ENQUEUES, ) PER_THREAD(each, hipMemcpy3DAsync, ENQUEUES)           \
    PER_THREAD(each, hipMemsetAsync, ENQUEUES) PER_THREAD(each, hipMemset2DAsync, ENQUEUES)        \
    PER_THREAD(each, hipMemset3DAsync, ENQUEUES) each(hipMemsetD8Async, ENQUEUES, )                \
    each(hipMemsetD16Async, ENQUEUES, ) each(hipMemsetD32Async, ENQUEUES, )
#define LAUNCHES(each)                                                                             \
    each(__hipPopCallConfiguration, 0, errors_note_brackets())                                     \
    each(hipLaunchKernel, ENQUEUES, errors_check_grid(&call, arg + 1, arg + 3))                    \
    each(hipLaunchKernel_spt, ENQUEUES, errors_check_grid(&call, arg + 1, arg + 3))                \
    PER_THREAD(each, hipLaunchCooperativeKernel, ENQUEUES) each(hipExtLaunchKernel, ENQUEUES, )    \
    each(hipModuleLaunchKernel, ENQUEUES, ) each(hipExtModuleLaunchKernel, ENQUEUES, )             \
    each(hipModuleLaunchCooperativeKernel, ENQUEUES, ) each(hipLaunchKernelExC, ENQUEUES, )        \
    each(hipDrvLaunchKernelEx, ENQUEUES, ) each(hipModuleLoad, 0, )                                \
    each(hipModuleGetFunction, 0, ) each(hipModuleGetGlobal, 0, )                                  \
    each(hipModuleLoadData, 0, ) each(hipModuleLoadDataEx, 0, )                                    \
    each(hipModuleLoadFatBinary, 0, ) each(hipModuleUnload, WAITS, )                               \
    each(hipFuncSetAttribute, 0, ) each(hipGetSymbolAddress, 0, ) each(hipCreateTextureObject, 0, )
#define STREAMS(each)                                                                              \
    each(hipGetLastError, LOOKS, ) each(hipPeekAtLastError, LOOKS, )                               \
    each(hipExtGetLastError, LOOKS, ) each(hipSetDevice, 0, ) each(hipDeviceSetLimit, 0, )         \
    each(hipDeviceEnablePeerAccess, 0, ) each(hipDeviceSynchronize, WAITS, )                       \
    each(hipDeviceReset, WAITS, ) each(hipCtxSynchronize, WAITS, )                                 \
    PER_THREAD(each, hipStreamSynchronize, WAITS) PER_THREAD(each, hipStreamQuery, WAITS | QUERIES) \
    each(hipStreamCreate, 0, ) each(hipStreamCreateWithFlags, 0, )                                 \
    each(hipStreamCreateWithPriority, 0, ) each(hipStreamDestroy, WAITS, )                         \
    PER_THREAD(each, hipStreamWaitEvent, 0) PER_THREAD(each, hipEventRecord, 0)                    \
    each(hipEventSynchronize, WAITS, ) each(hipEventQuery, WAITS | QUERIES, )                      \
    each(hipEventElapsedTime, WAITS, ) each(hipEventDestroy, 0, )                                  \
    PER_THREAD(each, hipLaunchHostFunc, AWAITS_HOST)                                               \
    PER_THREAD(each, hipStreamAddCallback, AWAITS_HOST) each(hipGraphAddHostNode, AWAITS_HOST, )   \
    each(hipStreamWaitValue32, ENQUEUES | AWAITS_HOST, ) each(hipStreamWriteValue32, ENQUEUES, )   \
    each(hipStreamWaitValue64, ENQUEUES | AWAITS_HOST, ) each(hipStreamWriteValue64, ENQUEUES, )   \
    each(hipStreamBatchMemOp, ENQUEUES | AWAITS_HOST, )
#define GRAPHS(each)                                                                               \
    PER_THREAD(each, hipStreamBeginCapture, 0) PER_THREAD(each, hipStreamEndCapture, 0)            \
    each(hipGraphAddKernelNode, 0, ) each(hipGraphAddMemcpyNode1D, ENQUEUES, graphs_note_copy(b, e, f)) \
    each(hipGraphInstantiate, 0, graphs_copy(*(long *)a, b))                                       \
    each(hipGraphInstantiateWithFlags, 0, graphs_copy(*(long *)a, b))                              \
    each(hipGraphExecUpdate, 0, graphs_copy(a, b)) each(hipGraphDestroy, 0, graphs_forget(a))      \
    each(hipGraphExecDestroy, WAITS, graphs_forget(a))                                             \
    each(hipGraphExecMemcpyNodeSetParams, 0, graphs_forget(a))                                     \
    each(hipGraphExecMemcpyNodeSetParams1D, 0, graphs_forget(a))                                   \
    each(hipGraphNodeSetEnabled, 0, graphs_forget(a)) each(hipGraphDestroyNode, 0, graphs_forget(0)) \
    each(hipGraphMemcpyNodeSetParams, 0, graphs_forget(0))                                         \
    each(hipGraphMemcpyNodeSetParams1D, 0, graphs_forget(0))
#define PASSED_ON(each) ALLOCATORS(each) COPIES(each) LAUNCHES(each) STREAMS(each) GRAPHS(each)
#define WRAPPED(each)                                                                              \
    PASSED_ON(each) each(hipMallocAsync, , ) each(hipMallocFromPoolAsync, , )                      \
    each(hipFreeAsync, , ) each(hipFree, , ) each(hipGraphLaunch, , ) each(hipGetProcAddress, , )
// clang-format on

#define PASS_ON(name, roles, afterwards)                                                           \
    EXPORT int name(long a, long b, long c, long d, long e, long f, struct words rest)             \
    {                                                                                              \
        ENTER(name, roles);                                                                        \
        int status = real(a, b, c, d, e, f, rest);                                                 \
        __attribute__((unused)) long arg[] = {a, b, c, d, e, f, rest.words[0], rest.words[1]};     \
        if (!status && pumice_is_checking()) {                                                     \
            afterwards;                                                                            \
        }                                                                                          \
        return call_end(&call, status);                                                            \
    }
PASSED_ON(PASS_ON)

/* Its copies are looked at first, since the runtime may crash on them. */
EXPORT int hipGraphLaunch(long graph, void *stream)
{
    ENTER(hipGraphLaunch, ENQUEUES | (has_callbacks ? AWAITS_HOST : 0));
    if (pumice_is_checking())
        graphs_launch(graph);
    return call_end(&call, real(graph, stream));
}

bool hip_is_wrapped(const char *name)
{
#define IS(wrapped, roles, afterwards) || !strcmp(name, #wrapped)
    const char *rest = name + (name[0] == '_' && name[1] == '_' ? 2 : 0);
    return rest[0] == 'h' && rest[1] == 'i' && rest[2] == 'p' && (false WRAPPED(IS));
}

/* Ours in the place of HIP's own. */
static void *wrapper_of(void *found, const char *name)
{
    Dl_info self;
    if (!hip_library() || found != real_dlsym(hip_library(), name) || !dladdr(wrapper_of, &self))
        return found;
    return real_dlsym(dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name);
}

EXPORT int hipGetProcAddress(const char *name, void **found, int version, uint64_t flags, void *how)
{
    __typeof__(&hipGetProcAddress) real = HIP_FOR(__builtin_return_address(0), hipGetProcAddress);
    int status = real(name, found, version, flags, how);
    if (!status && *found && hip_is_wrapped(name))
        *found = wrapper_of(*found, name);
    return status;
}

/* For a program that opens HIP itself, or only asks whether it has a function. */
void *hip_symbol(void *library, const char *name)
{
    Dl_info place, self;
    void *found = real_dlsym(library, name);
    if (!found || !dladdr(found, &place) || !dladdr(hip_symbol, &self))
        return found;
    if (place.dli_fbase != self.dli_fbase)
        return wrapper_of(found, name);
    return hip_library() && real_dlsym(hip_library(), name) ? found : real_dlsym(RTLD_NEXT, name);
}
