// All threads load and then thread 0 stores, with no barrier between. That is a race, which a card
// hides because its waves advance together. rocSOLVER's Cholesky does it with the diagonal.
#include "check.h"

constexpr int THREADS = 1000, STEPS = 5;

__device__ __forceinline__ void take_turns(int *shared, int *seen)
{
    int thread = threadIdx.y * blockDim.x + threadIdx.x, sum = 0;
    if (thread == 0)
        *shared = 1;
#pragma nounroll
    for (int step = 0; step < STEPS; step++) {
        __syncthreads();
        int old = *shared;
        sum += old;
        if (thread == 0)
            *shared = 2 * old;
    }
    seen[thread] = sum;
}

__global__ void in_global(int *shared, int *seen)
{
    take_turns(shared, seen);
}

__global__ void in_lds(int *, int *seen)
{
    __shared__ int shared;
    take_turns(&shared, seen);
}

__global__ void at_once(int *shared, int *seen)
{
    seen[threadIdx.x] = *shared;
    if (threadIdx.x == 0)
        *shared = -1;
}

int main()
{
    const std::vector<int> sums(THREADS, (1 << STEPS) - 1);
    for (auto kernel : {in_global, in_lds}) {
        for (dim3 size : {dim3(THREADS), dim3(8, THREADS / 8)}) {
            Buffer<int> shared(1), seen(THREADS);
            kernel<<<1, size>>>(shared.data, seen.data);
            expect("sums", seen.read() == sums);
        }
    }
    Buffer<int> shared(std::vector<int>{7}), seen(THREADS);
    at_once<<<1, THREADS>>>(shared.data, seen.data);
    expect("old value", seen.read() == std::vector<int>(THREADS, 7));
    return finish();
}
