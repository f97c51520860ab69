// A workgroup's last thread announces its sums with a relaxed store, and another sends them on.
#include <hip/hip_runtime.h>

#include <cstdlib>

template <int Order> __global__ void steps(unsigned long *flag, int *sums, int *sent)
{
    int t = threadIdx.x;
    if (blockIdx.x == 0) {
        sums[t] += t + 1;
        __syncthreads();
        if (t == blockDim.x - 1)
            __atomic_store_n(flag, 1, Order); // HERE
    } else {
        while (t == 0 && __atomic_load_n(flag, __ATOMIC_ACQUIRE) < 1)
            continue;
        __syncthreads();
        sent[t] = sums[t]; // HERE
    }
}

int main(int, char **words)
{
    unsigned long *flag;
    int *sums;
    hipMalloc(&flag, 8);
    hipMalloc(&sums, 2048);
    hipMemset(flag, 0, 8);
    hipMemset(sums, 0, 2048);
    auto kernel = atoi(words[1]) ? steps<__ATOMIC_RELAXED> : steps<__ATOMIC_RELEASE>;
    kernel<<<2, 256>>>(flag, sums, sums + 256);
    return hipDeviceSynchronize();
}
