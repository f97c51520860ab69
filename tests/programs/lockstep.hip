// Threads load and then others store, with no barrier between. That is a race, which a card hides
// because its waves advance together. Each kind here is one that rocSOLVER has.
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

// Each thread reads what its opposite wrote, and then writes its own next value.
__global__ void exchange(int *seen)
{
    __shared__ int column[THREADS];
    int value = threadIdx.x;
#pragma nounroll
    for (int step = 0; step < STEPS; step++) {
        column[threadIdx.x] = value;
        __syncthreads();
        value = column[THREADS - 1 - threadIdx.x] + 1;
    }
    seen[threadIdx.x] = value;
}

// One thread finishes a reduction, in several steps, while the rest start the next one.
__global__ void search(int *seen)
{
    __shared__ volatile int values[THREADS];
#pragma nounroll
    for (int step = 0; step < STEPS; step++) {
        values[threadIdx.x] = step + 1;
        __syncthreads();
        if (threadIdx.x == 0) {
            for (int i = 1; i < THREADS; i++)
                values[0] += values[i];
            seen[step] = values[0];
        }
    }
}

// No race: a wave that waits for a store must not keep it from happening.
__global__ void relay(int *seen)
{
    __shared__ volatile int turn;
    if (threadIdx.x == 0)
        turn = 0;
    __syncthreads();
    int wave = threadIdx.x / warpSize;
    while (turn != wave)
        ;
    seen[threadIdx.x] = turn - wave + 3;
    turn = wave + 1;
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

    std::vector<int> exchanged(THREADS);
    for (int thread = 0; thread < THREADS; thread++)
        exchanged[thread] = THREADS - 1 - thread + STEPS; // which is odd
    exchange<<<1, THREADS>>>(seen.data);
    expect("exchange", seen.read() == exchanged);

    Buffer<int> totals(STEPS);
    search<<<1, THREADS>>>(totals.data);
    expect("search", totals.read() == std::vector<int>{1000, 2000, 3000, 4000, 5000});

    relay<<<1, THREADS>>>(seen.data);
    expect("relay", seen.read() == std::vector<int>(THREADS, 3));
    return finish();
}
