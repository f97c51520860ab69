// What a busy program asks of the driver. The argument names one scene.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <map>
#include <numeric>
#include <string>

#include "check.h"

#include <hip/hip_cooperative_groups.h>
#include <hip/hip_ext.h>

__global__ void add(int *values, int amount)
{
    values[blockIdx.x * blockDim.x + threadIdx.x] += amount;
}

__device__ int peek(int *flag)
{
    return __hip_atomic_load(flag, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM);
}

__global__ void wait_for(int *flag)
{
    while (!peek(flag))
        continue;
}

__global__ void raise_flag(int *flag)
{
    __hip_atomic_store(flag, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_SYSTEM);
}

// Counts until either of two such kernels has reached the goal.
__global__ void race(int *stop, int *start, int *count, int goal)
{
    while (!peek(start))
        continue;
    int n = 0;
    while (n < goal && !peek(stop))
        n++;
    *count = n;
    __hip_atomic_store(stop, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_SYSTEM);
}

__global__ void count_until(int *stop, int *count)
{
    while (!peek(stop))
        atomicAdd(count, 1), atomicAdd(count + 1 + count[0] % 1000, 1);
}

// On gfx11, clock64() has 20 bits.
#ifdef __GFX11__
#define clock64() (17 * wall_clock64())
#endif

// The second count is the most workgroups that waited at one time.
__global__ void wait_for_clock(int *counts, long ticks)
{
    atomicMax(&counts[1], atomicAdd(&counts[0], 1) + 1);
    for (long start = clock64(); clock64() - start < ticks;)
        continue;
    atomicSub(&counts[0], 1);
}

__global__ void rotate(int *values, int rounds)
{
    auto grid = cooperative_groups::this_grid();
    int i = grid.thread_rank();
    for (int round = 0; round < rounds; round++) {
        int next = values[(i + blockDim.x) % grid.size()];
        grid.sync();
        values[i] = next;
        grid.sync();
    }
}

int *pinned(size_t count)
{
    int *values;
    HIP(hipHostMalloc(&values, count * sizeof(int), hipHostMallocCoherent));
    return (int *)memset(values, 0, count * sizeof(int));
}

hipStream_t stream_with(int priority = 0)
{
    hipStream_t stream;
    HIP(hipStreamCreateWithPriority(&stream, hipStreamNonBlocking, priority));
    return stream;
}

std::vector<int> fetch(const int *data, size_t count)
{
    std::vector<int> values(count);
    HIP(hipMemcpy(values.data(), data, count * sizeof(int), hipMemcpyDefault));
    return values;
}

// Each stream waits for the one before, and all wait for a kernel that is launched last.
void queues()
{
    const int count = 200;
    Buffer<int> values(64);
    int *flag = pinned(1);
    hipStream_t last = stream_with(-1);
    hipEvent_t event = nullptr;
    for (int i = 0; i < count; i++) {
        hipStream_t stream = stream_with();
        if (event) {
            HIP(hipStreamWaitEvent(stream, event, 0));
        } else {
            wait_for<<<1, 1, 0, stream>>>(flag);
        }
        add<<<1, 64, 0, stream>>>(values.data, i);
        HIP(hipEventCreate(&event));
        HIP(hipEventRecord(event, stream));
    }
    raise_flag<<<1, 1, 0, last>>>(flag);
    HIP(hipEventSynchronize(event));
    expect("a chain of queues", values.read(), [&](size_t) { return count * (count - 1) / 2; });
}

void fairness()
{
    Buffer<int> values(64);
    int *flag = pinned(1);
    hipStream_t slow = stream_with(-1), quick = stream_with(1);
    wait_for<<<4096, 256, 0, slow>>>(flag);
    for (int i = 0; i < 20; i++) {
        add<<<1, 64, 0, quick>>>(values.data, 1);
        HIP(hipStreamSynchronize(quick));
    }
    expect("the long kernel still runs", hipStreamQuery(slow) == hipErrorNotReady);
    (void)hipGetLastError();
    *flag = 1;
    HIP(hipDeviceSynchronize());
    expect("the short ones", values.read(), [](size_t) { return 20; });
}

void priorities()
{
    const int goal = 3'000'000;
    int *words = pinned(4);
    race<<<1, 1, 0, stream_with(1)>>>(words, words + 1, words + 2, goal);
    race<<<1, 1, 0, stream_with(-1)>>>(words, words + 1, words + 3, goal);
    raise_flag<<<1, 1, 0, stream_with(0)>>>(words + 1);
    HIP(hipDeviceSynchronize());
    expect("the high priority wins", words[3] == goal && words[2] < goal / 2);

    words[0] = 0;
    race<<<1, 1, 0, stream_with(-1)>>>(words, words + 1, words + 3, INT_MAX);
    raise_flag<<<1, 1, 0, stream_with(1)>>>(words);
    HIP(hipDeviceSynchronize());
    expect("the low one is not starved", words[3] < INT_MAX);
}

void overlap()
{
    int *flag = pinned(1);
    hipStream_t stream = stream_with();
    hipExtLaunchKernelGGL(wait_for, 1, 1, 0, stream, nullptr, nullptr, hipExtAnyOrderLaunch, flag);
    hipExtLaunchKernelGGL(raise_flag, 1, 1, 0, stream, nullptr, nullptr, hipExtAnyOrderLaunch,
                          flag);
    HIP(hipStreamSynchronize(stream));
    expect("a later kernel ends an earlier one", *flag == 1);
}

void cooperative()
{
    hipDeviceProp_t device;
    HIP(hipGetDeviceProperties(&device, 0));
    int per_unit, rounds = 3, size = 128;
    HIP(hipOccupancyMaxActiveBlocksPerMultiprocessor(&per_unit, rotate, size, 0));
    int count = per_unit * device.multiProcessorCount * size;
    std::vector<int> start(count);
    std::iota(start.begin(), start.end(), 0);
    Buffer<int> values(start);
    void *arguments[] = {&values.data, &rounds};
    HIP(hipLaunchCooperativeKernel((void *)rotate, count / size, size, arguments, 0, nullptr));
    expect("a full grid", values.read(), [&](int i) { return (i + rounds * size) % count; });
}

void graph()
{
    Buffer<int> values(128);
    hipStream_t trunk = stream_with(), branch = stream_with();
    hipEvent_t fork, join;
    HIP(hipEventCreate(&fork));
    HIP(hipEventCreate(&join));
    HIP(hipStreamBeginCapture(trunk, hipStreamCaptureModeGlobal));
    add<<<2, 64, 0, trunk>>>(values.data, 1);
    HIP(hipEventRecord(fork, trunk));
    HIP(hipStreamWaitEvent(branch, fork, 0));
    add<<<1, 64, 0, trunk>>>(values.data, 10);
    add<<<1, 64, 0, branch>>>(values.data + 64, 100);
    HIP(hipEventRecord(join, branch));
    HIP(hipStreamWaitEvent(trunk, join, 0));
    add<<<2, 64, 0, trunk>>>(values.data, 1000);
    hipGraph_t graph;
    hipGraphExec_t executable;
    HIP(hipStreamEndCapture(trunk, &graph));
    HIP(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    for (int i = 0; i < 5; i++)
        HIP(hipGraphLaunch(executable, trunk));
    HIP(hipStreamSynchronize(trunk));
    expect("a graph", values.read(), [](size_t i) { return 5 * (i < 64 ? 1011 : 1101); });
}

void peers(bool enables)
{
    Buffer<int> theirs(1 << 20);
    HIP(hipSetDevice(1));
    Buffer<int> ours(1 << 20);
    int can;
    HIP(hipDeviceCanAccessPeer(&can, 1, 0));
    expect("they are peers", can);
    if (enables)
        HIP(hipDeviceEnablePeerAccess(0, 0));
    add<<<4096, 256>>>(theirs.data, 7);
    HIP(hipDeviceSynchronize());
    HIP(hipMemcpyPeer(ours.data, 1, theirs.data, 0, 4 << 20));
    expect("a peer's memory", ours.read(), [](size_t) { return 7; });
}

// The buffer is exported while a kernel writes to it, and outlives the exporter's handle.
void ipc()
{
    int down[2], up[2], status;
    char token;
    hipIpcMemHandle_t handle;
    expect("pipes", !pipe(down) && !pipe(up));
    if (!fork()) {
        int *values;
        close(down[1]); // or it would wait for ever for a parent that died
        expect("a handle", read(down[0], &handle, sizeof handle) == sizeof handle);
        HIP(hipIpcOpenMemHandle((void **)&values, handle, hipIpcMemLazyEnablePeerAccess));
        add<<<4, 256>>>(values + 2048, 5);
        HIP(hipDeviceSynchronize());
        expect("a turn", write(up[1], "", 1) == 1 && read(down[0], &token, 1) == 1);
        expect("after the free", fetch(values + 2048, 1024), [](size_t) { return 8; });
        HIP(hipIpcCloseMemHandle(values));
        exit(failures);
    }
    close(up[1]);
    {
        Buffer<int> values(8 << 20);
        int *stop = pinned(1);
        add<<<4, 256>>>(values.data + 2048, 3);
        HIP(hipDeviceSynchronize());
        count_until<<<1, 1, 0, stream_with()>>>(stop, values.data);
        usleep(100'000);
        HIP(hipIpcGetMemHandle(&handle, values.data));
        *stop = 1;
        HIP(hipDeviceSynchronize());
        auto counts = fetch(values.data, 1001);
        expect("no store is lost", counts[0] == std::accumulate(&counts[1], &counts[1] + 1000, 0));
        expect("a turn", write(down[1], &handle, sizeof handle) > 0 && read(up[0], &token, 1) == 1);
        expect("the other's stores", fetch(values.data + 2048, 1024), [](size_t) { return 8; });
    }
    expect("the importer", write(down[1], "", 1) == 1 && wait(&status) > 0 && !status);
}

void out_of_memory()
{
    size_t free, total, later;
    void *first, *second;
    HIP(hipMemGetInfo(&free, &total));
    expect("the size", total == 256 << 20);
    HIP(hipMalloc(&first, 160 << 20));
    HIP(hipMemGetInfo(&later, &total));
    expect("what is free", free - later == 160 << 20);
    expect("too much", hipMalloc(&second, 160 << 20) == hipErrorOutOfMemory);
    HIP(hipFree(first));
    expect("room again", hipMalloc(&second, 160 << 20) == hipSuccess);
}

void managed()
{
    const size_t size = 4 << 20;
    for (int round = 0; round < 2; round++) {
        int *values, is_read_mostly, place;
        HIP(hipMallocManaged(&values, size));
        HIP(hipMemRangeGetAttribute(&is_read_mostly, 4, hipMemRangeAttributeReadMostly, values,
                                    size));
        expect("new memory has no advice", !is_read_mostly);
        std::iota(values, values + size / 4, 0);
        HIP(hipMemAdvise(values, size, hipMemAdviseSetReadMostly, 0));
        HIP(hipMemPrefetchAsync(values, size, 0));
        add<<<4096, 256>>>(values, 1);
        HIP(hipDeviceSynchronize());
        HIP(hipMemRangeGetAttribute(&is_read_mostly, 4, hipMemRangeAttributeReadMostly, values,
                                    size));
        HIP(hipMemRangeGetAttribute(&place, 4, hipMemRangeAttributeLastPrefetchLocation, values,
                                    size));
        expect("advice and prefetch read back", is_read_mostly && place == 0);
        expect("managed", std::vector<int>(values, values + size / 4), [](int i) { return i + 1; });
        HIP(hipFree(values));
    }
}

void pageable()
{
    std::vector<int> values(1 << 22, 2);
    add<<<1 << 14, 256>>>(values.data(), 1);
    HIP(hipDeviceSynchronize());
    expect("pageable memory", values, [](size_t) { return 3; });
}

void registered()
{
    std::vector<int> values(1 << 20, 2);
    int *seen;
    HIP(hipHostRegister(values.data(), 4 << 20, hipHostRegisterMapped));
    HIP(hipHostGetDevicePointer((void **)&seen, values.data(), 0));
    add<<<4096, 256>>>(seen, 1);
    HIP(hipDeviceSynchronize());
    HIP(hipHostUnregister(values.data()));
    expect("registered memory", Buffer<int>(values).read(), [](size_t) { return 3; });
}

// New pages at the address of managed memory that was freed.
void reused()
{
    int *values;
    HIP(hipMallocManaged(&values, 1 << 20));
    add<<<1, 64>>>(values, 1);
    HIP(hipFree(values));
    mmap(values, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    add<<<1, 64>>>(values, 1);
    HIP(hipDeviceSynchronize());
}

#if HIP_VERSION_MAJOR >= 6
void pools()
{
    hipStream_t stream = stream_with();
    for (int round = 1; round < 4; round++) {
        int *values;
        HIP(hipMallocAsync(&values, round << 22, stream));
        HIP(hipMemsetAsync(values, 0, round << 22, stream));
        add<<<round << 12, 256, 0, stream>>>(values, round);
        HIP(hipStreamSynchronize(stream));
        expect("from a pool", fetch(values, round << 20), [&](size_t) { return round; });
        HIP(hipFreeAsync(values, stream));
    }
}

// One buffer at two addresses, side by side.
void virtual_memory()
{
    const size_t size = 4 << 20;
    hipMemAllocationProp kind = {};
    kind.type = hipMemAllocationTypePinned;
    kind.location.type = hipMemLocationTypeDevice;
    hipMemAccessDesc access = {kind.location, hipMemAccessFlagsProtReadWrite};
    hipMemGenericAllocationHandle_t handle;
    int *values;
    HIP(hipMemAddressReserve((void **)&values, 2 * size, 0, nullptr, 0));
    HIP(hipMemCreate(&handle, size, &kind, 0));
    for (int *half : {values, values + size / 4}) {
        HIP(hipMemMap(half, size, 0, handle, 0));
        HIP(hipMemSetAccess(half, size, &access, 1));
    }
    HIP(hipMemset(values, 0, size));
    add<<<4096, 256>>>(values, 1);
    add<<<4096, 256>>>(values + size / 4, 2);
    expect("two views", fetch(values, size / 4), [](size_t) { return 3; });
    HIP(hipMemUnmap(values, size));
    HIP(hipMemUnmap(values + size / 4, size));
    HIP(hipMemRelease(handle));
    HIP(hipMemAddressFree(values, 2 * size));
}
#endif

void clocks()
{
    Buffer<int> counts(2);
    for (int round = 0; round < 4; round++)
        wait_for_clock<<<32, 1>>>(counts.data, 20'000'000);
    expect("waits for the clock overlap", counts.read()[1] > 16);
}

int main(int count, char **arguments)
{
    std::map<std::string, void (*)()> scenes = {
        {"queues", queues},
        {"fairness", fairness},
        {"priorities", priorities},
        {"overlap", overlap},
        {"clocks", clocks},
        {"cooperative", cooperative},
        {"graph", graph},
        {"peers", [] { peers(true); }},
        {"strangers", [] { peers(false); }},
        {"ipc", ipc},
        {"out_of_memory", out_of_memory},
        {"managed", managed},
        {"pageable", pageable},
        {"registered", registered},
        {"reused", reused},
#if HIP_VERSION_MAJOR >= 6
        {"pools", pools},
        {"virtual_memory", virtual_memory},
#endif
    };
    for (int i = 1; i < count; i++)
        scenes.at(arguments[i])();
    return finish();
}
