// Correct locks, flags and barriers that workgroups reach at the same moment, many times over.
#include "check.h"

enum { GROUPS = 8, LAUNCHES = 2000, PAGE_WORDS = 1024, SPACING = 16 };

__global__ void take_lock(int *lock, int *count)
{
    while (atomicCAS(lock, 0, 1))
        continue;
    __threadfence();
    ++*count;
    __threadfence();
    atomicExch(lock, 0);
}

__global__ void take_turn(int *turn, int *count)
{
    while (__hip_atomic_load(turn, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT) != int(blockIdx.x))
        continue;
    ++*count;
    __hip_atomic_store(turn, blockIdx.x + 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
}

// The last to arrive reads back only its own atomic, which stands on those of the others.
__global__ void meet(int *arrived, int *values, int *count)
{
    values[blockIdx.x] = 1;
    __threadfence();
    atomicAdd(arrived, 1);
    while (__hip_atomic_load(arrived, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT) < GROUPS)
        continue;
    atomicAdd(count, values[(blockIdx.x + 1) % GROUPS]);
}

// No processor has a wrapping increment, so each of these is a loop, and yet one atomic access.
__global__ void wrap(unsigned *counters)
{
    __shared__ unsigned local;
    if (!threadIdx.x)
        local = 0;
    __syncthreads();
    atomicInc(&counters[0], 999);
    atomicInc(&local, 99);
    __syncthreads();
    if (!threadIdx.x)
        atomicAdd(&counters[1], local);
}

// All store one value to the same places, each in an order of its own, as a search marks its nodes.
__global__ void mark(int *seen, int value)
{
    seen[(threadIdx.x * (2 * blockIdx.x + 1) + 33 * blockIdx.x) % 64 * SPACING] = value;
}

int main()
{
    Buffer<int> count(1), words(LAUNCHES * PAGE_WORDS);
    for (int i = 0; i < LAUNCHES; i++) {
        int *page = words.data + i * PAGE_WORDS;
        take_lock<<<GROUPS, 1>>>(page, count.data);
        take_turn<<<GROUPS, 1>>>(page + 1, count.data);
    }
    meet<<<GROUPS, 1>>>(words.data + 2, words.data + 3, count.data);
    expect("count", count.read()[0] == (2 * LAUNCHES + 1) * GROUPS);
    Buffer<unsigned> counters(2);
    wrap<<<GROUPS, 256>>>(counters.data);
    expect("wrapped", counters.read()[0] == GROUPS * 256 % 1000);
    expect("wrapped in LDS", counters.read()[1] == GROUPS * (256 % 100));
    Buffer<int> seen(64 * SPACING);
    for (int i = 1; i <= LAUNCHES; i++)
        mark<<<GROUPS, 64>>>(seen.data, i);
    expect("marks", seen.read(), [](size_t i) { return i % SPACING ? 0 : int(LAUNCHES); });
    return finish();
}
