// A block's sum shuffles across 64 lanes, but numbers its lanes and waves as if there were 32.
#include <hip/hip_runtime.h>

#include <cstdlib>

__device__ float wave_sum(float value)
{
    for (int step = 32; step; step /= 2)
        value += __shfl_xor(value, step);
    return value;
}

template <int Width> __global__ void block_sum(const float *in, float *out)
{
    __shared__ float sums[1024 / 64];
    int lane = threadIdx.x % Width, wave = threadIdx.x / Width;
    float value = wave_sum(in[threadIdx.x]);
    if (lane == 0)
        sums[wave] = value; // HERE
    __syncthreads();
    value = wave_sum(threadIdx.x < blockDim.x / 64 ? sums[lane] : 0);
    if (threadIdx.x == 0)
        *out = value;
}

int main(int, char **words)
{
    float *in, *out;
    hipMalloc(&in, 4 * 1024);
    hipMalloc(&out, 4);
    hipMemset(in, 0x3c, 4 * 1024);
    (atoi(words[1]) ? block_sum<32> : block_sum<64>)<<<1, 1024>>>(in, out);
    return hipDeviceSynchronize();
}
