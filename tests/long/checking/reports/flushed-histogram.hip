// Counts are added with atomics, and the grid meets at a counter with no fence between.
#include <hip/hip_runtime.h>

#include <cstdlib>

template <bool Bug> __global__ void choose(unsigned *arrived, int *histogram, int *chosen)
{
    atomicAdd(&histogram[threadIdx.x], 1);
    if (!Bug)
        __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) {
        atomicInc(arrived, ~0u);
        while (__hip_atomic_load(arrived, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT) < gridDim.x)
            __builtin_amdgcn_s_sleep(1);
    }
    __syncthreads();
    chosen[blockIdx.x * 256 + threadIdx.x] = histogram[threadIdx.x]; // HERE
}

int main(int, char **words)
{
    int *memory;
    hipMalloc(&memory, 8192);
    hipMemset(memory, 0, 8192);
    auto kernel = atoi(words[1]) ? choose<true> : choose<false>;
    kernel<<<4, 256>>>((unsigned *)memory, memory + 256, memory + 512);
    return hipDeviceSynchronize();
}
