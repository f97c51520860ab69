// Bugs of the memory model and of the host, each with its correction: `host_bugs bad|good [NAME]`.
// A comment names the kind of finding that its line must get, and the targets that can show it.
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>

#include "check.h"
#include "pumice/blocks.h"

static std::vector<std::pair<const char *, void (*)(bool)>> programs;
static hipStream_t stream, other;
static int *zeros, *out;

template <class F> __global__ void call(F function)
{
    function();
}

#define t int(threadIdx.x)
#define group int(blockIdx.x)
#define ON(stream, groups, size, ...)                                                              \
    call<<<groups, size, 0, stream>>>([=, zeros = zeros, out = out] __device__ { __VA_ARGS__; })
#define GPU(...) ON(stream, 1, 1, __VA_ARGS__)
#define KERNEL(name, groups, size)                                                                 \
    __global__ void name(bool bad, int *flag, int *data, int *out);                                \
    PROGRAM(name)                                                                                  \
    {                                                                                              \
        name<<<groups, size, 0, stream>>>(bad, zeros, zeros + 64, out);                            \
    }                                                                                              \
    __global__ void name(bool bad, int *flag, int *data, int *out)
#define PROGRAM(name)                                                                              \
    void run_##name(bool);                                                                         \
    auto listed_##name = programs.emplace_back(#name, run_##name);                                 \
    void run_##name(bool bad)
#define LOAD(place, order, scope)                                                                  \
    __hip_atomic_load(place, __ATOMIC_##order, __HIP_MEMORY_SCOPE_##scope)
#define STORE(place, value, order, scope)                                                          \
    __hip_atomic_store(place, value, __ATOMIC_##order, __HIP_MEMORY_SCOPE_##scope)

static int *pinned(size_t count, unsigned flags = 0)
{
    int *memory;
    HIP(hipHostMalloc(&memory, 4 * count, flags));
    return (int *)memset(memory, 0, 4 * count);
}

static void wait()
{
    HIP(hipStreamSynchronize(stream));
}

static volatile int sink;

// clang-format off
KERNEL(no_release, 2, 1) {
    if (!group) {
        *data = 1;
        if (!bad)
            __threadfence();
        atomicExch(flag, 1);
    } else {
        while (!LOAD(flag, ACQUIRE, AGENT));
        *out = data[t]; // race
    }
}
template <int Order> __global__ void relaxed_store(int *flag, int *data, int *out) {
    if (!group) {
        *data = 1;
        __hip_atomic_store(flag, 1, Order, __HIP_MEMORY_SCOPE_AGENT);
    } else {
        while (!LOAD(flag, ACQUIRE, AGENT));
        *out = data[t]; // race
    }
}
PROGRAM(relaxed_store) {
    (bad ? relaxed_store<__ATOMIC_RELAXED> : relaxed_store<__ATOMIC_RELEASE>)<<<2, 1, 0, stream>>>(zeros, zeros + 64, out);
}
KERNEL(no_acquire, 2, 1) {
    if (!group) {
        *data = 1;
        STORE(flag, 1, RELEASE, AGENT);
    } else {
        while (!LOAD(flag, RELAXED, AGENT));
        if (!bad)
            __threadfence();
        asm volatile("" ::: "memory");
        *out = data[t]; // race
    }
}
KERNEL(second_round, 2, 1) {
    for (int round = 1; round < 3; round++) {
        data[2 * round + group] = round;
        __threadfence();
        atomicAdd(flag, 1);
        while (LOAD(flag, RELAXED, AGENT) < 2 * round);
        if (!bad || round == 1)
            __threadfence();
        asm volatile("" ::: "memory");
        out[group] += data[2 * round + !group + t]; // race
    }
}
KERNEL(signals_for_other_waves, 2, 128) {
    if (!group) {
        data[t] = 1;
        if (!bad)
            __syncthreads();
        if (!t)
            STORE(flag, 1, RELEASE, AGENT), atomicExch(flag + 1, 1);
    } else {
        while (!LOAD(flag + 1, ACQUIRE, AGENT));
        out[t] = data[t]; // race
    }
}
KERNEL(narrow_scope, 2, 1) {
    if (!group)
        atomicExch(flag, 1);
    else if (bad)
        while (!LOAD(flag + t, RELAXED, WORKGROUP)); // race on gfx1030 gfx942
    else
        while (!LOAD(flag + t, RELAXED, AGENT));
}
KERNEL(lost_in_a_wave, 1, 32) {
    if (bad)
        *data += 1; // race
    else
        atomicAdd(data, 1);
}
KERNEL(histogram_in_a_wave, 1, 32) {
    __shared__ int bins[32];
    bins[t] = 0;
    __syncthreads();
    bins[bad ? t % 4 : t] += t; // race
    __syncthreads();
    out[t] = bins[t];
}
KERNEL(late_store, 40, 64) {
    int value = data[group * 64 + t];
    if (group == 39)
        data[bad ? 20 * 64 + t : group * 64 + t] = value + 1; // race
    out[group * 64 + t] = value;
}
KERNEL(cleared_by_one_group, 8, 64) {
    if (bad && !group && !t)
        *data = 5; // race
    __syncthreads();
    atomicAdd(data, 1);
}
KERNEL(lock_with_no_fences, 8, 1) {
    while (atomicCAS(flag, 0, 1));
    if (!bad)
        __threadfence();
    data[t] += group + 1; // race
    if (!bad)
        __threadfence();
    atomicExch(flag, 0);
}
// These are right, and look wrong to a careless checker.
KERNEL(one_value_from_all_lanes, 1, 32) {
    if (!*data)
        *data = 1;
    data[1] = max(data[1], *flag + 5);
}
KERNEL(plain_polls, 4, 128) {
    if (!t)
        while (*flag < group)
            __threadfence();
    __syncthreads();
    data[t] += 1;
    __threadfence();
    __syncthreads();
    if (!t)
        *flag = group + 1;
}
KERNEL(lock_opened_by_a_store, 8, 1) {
    while (atomicCAS(flag, 0, 1));
    __threadfence();
    data[t] += 1;
    STORE(flag, 0, RELEASE, AGENT);
}
KERNEL(cleared_and_announced, 8, 64) {
    if (!group && !t) {
        *data = 5;
        atomicAdd(data, 1);
        STORE(flag, 1, RELEASE, AGENT);
    }
    while (!LOAD(flag, ACQUIRE, AGENT));
    atomicAdd(data, 1);
}
KERNEL(hash_insert, 8, 64) {
    for (int key = 1 + (group * 64 + t) % 100, at = key * 7 % 128;; at = (at + 1) % 128) {
        int old = data[at];
        if (!old)
            old = atomicCAS(data + at, 0, key);
        if (!old || old == key)
            break;
    }
}
KERNEL(printing, 2, 1) { printf("%d\n", group); }
PROGRAM(stream_values) {
    void *flag;
    HIP(hipExtMallocWithFlags(&flag, 8, hipMallocSignalMemory));
    *(long *)flag = 0;
    GPU(*out = 1);
    HIP(hipStreamWriteValue32(stream, flag, 1, 0));
    if (!bad)
        HIP(hipStreamWaitValue32(other, flag, 1, hipStreamWaitValueEq, ~0u));
    ON(other, 1, 1, *out += 2); // race
}
PROGRAM(wrong_stream) {
    HIP(hipMemsetAsync(out, 9, 256, bad ? other : stream)); // race
    ON(stream, 1, 64, atomicAdd(out + t, 1));
}

PROGRAM(freed_on_the_wrong_stream) {
    int *block;
    HIP(hipMallocAsync((void **)&block, 256, stream));
    ON(stream, 1, 64, block[t] = t);
    HIP(hipFreeAsync(block, bad ? other : stream)); // race
}
PROGRAM(freed_with_no_wait) { // which hipFree needs from HIP 7 on
    int *block;
    HIP(hipMallocAsync((void **)&block, 256, stream));
    ON(stream, 1, 64, block[t] = t);
    if (!bad)
        wait();
    HIP(hipFree(block)); // race on gfx1100 gfx942
}

__device__ void dawdle()
{
    for (auto start = wall_clock64(); wall_clock64() - start < 5000000;)
        __builtin_amdgcn_s_sleep(1);
}
PROGRAM(while_it_runs) {
    int *result = pinned(2);
    GPU(result[0] = 1; dawdle(); result[1] = 1);
    usleep(20000);
    if (!bad)
        wait();
    sink = result[0]; // host-race
}
PROGRAM(refilled_source) {
    int *source = pinned(4096);
    HIP(hipMemcpyAsync(out, source, 8192, hipMemcpyDefault, stream));
    memset(source + 2048, 1, 8192);
    if (!bad)
        wait();
    source[100] = 1; // host-race
}
PROGRAM(early_result) {
    int *result = pinned(64);
    hipEvent_t done;
    HIP(hipEventCreate(&done));
    HIP(hipMemcpyAsync(result, zeros, 256, hipMemcpyDefault, stream));
    HIP(hipEventRecord(done, stream));
    usleep(100000); // which is no wait
    while (!bad && hipEventQuery(done) == hipErrorNotReady);
    sink = result[3]; // host-race
}
PROGRAM(managed_sum) {
    float *sum;
    HIP(hipMallocManaged(&sum, 8));
    sum[0] = 0;
    ON(stream, 2, 64, atomicAdd(sum, 1.f));
    sum[1] = 1;
    HIP(hipStreamSynchronize(bad ? other : stream));
    sink = sum[0]; // host-race
}
PROGRAM(through_a_pointer) {
    int *inner = pinned(1), **table = (int **)pinned(2);
    *table = inner;
    GPU(**table = 1);
    if (bad)
        usleep(500000);
    if (!bad)
        wait();
    *(volatile int *)inner = 2; // host-race
}
PROGRAM(registered) {
    int *host = (int *)memset(aligned_alloc(4096, 8192), 0, 8192), *p;
    HIP(hipHostRegister(host, 8192, 0));
    HIP(hipHostGetDevicePointer((void **)&p, host, 0));
    GPU(*out = p[0]);
    if (!bad)
        wait();
    *(volatile int *)host = 1; // host-race
    wait();
    HIP(hipHostUnregister(host));
}
PROGRAM(read_from_a_file) {
    int *halves = pinned(2048), ends[2];
    expect("a pipe", !pipe(ends) && write(ends[1], "abcdefgh", 8) == 8);
    HIP(hipMemcpyAsync(out, halves, 4096, hipMemcpyDefault, stream));
    expect("the other half", read(ends[0], halves + 1024, 4) == 4);
    if (!bad)
        wait();
    expect("this half", read(ends[0], halves, 4) == 4); // host-race
}
PROGRAM(device_memory) {
    if (bad)
        sink = *(volatile int *)out; // host-race
}
PROGRAM(flags_both_ways) {
    int *memory = pinned(1024, hipHostMallocCoherent);
    volatile int *ready = memory, *done = memory + 1;
    GPU(while (!*ready); __threadfence_system(); memory[9] = memory[8] + 1; __threadfence_system(); *done = 1);
    memory[8] = 4;
    __atomic_store_n(ready, 1, __ATOMIC_RELEASE);
    while (!__atomic_load_n(done, __ATOMIC_ACQUIRE));
    expect("the answer", memory[9] == 5);
}
PROGRAM(flag_that_is_not_coherent) {
    volatile int *flag = pinned(1, bad ? hipHostMallocNonCoherent : hipHostMallocCoherent);
    GPU(while (!*flag)); // race
    *flag = 1;
}
PROGRAM(flag_that_is_set_late) {
    volatile int *flag = pinned(1, bad ? hipHostMallocNonCoherent : hipHostMallocCoherent);
    volatile int *started = pinned(1, hipHostMallocCoherent);
    GPU(for (int n = 0; !*flag; n++) if (!n) *started = 1); // race
    while (!*started)
        (void)hipStreamQuery(stream);
    *flag = 1;
}
PROGRAM(callback) {
    int *memory = pinned(2);
    GPU(memory[0] = 1);
    HIP(hipStreamAddCallback(stream, [](hipStream_t, hipError_t, void *p) { ((int *)p)[1] = *(int *)p; }, memory, 0));
    GPU(*out = memory[1]);
}
PROGRAM(freed_before_the_graph_runs) {
    hipGraph_t graph;
    hipGraphExec_t instance;
    int *source = (int *)calloc(64, 4);
    HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    HIP(hipMemcpyAsync(out, source, 256, hipMemcpyHostToDevice, stream)); // host-race
    HIP(hipStreamEndCapture(stream, &graph));
    HIP(hipGraphInstantiate(&instance, graph, nullptr, nullptr, 0));
    if (bad)
        free(source);
    HIP(hipGraphLaunch(instance, stream));
}

PROGRAM(ignored_call) {
    void *huge;
    expect("it fails", hipMalloc(&huge, 1ul << 50));
    (void)hipStreamQuery(stream);
    if (bad)
        (void)hipMalloc(&huge, 1ul << 50); // api
    expect("and the program goes on", getpid());
}
PROGRAM(timer_with_no_wait) {
    volatile int *flag = pinned(1, hipHostMallocCoherent);
    hipEvent_t start, end;
    float time;
    HIP(hipEventCreate(&start));
    HIP(hipEventCreate(&end));
    HIP(hipEventRecord(start, stream));
    GPU(while (bad && !*flag));
    HIP(hipEventRecord(end, stream));
    if (!bad)
        wait();
    (void)hipEventElapsedTime(&time, start, end); // api
    *flag = getpid();
}
PROGRAM(dropped_atomic) {
    float *sum = (float *)(bad ? pinned(1, hipHostMallocCoherent) : zeros);
    GPU(unsafeAtomicAdd(sum, 1.f)); // api on gfx90a gfx1100
}
PROGRAM(misaligned) {
    const __attribute__((address_space(4))) int *word = (decltype(word))((char *)zeros + 2 * bad);
    GPU(*out = *word); // api
}

__device__ int first[16], second[64], third[16];
PROGRAM(variables) {
    int n = bad;
    GPU(first[t] = second[t] = third[t] = 0);
    ON(stream, 1, 64, int i = t + 16 + n / 2; second[i - 16] = 1);
    GPU(second[-n] = 1); // out-of-bounds
    GPU(int i = 62 + n; asm("" : "+v"(i)); second[i + 1] = 1); // out-of-bounds
}
PROGRAM(device_heap) { // whose allocator ROCm 5 inlines
    int n = bad;
    ON(stream, 1, 32, auto p = (volatile int *)malloc(64); p[t ? 0 : 15 + n] = 1; free((void *)p)); // out-of-bounds
    GPU(auto p = (volatile char *)malloc(50); p[49 + n] = 1; free((void *)p)); // out-of-bounds on gfx1100 gfx942
    GPU(auto p = (volatile int *)malloc(8); p[0] = 1; *out = p[n] + 1; free((void *)p)); // uninitialized
}
PROGRAM(pool_with_no_redzone) {
    Buffer<int> pool(1024);
    int *a = pool.data, *b = a + 128;
    pumice_block_allocated(a, 512, false);
    pumice_block_allocated(b, 512, false);
    ON(stream, 1 + bad, 128, a[128 * group + t] = 1); // out-of-bounds
    ON(stream, 2, 128, (group ? b : a)[t] = 2);
    pumice_block_freed(a);
    GPU(*(bad ? a : b) = 3); // use-after-free
    expect("there is a redzone", pumice_redzone());
}
PROGRAM(ignored_launch) {
    ON(stream, 1, 2048, *out = 1); // api
    if (!bad)
        expect("it fails", hipGetLastError());
}
// clang-format on

int main(int count, char **words)
{
    while (getenv("NO_KEYS") && pkey_alloc(0, 0) >= 0)
        continue;
    Buffer<int> memory(4096), results(4096);
    zeros = memory.data, out = results.data;
    HIP(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    HIP(hipStreamCreateWithFlags(&other, hipStreamNonBlocking));
    if (!strcmp(words[1], "stray")) {
        GPU(while (!LOAD(zeros + (1 << 19), RELAXED, AGENT)));
        return hipDeviceSynchronize();
    }
    for (auto [name, run] : programs) {
        HIP(hipMemset(zeros, 0, 4 * memory.size));
        HIP(hipDeviceSynchronize());
        if (count < 3 || !strcmp(words[2], name))
            run(!strcmp(words[1], "bad"));
        HIP(hipDeviceSynchronize());
    }
    return failures;
}
