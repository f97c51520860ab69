// An entry is filled with a plain store and linked into a list with a relaxed compare-and-swap.
#include <hip/hip_runtime.h>

#include <cstdlib>

template <bool Bug> __global__ void insert_and_look_up(int *head, int *values, int *found)
{
    int me = blockIdx.x + 1;
    values[me] = 10 * me;
    if (!Bug)
        __threadfence();
    int first = atomicCAS(head, 0, me);
    if (!Bug)
        __threadfence();
    found[me] = values[first ? first : me]; // HERE
}

int main(int, char **words)
{
    int *memory;
    hipMalloc(&memory, 4096);
    hipMemset(memory, 0, 4096);
    auto kernel = atoi(words[1]) ? insert_and_look_up<true> : insert_and_look_up<false>;
    kernel<<<16, 1>>>(memory, memory + 64, memory + 128);
    return hipDeviceSynchronize();
}
