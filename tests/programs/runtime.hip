// What goes through the runtime: variables, copies and fills, streams, events, printf and malloc.
#include <cassert>

#include "check.h"

__constant__ int weights[4] = {2, 3, 5, 7};
__constant__ float offset;
__device__ int launches = 40;

__global__ void weigh(float *out)
{
    out[threadIdx.x] = weights[threadIdx.x % 4] + offset;
    if (threadIdx.x == 0)
        launches++;
}

void variables()
{
    Buffer<float> out(50);
    float half = 0.5f;
    int count;
    HIP(hipMemcpyToSymbol(HIP_SYMBOL(offset), &half, sizeof half));
    weigh<<<1, 50>>>(out.data);
    weigh<<<1, 50>>>(out.data);
    HIP(hipMemcpyFromSymbol(&count, HIP_SYMBOL(launches), sizeof count));
    expect("constants", out.read(), [](size_t i) { return "\2\3\5\7"[i % 4] + 0.5f; });
    expect("a global variable", count == 42);
}

void copies()
{
    for (size_t size : {1, 63, 4099, 3'000'001}) {
        auto bytes = random_integers<uint8_t>(size + 8);
        Buffer<uint8_t> from(bytes), to(size + 8);
        HIP(hipMemset(to.data + 1, 0xAB, size + 6));
        HIP(hipMemcpy(to.data + 3, from.data + 2, size, hipMemcpyDeviceToDevice));
        expect("an unaligned copy and fill", to.read(), [&](size_t i) {
            return i - 3 < size ? bytes[i - 1] : i - 1 < size + 6 ? 0xAB : 0;
        });
    }
    auto words = random_integers<uint32_t>(1000);
    Buffer<uint32_t> grid(2000);
    HIP(hipMemsetD32(grid.data, 0x12345678, 2000));
    HIP(hipMemcpy2D(grid.data, 400, words.data(), 200, 120, 20, hipMemcpyHostToDevice));
    expect("a 2-D copy", grid.read(),
           [&](size_t i) { return i % 100 < 30 ? words[i / 100 * 50 + i % 100] : 0x12345678; });
}

// With pinned memory, these go to the copy engine.
void engine_copies()
{
    const size_t pitch = 4100, rows = 1500;
    auto bytes = random_integers<uint8_t>(pitch * rows);
    uint8_t *pinned;
    HIP(hipHostMalloc(&pinned, bytes.size()));
    std::copy(bytes.begin(), bytes.end(), pinned);
    Buffer<uint8_t> whole(bytes.size()), box(800 * 30);
    HIP(hipMemcpyAsync(whole.data + 5, pinned + 2, bytes.size() - 9, hipMemcpyHostToDevice));
    HIP(hipMemcpy2DAsync(box.data + 4, 800, pinned + 8, pitch, 333, 30, hipMemcpyHostToDevice));
    expect("a long copy", whole.read(),
           [&](size_t i) { return i - 5 < bytes.size() - 9 ? bytes[i - 3] : 0; });
    expect("a box", box.read(),
           [&](size_t i) { return i % 800 - 4 < 333 ? bytes[i / 800 * pitch + i % 800 + 4] : 0; });
}

__global__ void step(uint32_t *values, uint32_t factor)
{
    uint32_t &value = values[blockIdx.x * blockDim.x + threadIdx.x];
    value = value * factor + 1;
}

__global__ void wait_for_host(uint32_t *flag)
{
    while (!__hip_atomic_load(flag, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM))
        continue;
}

void streams()
{
    hipStream_t streams[2];
    hipEvent_t start, turn;
    uint32_t *pinned, *managed, want = 0;
    Buffer<uint32_t> values(4096);
    HIP(hipHostMalloc(&pinned, 4096 * 4));
    HIP(hipMallocManaged(&managed, 4096 * 4));
    HIP(hipEventCreate(&start));
    HIP(hipEventCreate(&turn));
    for (hipStream_t &stream : streams)
        HIP(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    HIP(hipEventRecord(start, streams[0]));
    for (uint32_t i = 0; i < 20; i++, want = want * i + 1) {
        step<<<16, 256, 0, streams[i % 2]>>>(values.data, i + 1);
        HIP(hipEventRecord(turn, streams[i % 2]));
        HIP(hipStreamWaitEvent(streams[1 - i % 2], turn, 0));
    }
    HIP(hipMemcpyAsync(pinned, values.data, 4096 * 4, hipMemcpyDeviceToHost, streams[0]));
    HIP(hipStreamSynchronize(streams[0]));
    expect("streams in turn", std::vector<uint32_t>(pinned, pinned + 4096),
           [&](size_t) { return want; });
    float milliseconds;
    HIP(hipEventElapsedTime(&milliseconds, start, turn));
    expect("time goes forward", milliseconds > 0);

    *pinned = 0;
    std::fill(managed, managed + 4096, 6);
    wait_for_host<<<1, 1, 0, streams[0]>>>(pinned);
    step<<<16, 256, 0, streams[1]>>>(managed, 7);
    HIP(hipStreamSynchronize(streams[1]));
    expect("one stream passes another", hipStreamQuery(streams[0]) == hipErrorNotReady);
    __atomic_store_n(pinned, 1, __ATOMIC_RELEASE);
    HIP(hipDeviceSynchronize());
    expect("managed memory", std::vector<uint32_t>(managed, managed + 4096),
           [](size_t) { return 43; });
}

__global__ void speak(int limit)
{
    assert(threadIdx.x < limit);
    if (threadIdx.x % 40 == 1)
        printf("workitem %d says %s %.2f\n", int(threadIdx.x), "hello", threadIdx.x / 4.0);
}

int main()
{
    variables();
    copies();
    engine_copies();
    streams();
    speak<<<1, 64>>>(64);
    HIP(hipDeviceSynchronize());
    return finish();
}
