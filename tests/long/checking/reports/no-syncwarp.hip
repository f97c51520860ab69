// Lane 0 leaves a pointer in LDS, and the other lanes read it with no __syncwarp between.
#include <hip/hip_runtime.h>

#include <cstdlib>

template <bool Bad> __global__ void tables(int *out)
{
    __shared__ int *tables[4];
    int wave = threadIdx.x / warpSize, lane = threadIdx.x % warpSize;
    if (lane == 0)
        tables[wave] = (int *)malloc(4 * warpSize);
    if (!Bad)
        __syncwarp();
    int *table = tables[wave]; // HERE
    table[lane] = lane;
    __syncthreads();
    out[threadIdx.x] = table[lane ^ 1];
    __syncthreads();
    if (lane == 0)
        free(table);
}

int main(int, char **words)
{
    int *out;
    hipMalloc(&out, 4 * 128);
    (atoi(words[1]) ? tables<true> : tables<false>)<<<1, 128>>>(out);
    return hipDeviceSynchronize();
}
