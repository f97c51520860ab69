/* A stand-in for NVIDIA's driver that runs PTX on the CPU, so that the CUDA back end can be tested
 * without a GPU. Like the real one, it keeps the GPU's memory out of the CPU's reach, lets
 * kernels see only pinned memory, and fails for good after a bad access. A warp's threads run one
 * after another between votes, so code that counts on lockstep goes wrong here.
 *
 * MOCK_COMPILER is the command that turns PTX into a library.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "mock.h"

enum { INVALID = 1, OUT_OF_MEMORY, BAD_PTX = 218, NOT_READY = 600, ALREADY_PINNED = 712 };
enum { OF_GPU = 1, OF_HOST, PIN_START, PAGE = 4096, RESIDENT_BLOCKS = 16 };
enum { WARP = 32, WARPGROUP = 4 * WARP };
enum { GRID_TOO_LARGE = 720, WRONG_CONTEXT = 400, CONTEXTS = 8 };
enum { ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, MEMORY = 1 << 30 };
static const uint64_t SHADOW = 1ull << 44; /* from an address on the GPU to its bytes */

static uint8_t *pages;
static _Atomic int failure;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static unsigned pending[CONTEXTS], context_count = 1;
static __thread unsigned *context;
static __thread jmp_buf on_failure;

struct job {
    struct job *next;
    _Atomic int *event;
    const struct kernel *kernel;
    uint32_t grid[3], shared_size;
    char parameters[4096];
};

struct stream {
    struct job *first, **last;
    unsigned *context;
};

static void mark(uint64_t address, size_t size, int kind)
{
    memset(pages + address / PAGE, kind, (size + PAGE - 1) / PAGE);
}

static void *bytes_at(uint64_t address)
{
    return (void *)(address + (pages[address / PAGE] == OF_GPU ? SHADOW : 0));
}

static _Noreturn void fail(int error)
{
    failure = error;
    longjmp(on_failure, 1);
}

static void *reach(struct thread *thread, char space, uint64_t address, unsigned size)
{
    uint64_t in_shared = space == 's' ? (uint32_t)address : address - (uint64_t)thread->shared;
    if (address % size)
        fail(MISALIGNED);
    if ((space == 's' || !space) && in_shared < thread->shared_size)
        return thread->shared + in_shared;
    if ((space == 'l' || !space) && address - (uint64_t)thread->local < thread->local_size)
        return (void *)address;
    if (!space && address - (uint64_t)thread->parameters < PAGE)
        return (void *)address;
    if ((space && space != 'g') || address >> 47 || !pages[address / PAGE])
        fail(ILLEGAL_ADDRESS);
    return bytes_at(address);
}

static void *garbage(size_t size)
{
    return memset(malloc(size + 1), 0xA5, size);
}

struct block {
    struct thread *threads[1024];
    uint32_t offers[1024][OFFERS];
    char *shared;
};

static struct block *start_block(struct job *job, uint64_t number)
{
    const struct kernel *kernel = job->kernel;
    struct block *block = calloc(1, sizeof *block);
    block->shared = garbage(job->shared_size);
    for (uint32_t n = 0; n < kernel->threads; n++) {
        block->threads[n] = garbage(sizeof(struct thread) + 8 * kernel->registers);
        *block->threads[n] = (struct thread){
            .index = n,
            .block = {number % job->grid[0], number / job->grid[0] % job->grid[1],
                      number / job->grid[0] / job->grid[1]},
            .offers = block->offers + n / WARP * WARP,
            .parameters = job->parameters,
            .shared = block->shared,
            .local = garbage(kernel->local_size),
            .shared_size = job->shared_size,
            .local_size = kernel->local_size,
            .reach = reach,
        };
    }
    return block;
}

static void run_warp(const struct kernel *kernel, struct thread **threads)
{
    int waiting = 0, failed = 0;
    for (int n = WARP - 1; n >= 0; n--) {
        if (threads[n]->state == READY)
            threads[n]->state = kernel->run(threads[n]);
        waiting += threads[n]->state != READY;
        failed += threads[n]->state == FAILED;
    }
    for (int n = 0; n < WARP && waiting == WARP && failed; n++)
        threads[n]->state = ENDED;
    for (int n = 0; n < WARP && waiting == WARP; n++)
        if (threads[n]->state != threads[0]->state ||
            (threads[0]->state != ENDED && threads[n]->resume != threads[0]->resume))
            fail(DIVERGED);
    for (int n = 0; n < WARP && waiting == WARP && threads[n]->state == AT_WARP; n++) {
        memcpy(threads[n]->offers[n], threads[n]->offer, sizeof threads[n]->offer);
        threads[n]->state = READY;
    }
}

/* Whether it has ended. */
static bool run_block(const struct kernel *kernel, struct block *block)
{
    uint32_t ended = 0, waiting = 0, count = kernel->threads;
    for (uint32_t n = 0; n < count; n += WARP)
        run_warp(kernel, block->threads + n);
    for (uint32_t n = 0; n < count; n++) {
        ended += block->threads[n]->state == ENDED;
        waiting += block->threads[n]->state == AT_BARRIER;
    }
    for (uint32_t n = 0; n < count && ended == count; n++)
        if (block->threads[n]->wgmmas != block->threads[n / WARPGROUP * WARPGROUP]->wgmmas)
            fail(DIVERGED);
    for (uint32_t n = 0; n < count && ended + waiting == count; n++) {
        if (ended == count)
            free(block->threads[n]->local), free(block->threads[n]);
        else if (block->threads[n]->state == AT_BARRIER)
            block->threads[n]->state = READY, block->threads[n]->arrived = waiting;
    }
    return ended == count;
}

static void run_grid(struct job *job)
{
    struct block *blocks[RESIDENT_BLOCKS] = {0};
    uint64_t total = (uint64_t)job->grid[0] * job->grid[1] * job->grid[2], started = 0;
    for (uint64_t ended = 0, turn = 0; ended < total; turn++) {
        struct block **block = &blocks[turn % RESIDENT_BLOCKS];
        if (!*block && started < total)
            *block = start_block(job, started++);
        if (*block && run_block(job->kernel, *block)) {
            free((*block)->shared), free(*block);
            *block = NULL;
            ended++;
        }
    }
}

static void *serve(void *argument)
{
    struct stream *stream = argument;
    for (pthread_mutex_lock(&lock);;) {
        while (!stream->first)
            pthread_cond_wait(&changed, &lock);
        pthread_mutex_unlock(&lock);
        if (stream->first->event)
            --*stream->first->event;
        else if (!failure && !setjmp(on_failure))
            run_grid(stream->first);
        pthread_mutex_lock(&lock);
        struct job *done = stream->first;
        if (!(stream->first = done->next))
            stream->last = &stream->first;
        free(done);
        --*stream->context;
        pthread_cond_broadcast(&changed);
    }
}

static int submit(struct stream *stream, const struct job *job)
{
    int earlier = failure;
    pthread_mutex_lock(&lock);
    *stream->last = memcpy(malloc(sizeof *job), job, sizeof *job);
    stream->last = &(*stream->last)->next;
    ++*stream->context;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    return earlier;
}

int cuStreamSynchronize(struct stream *stream)
{
    pthread_mutex_lock(&lock);
    while (stream ? stream->first != NULL : *context)
        pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
    return failure;
}

int cuStreamCreate(struct stream **stream, unsigned flags)
{
    *stream = calloc(1, sizeof **stream);
    (*stream)->context = context;
    (*stream)->last = &(*stream)->first;
    return pthread_create(&(pthread_t){0}, NULL, serve, *stream);
}

int cuLaunchKernel(const struct kernel *kernel, unsigned x, unsigned y, unsigned z,
                   unsigned threads, unsigned one, unsigned also_one, unsigned shared_size,
                   struct stream *stream, void **parameters, void **extra)
{
    if (threads != kernel->threads || y > 65535 || z > 65535)
        return INVALID;
    if (stream->context != context)
        return WRONG_CONTEXT;
    struct job job = {.kernel = kernel, .grid = {x, y, z}, .shared_size = shared_size};
    memcpy(job.parameters, *parameters, kernel->parameter_size);
    return submit(stream, &job);
}

int cuLaunchCooperativeKernel(const struct kernel *kernel, unsigned x, unsigned y, unsigned z,
                              unsigned threads, unsigned one, unsigned also_one,
                              unsigned shared_size, struct stream *stream, void **parameters)
{
    if (x * y * z > RESIDENT_BLOCKS)
        return GRID_TOO_LARGE;
    return cuLaunchKernel(kernel, x, y, z, threads, 1, 1, shared_size, stream, parameters, NULL);
}

int cuModuleLoadData(void **module, const char *ptx)
{
    char path[] = "/tmp/mock-XXXXXX", command[4096];
    cuStreamSynchronize(NULL); /* as the real one does, here and when it unpins */
    int file = mkstemp(path);
    dprintf(file, "%s", ptx);
    close(file);
    snprintf(command, sizeof command, "env -u LD_PRELOAD %s %s", getenv("MOCK_COMPILER"), path);
    *module = system(command) ? NULL : dlopen(path, RTLD_NOW);
    unlink(path);
    return *module ? 0 : BAD_PTX;
}

int cuMemAddressReserve(uint64_t *address, size_t size, size_t alignment, uint64_t hint, uint64_t f)
{
    *address = (uint64_t)mmap((void *)hint, size, PROT_NONE, ANONYMOUS, -1, 0);
    return 0;
}

int cuMemMap(uint64_t address, size_t size, size_t offset, uint64_t handle, uint64_t flags)
{
    if ((address | size) % (2 << 20) || memchr(pages + address / PAGE, OF_GPU, size / PAGE))
        return INVALID;
    mmap((void *)(address + SHADOW), size, PROT_READ | PROT_WRITE, ANONYMOUS | MAP_FIXED, -1, 0);
    mark(address, size, OF_GPU);
    return failure;
}

int cuMemUnmap(uint64_t address, size_t size)
{
    mark(address, size, 0);
    return munmap((void *)(address + SHADOW), size);
}

int cuMemHostAlloc(void **memory, size_t size, unsigned flags)
{
    *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0);
    mark((uint64_t)*memory, size, PIN_START);
    return failure;
}

int cuMemHostRegister_v2(uint64_t address, size_t size, unsigned flags)
{
    for (uint64_t at = address; at < address + size; at += PAGE)
        if (pages[at / PAGE])
            return ALREADY_PINNED;
    if (msync((void *)address, size, MS_ASYNC))
        return INVALID;
    mark(address, size, OF_HOST);
    mark(address, 1, PIN_START);
    return failure;
}

int cuMemHostUnregister(uint64_t address)
{
    uint8_t *page = pages + address / PAGE;
    cuStreamSynchronize(NULL);
    if (*page != PIN_START)
        abort();
    do
        *page++ = 0;
    while (*page == OF_HOST);
    return failure;
}

int cuMemcpyAsync(uint64_t to, uint64_t from, size_t size, struct stream *stream)
{
    cuStreamSynchronize(stream);
    memmove(bytes_at(to), bytes_at(from), size);
    return failure;
}

int cuMemsetD8Async(uint64_t to, unsigned char byte, size_t size, struct stream *stream)
{
    cuStreamSynchronize(stream);
    if (byte || pages[to / PAGE] != OF_GPU || (to | size) % PAGE)
        memset(bytes_at(to), byte, size);
    else
        madvise(bytes_at(to), size, MADV_DONTNEED);
    return failure;
}

#define CALL(name, parameters, effect)                                                             \
    int cu##name parameters                                                                        \
    {                                                                                              \
        effect;                                                                                    \
        return failure;                                                                            \
    }
CALL(Init, (), pages = mmap(NULL, 1ull << 35, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0))
CALL(DriverGetVersion, (int *version), *version = 13000)
CALL(DeviceGetAttribute, (int *value, int which), *value = which == 16 ? 4 : which == 75 ? 9 : 0)
CALL(DeviceTotalMem_v2, (size_t *size), *size = 4ull * MEMORY)
CALL(DevicePrimaryCtxRetain, (void **first), *first = pending)
CALL(CtxCreate_v2, (void **new), *new = context = &pending[context_count++])
CALL(CtxSetCurrent, (void *chosen), context = chosen)
CALL(CtxSynchronize, (), cuStreamSynchronize(NULL))
CALL(MemCreate, (uint64_t *handle, size_t size), if (size > MEMORY) return OUT_OF_MEMORY)
CALL(MemRelease, (), )
CALL(MemSetAccess, (), )
CALL(MemAlloc_v2, (void **memory, size_t size), cuMemHostAlloc(memory, size, 0))
CALL(StreamDestroy_v2, (), )
CALL(StreamQuery, (struct stream * stream), if (stream->first) return NOT_READY)
CALL(EventCreate, (_Atomic int **event), *event = calloc(1, sizeof **event))
CALL(EventDestroy_v2, (), )
CALL(EventRecord, (_Atomic int *event, struct stream *to), ++*event;
     submit(to, &(struct job){.event = event}))
CALL(EventQuery, (_Atomic int *event), if (*event) return NOT_READY)
CALL(ModuleGetFunction, (void **kernel, void *module), *kernel = dlsym(module, "kernel"))
CALL(FuncSetAttribute, (), )

int cuGetErrorString(int error, char **text)
{
    return asprintf(text, "error %d", error) < 0;
}
