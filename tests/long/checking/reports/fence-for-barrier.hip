// A scan's last thread leaves its total in LDS, and a block's fence stands where a barrier must.
#include <hip/hip_runtime.h>

#include <cstdlib>

template <bool Bad> __global__ void carry(int *values, int rounds)
{
    __shared__ int total;
    int before = 0;
    for (int round = 0; round < rounds; round++) {
        int *own = values + round * blockDim.x + threadIdx.x;
        *own += before;
        if (threadIdx.x == blockDim.x - 1)
            total = *own;
        if (Bad)
            __threadfence_block();
        else
            __syncthreads();
        before = total; // HERE
        __syncthreads();
    }
}

int main(int, char **words)
{
    int *values;
    hipMalloc(&values, 4 * 1024);
    hipMemset(values, 1, 4 * 1024);
    (atoi(words[1]) ? carry<true> : carry<false>)<<<1, 256>>>(values, 4);
    return hipDeviceSynchronize();
}
