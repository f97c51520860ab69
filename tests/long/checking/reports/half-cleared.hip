// Each of 32 waves is to clear a row of counters, but 1,024 threads are only 16 waves of 64.
#include <hip/hip_runtime.h>

#include <cstdlib>

template <int Width> __global__ void count(const int *experts, int *counts)
{
    __shared__ int rows[32][8];
    for (int n = 0; n < 8 && threadIdx.x % Width == 0; n++)
        rows[threadIdx.x / Width][n] = 0;
    __syncthreads();
    int expert = experts[threadIdx.x];
    atomicAdd(&rows[expert / 8][expert % 8], 1); // HERE
    __syncthreads();
    if (threadIdx.x < 256)
        counts[threadIdx.x] = rows[threadIdx.x / 8][threadIdx.x % 8]; // HERE
}

int main(int, char **words)
{
    int host[1024], *experts, *counts;
    for (int n = 0; n < 1024; n++)
        host[n] = n * 7 % 256;
    hipMalloc(&experts, sizeof host);
    hipMalloc(&counts, 4 * 256);
    hipMemcpy(experts, host, sizeof host, hipMemcpyHostToDevice);
    (atoi(words[1]) ? count<64> : count<32>)<<<1, 1024>>>(experts, counts);
    return hipDeviceSynchronize();
}
