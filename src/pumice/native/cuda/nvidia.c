/* NVIDIA's driver: loading it, its contexts, and its errors. */
#include "nvidia.h"

enum { NON_BLOCKING = 1, PORTABLE_AND_MAPPED = 3, ILLEGAL_ADDRESS = 700 };

struct libcuda cu;
void *nvidia_stream;

LOCK(lock);
static pthread_once_t once = PTHREAD_ONCE_INIT;
static void *contexts[MOST_CONTEXTS]; /* all but the first only run kernels; queue.c says why */
static bool is_orphan;

static void forget_context(void)
{
    is_orphan = contexts[0];
}
AFTER_FORK(forget_context)

static void start(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        fatal("cannot load NVIDIA's driver: %s", dlerror());
#define LOAD(name, ...)                                                                            \
    if (!(cu.name = dlsym(library, "cu" #name)))                                                   \
        fatal("NVIDIA's driver is too old: it has no cu" #name);
    CUDA_FUNCTIONS(LOAD)
    CU(Init, 0);
    CU(DevicePrimaryCtxRetain, &contexts[0], 0);
    CU(CtxSetCurrent, contexts[0]);
    nvidia_stream = nvidia_create_stream();
    vram_start();
    host_copies_start();
}

void nvidia_enter(void)
{
    if (is_orphan)
        fatal("NVIDIA's driver cannot serve a process that was forked after its parent used it");
    pthread_once(&once, start);
    nvidia_use(0);
}

void nvidia_use(uint32_t context)
{
    if (contexts[context])
        cu.CtxSetCurrent(contexts[context]);
    else
        CU(CtxCreate_v2, &contexts[context], 0, 0);
}

void nvidia_synchronize(void)
{
    for (uint32_t context = MOST_CONTEXTS; context--;) {
        if (contexts[context]) {
            nvidia_use(context);
            cu.CtxSynchronize();
        }
    }
}

void nvidia_lock(void)
{
    nvidia_enter();
    pthread_mutex_lock(&lock);
}

void nvidia_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

const char *nvidia_error(int error)
{
    const char *text;
    return cu.GetErrorString(error, &text) ? "an unknown error" : text;
}

/* While the process exits, libcuda may go before ROCm does. */
void nvidia_check(int error, const char *what)
{
    if (error == ILLEGAL_ADDRESS) /* any call can be the first to hear of it */
        fatal("a kernel made the NVIDIA GPU fault, which has ended this process's use of it; "
              "PUMICE_CUDA_CHECK=1 finds the place");
    if (error && error != CUDA_DEINITIALIZED)
        fatal("NVIDIA's driver failed in %s: %s", what, nvidia_error(error));
}

uint64_t nvidia_allocate(size_t size)
{
    uint64_t address;
    CU(MemAlloc_v2, &address, size);
    CU(MemsetD8Async, address, 0, size, nvidia_stream);
    CU(StreamSynchronize, nvidia_stream);
    return address;
}

void *nvidia_allocate_pinned(size_t size)
{
    void *memory;
    CU(MemHostAlloc, &memory, size, PORTABLE_AND_MAPPED);
    return memset(memory, 0, size);
}

void *nvidia_create_stream(void)
{
    void *stream;
    CU(StreamCreate, &stream, NON_BLOCKING);
    return stream;
}
