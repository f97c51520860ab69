// Each way to get memory, with a planted bug and its correction: `allocations bad|good [NAME]`.
// A comment names the kind of finding that its line must get, and the first ROCm that can show it.
#include <dlfcn.h>
#include <unistd.h>

#include <string>

#include "check.h"

static std::vector<std::pair<const char *, void (*)(bool)>> programs;
static hipStream_t stream;
static int *out;
static const char *self;

template <class F> __global__ void call(F function)
{
    function();
}

#define GPU(...) call<<<1, 1, 0, stream>>>([=, out = out] __device__ { __VA_ARGS__; })
#define PROGRAM(name)                                                                              \
    void run_##name(bool);                                                                         \
    auto listed_##name = programs.emplace_back(#name, run_##name);                                 \
    void run_##name(bool bad)

static int *plain(size_t size)
{
    int *memory;
    HIP(hipMalloc(&memory, size));
    return memory;
}

static int *pooled(size_t size)
{
    int *memory;
    HIP(hipMallocAsync((void **)&memory, size, stream));
    return memory;
}

// Keeps the stream from getting on while it lives.
struct Gate {
    volatile int *flag;

    Gate()
    {
        HIP(hipHostMalloc((void **)&flag, 4, hipHostMallocCoherent));
        *flag = 0;
        auto open = flag;
        GPU(while (!*open) __builtin_amdgcn_s_sleep(100));
    }
    ~Gate()
    {
        *flag = 1;
    }
};

// clang-format off
PROGRAM(pool_overrun) {
    int *p = pooled(1000), *q = pooled(1000);
    GPU(p[249 + bad] = 1); // out-of-bounds
    GPU(q[250000 * bad] = 1); // out-of-bounds
    HIP(hipFreeAsync(p, stream));
    HIP(hipFreeAsync(q, stream));
}
PROGRAM(pool_free) {
    int *p = pooled(2000);
    GPU(p[0] = 1);
    HIP(hipFreeAsync(p, stream));
    GPU((bad ? p : out)[0] = 2); // use-after-free
    int *q = pooled(2000);
    GPU((bad ? p : q)[0] = 3); // use-after-free
    HIP(hipFreeAsync(q, stream));
}
PROGRAM(pool_free_and_wait) {
    int *p = pooled(3000), *q = pooled(3000);
    HIP(hipFreeAsync(p, stream));
    HIP(hipFree(q));
    GPU((bad ? q : out)[0] = 1); // use-after-free
    HIP(hipStreamSynchronize(stream));
    GPU((bad ? p : out)[0] = 1); // use-after-free
}
PROGRAM(pool_reuse) {
    int *p, *q;
    {
        Gate gate; // so that the block is given out again before its first use
        p = pooled(4096);
        GPU(p[0] = p[1023] = 1);
        GPU(*out = p[1023] + 1);
        HIP(hipFreeAsync(p, stream));
        q = pooled(4000);
        GPU(q[999 + bad] = 1); // out-of-bounds
        GPU(*out = q[bad ? 0 : 999] + 1); // uninitialized
    }
    expect("the block is reused", p == q);
    HIP(hipFreeAsync(q, stream));
    for (int n = 0; n < 20; n++) {
        p = pooled(4096 - 4 * n);
        GPU(p[1023 - n] = n);
        HIP(hipFreeAsync(p, stream));
    }
}
PROGRAM(own_pool) {
    hipMemPoolProps properties = {hipMemAllocationTypePinned, {}, {hipMemLocationTypeDevice, 0}};
    hipMemPool_t pool;
    int *p;
    uint64_t used;
    HIP(hipMemPoolCreate(&pool, &properties));
    HIP(hipMallocFromPoolAsync((void **)&p, 1024, pool, stream));
    GPU(p[0] = 1; *out = p[bad] + 1); // uninitialized
    HIP(hipFreeAsync(p, stream));
    GPU((bad ? p : out)[0] = 1); // use-after-free
    HIP(hipMemPoolGetAttribute(pool, hipMemPoolAttrUsedMemCurrent, &used));
    expect("a freed block is not in use", used == 0);
    HIP(hipStreamSynchronize(stream));
    HIP(hipMemPoolDestroy(pool));
}
PROGRAM(pool_leak) {
    int *p;
    HIP(hipMallocAsync((void **)&p, 5000, stream)); // leak
    if (!bad)
        HIP(hipFreeAsync(p, stream));
}
PROGRAM(by_dlsym) {
    Dl_info place;
    dladdr((void *)hipStreamCreate, &place);
    auto release = (decltype(&hipFreeAsync))dlsym(dlopen(place.dli_fname, RTLD_NOW), "hipFreeAsync");
    int *p = pooled(6000);
    HIP(release(p, stream));
    GPU((bad ? p : out)[0] = 1); // use-after-free
}
PROGRAM(graph) {
    hipGraph_t graph;
    hipGraphExec_t instance;
    HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    int *p = pooled(1000);
    GPU(p[249 + bad] = 1); // out-of-bounds
    GPU(*out = p[bad ? 0 : 249] + 1); // uninitialized
    HIP(hipFreeAsync(p, stream));
    GPU((bad ? p : out)[0] = 1); // use-after-free from 6
    HIP(hipStreamEndCapture(stream, &graph));
    HIP(hipGraphInstantiate(&instance, graph, nullptr, nullptr, 0));
    for (int n = 0; n < 2; n++)
        HIP(hipGraphLaunch(instance, stream));
}
PROGRAM(graph_node) {
    hipGraph_t graph;
    hipGraphNode_t node;
    hipGraphExec_t instance;
    hipMemAllocNodeParams parameters = {{hipMemAllocationTypePinned, {}, {hipMemLocationTypeDevice, 0}}};
    parameters.bytesize = 7000;
    HIP(hipGraphCreate(&graph, 0));
    HIP(hipGraphAddMemAllocNode(&node, graph, nullptr, 0, &parameters));
    HIP(hipGraphInstantiate(&instance, graph, nullptr, nullptr, 0));
    HIP(hipGraphLaunch(instance, stream));
    int *p = (int *)parameters.dptr;
    GPU(p[1749 + bad] = 1); // out-of-bounds
    HIP(hipFreeAsync(p, stream));
}
#if HIP_VERSION_MAJOR >= 6
PROGRAM(virtual_memory) {
    enum { SIZE = 2 << 20, COUNT = SIZE / 4 };
    hipMemAllocationProp properties = {hipMemAllocationTypePinned, {}, {hipMemLocationTypeDevice, 0}};
    hipMemAccessDesc access = {properties.location, hipMemAccessFlagsProtReadWrite};
    hipMemGenericAllocationHandle_t first, second, lost;
    int *p;
    auto map = [&](int place, auto handle) {
        HIP(hipMemMap(p + place * COUNT, SIZE, 0, handle, 0));
        HIP(hipMemSetAccess(p + place * COUNT, SIZE, &access, 1));
    };
    HIP(hipMemAddressReserve((void **)&p, 4 * SIZE, 0, nullptr, 0));
    HIP(hipMemCreate(&first, SIZE, &properties, 0));
    HIP(hipMemCreate(&second, SIZE, &properties, 0));
    HIP(hipMemCreate(&lost, SIZE, &properties, 0)); // leak from 6
    map(0, first);
    map(1, second);
    GPU(p[COUNT - 1] = p[COUNT] = 1); // in one instruction
    GPU(*out = p[COUNT + bad] + 1); // uninitialized from 6
    GPU(p[2 * COUNT - 1 + bad] = 1); // out-of-bounds from 6
    HIP(hipStreamSynchronize(stream));
    HIP(hipMemUnmap(p + COUNT, SIZE));
    map(3, second);
    GPU(*out = p[(bad ? 1 : 3) * COUNT] + 1); // use-after-free from 6
    HIP(hipStreamSynchronize(stream));
    HIP(hipMemUnmap(p, SIZE));
    HIP(hipMemUnmap(p + 3 * COUNT, SIZE));
    HIP(hipMemRelease(first));
    HIP(hipMemRelease(second));
    if (!bad)
        HIP(hipMemRelease(lost));
}
#endif
PROGRAM(long_after_free) {
    int *small = plain(1000), *managed, *pinned;
    HIP(hipMallocManaged(&managed, 4096));
    HIP(hipHostMalloc(&pinned, 1000));
    HIP(hipFree(small));
    HIP(hipFree(managed));
    HIP(hipHostFree(pinned));
    for (int n = 0; n < 3; n++)
        HIP(hipFree(plain(150 << 20)));
    int *next = plain(1000), *next_managed;
    HIP(hipMallocManaged(&next_managed, 4096));
    GPU((bad ? small : next)[0] = 1); // use-after-free
    GPU((bad ? managed : next_managed)[0] = 1); // use-after-free
    GPU((bad ? pinned : next)[0] = 1); // use-after-free
    HIP(hipFree(next));
    HIP(hipFree(next_managed));
}
PROGRAM(past_the_padding) {
    int *p = plain(1000), *q = plain(1 << 20);
    GPU(p[20000 * bad] = 1); // out-of-bounds
    GPU(q[-20000 * bad] = 1); // out-of-bounds
    HIP(hipFree(p));
    HIP(hipFree(q));
}
PROGRAM(pitched) {
    char *p;
    size_t pitch;
    HIP(hipMallocPitch((void **)&p, &pitch, 100, 3)); // leak
    GPU(p[(2 + bad) * pitch] = 1); // out-of-bounds
    hipPitchedPtr cube;
    HIP(hipMalloc3D(&cube, {100, 3, 2}));
    GPU(((char *)cube.ptr)[(5 + bad) * cube.pitch] = 1); // out-of-bounds
    HIP(hipFree(cube.ptr));
    if (!bad)
        HIP(hipFree(p));
}
PROGRAM(registered) {
    alignas(4096) static int host[3000];
    int *p, *q;
    HIP(hipHostRegister(host + 100, 8000, 0));
    HIP(hipHostGetDevicePointer((void **)&p, host + 100, 0));
    GPU(p[1999 + bad] = 1); // out-of-bounds
    GPU(p[-bad] = 1); // out-of-bounds
    HIP(hipStreamSynchronize(stream));
    HIP(hipHostRegister(host + 2200, 400, 0));
    HIP(hipHostGetDevicePointer((void **)&q, host + 2200, 0));
    GPU(q[99] = p[1999]);
    HIP(hipStreamSynchronize(stream));
    HIP(hipHostUnregister(host + 2200));
    HIP(hipHostUnregister(host + 100));
}
void import(bool bad) {
    hipIpcMemHandle_t handle;
    int *p;
    expect("the handle has come", read(0, &handle, sizeof handle) == sizeof handle);
    HIP(hipIpcOpenMemHandle((void **)&p, handle, hipIpcMemLazyEnablePeerAccess));
    GPU(p[0] = 7; p[249 + bad] = 1); // out-of-bounds
    HIP(hipStreamSynchronize(stream));
    HIP(hipIpcCloseMemHandle(p));
    GPU((bad ? p : out)[0] = 1); // use-after-free
}
PROGRAM(exported) {
    hipIpcMemHandle_t handle;
    int *p = plain(1000);
    HIP(hipIpcGetMemHandle(&handle, p));
    FILE *child = popen((std::string(self) + (bad ? " bad import" : " good import")).c_str(), "w");
    fwrite(&handle, sizeof handle, 1, child);
    expect("the importer succeeds", pclose(child) == 0);
    GPU(*out = p[0] + 1);
    HIP(hipFree(p));
}

__device__ int table[16], next_table[64], last_table[8];
__constant__ int weights[8] = {1, 2, 3}, more_weights[8] = {4};
__managed__ int managed_table[16];
PROGRAM(variables) {
    int n = 15 + bad, m = 7 + bad, one = 1;
    GPU(table[n] = 1; next_table[0] = 2); // out-of-bounds
    GPU(*out = weights[m] + more_weights[one]); // out-of-bounds
    GPU(last_table[(n - 15) * 100 + 3] = 1); // out-of-bounds
    GPU(managed_table[n] = 1); // out-of-bounds
    GPU(next_table[one - 1] = table[16 - one]); // which start from their neighbours
    GPU(for (int i = threadIdx.x; i < 79 + one; i++) (i < 16 ? table[i] : next_table[i - 16]) = i);
}
PROGRAM(device_heap) {
    int n = bad;
    GPU(auto p = (volatile int *)malloc(64); p[15 + n] = 1; free((void *)p)); // out-of-bounds
    GPU(auto p = (volatile int *)malloc(1500); if (n) free((void *)p); p[374] = 1); // out-of-bounds
    GPU(auto p = (volatile int *)malloc(8000); p[1999 + n] = 1; free((void *)p)); // out-of-bounds
}
// clang-format on

int main(int count, char **words)
{
    bool bad = !strcmp(words[1], "bad");
    self = words[0];
    out = plain(4);
    HIP(hipStreamCreate(&stream));
    if (count > 2 && !strcmp(words[2], "import"))
        import(bad);
    for (auto [name, run] : programs) {
        if (count < 3 || !strcmp(words[2], name))
            run(bad);
        HIP(hipDeviceSynchronize());
    }
    HIP(hipFree(out));
    return failures;
}
