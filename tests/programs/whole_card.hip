// Grids that fill the GPU, and whose workgroups wait for each other. The arguments name scenes.
#include <sys/resource.h>

#include <map>
#include <string>

#include "check.h"

#include <hip/hip_cooperative_groups.h>

const int ROUNDS = 3;

__device__ int peek(int *word)
{
    return __hip_atomic_load(word, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

enum Wait { COOPERATIVE, SLEEPING, SPINNING, EXCHANGING };

template <Wait WAIT> __device__ void meet(int *arrivals, int count)
{
    if (WAIT == COOPERATIVE)
        return cooperative_groups::this_grid().sync();
    __syncthreads();
    if (threadIdx.x == 0) {
        __threadfence();
        atomicAdd(arrivals, 1);
        while ((WAIT == EXCHANGING ? atomicCAS(arrivals, -1, -1) : peek(arrivals)) < count)
            if (WAIT == SLEEPING)
                __builtin_amdgcn_s_sleep(1);
        __threadfence();
    }
    __syncthreads();
}

// In each round a workgroup takes the number that the next one has.
template <Wait WAIT> __global__ void pass_on(int *numbers, int *arrivals)
{
    int number = blockIdx.x, count = gridDim.x;
    for (int round = 0; round < ROUNDS; round++) {
        if (threadIdx.x == 0)
            numbers[round * count + blockIdx.x] = number;
        meet<WAIT>(arrivals, (round + 1) * count);
        number = numbers[round * count + (blockIdx.x + 1) % count];
    }
    if (threadIdx.x == 0)
        numbers[ROUNDS * count + blockIdx.x] = number;
}

// Each workgroup waits for the one before it.
__global__ void chain(int *done)
{
    while (threadIdx.x == 0 && peek(done) != blockIdx.x)
        __builtin_amdgcn_s_sleep(1);
    __syncthreads();
    if (threadIdx.x == 0)
        atomicAdd(done, 1);
}

// Its LDS lets only one into each compute unit.
void overfill_the_gpu()
{
    Buffer<int> done(1);
    chain<<<1000, 256, 60 << 10>>>(done.data);
    expect("all have had their turn", done.read()[0] == 1000);
}

hipDeviceProp_t device;

template <Wait WAIT, int SIZE> void fill_the_gpu()
{
    int per_unit;
    HIP(hipOccupancyMaxActiveBlocksPerMultiprocessor(&per_unit, pass_on<WAIT>, SIZE, 0));
    int count = per_unit * device.multiProcessorCount;
    Buffer<int> numbers((ROUNDS + 1) * count), arrivals(1);
    void *arguments[] = {&numbers.data, &arrivals.data};
    const void *kernel = (void *)pass_on<WAIT>;
    HIP(WAIT == COOPERATIVE ? hipLaunchCooperativeKernel(kernel, count, SIZE, arguments, 0, nullptr)
                            : hipLaunchKernel(kernel, count, SIZE, arguments, 0, nullptr));
    expect("numbers", numbers.read(), [&](int i) { return (i % count + i / count) % count; });
    rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%d workgroups in %ld MiB\n", count, usage.ru_maxrss >> 10);
}

void describe()
{
    printf("%s: %d units at %d MHz, L2 %d MiB, LDS %zu KiB, %d bits\n", device.name,
           device.multiProcessorCount, device.clockRate / 1000, device.l2CacheSize >> 20,
           device.sharedMemPerBlock >> 10, device.memoryBusWidth);
}

int main(int count, char **arguments)
{
    std::map<std::string, void (*)()> scenes = {
        {"describe", describe},
        {"cooperative", fill_the_gpu<COOPERATIVE, 64>},
        {"chain", overfill_the_gpu},
        {"sleeping", fill_the_gpu<SLEEPING, 256>},
        {"spinning", fill_the_gpu<SPINNING, 256>},
        {"exchanging", fill_the_gpu<EXCHANGING, 256>},
    };
    HIP(hipGetDeviceProperties(&device, 0));
    for (int i = 1; i < count; i++)
        scenes.at(arguments[i])();
    return finish();
}
