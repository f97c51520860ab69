// A wave computes each row, and the host sizes the grid for waves of 32, so half are left out.
#include <hip/hip_runtime.h>

#include <cstdlib>

__global__ void row_sums(const float *matrix, float *out)
{
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / warpSize, lane = threadIdx.x % warpSize;
    float sum = matrix[row * warpSize + lane];
    for (int step = warpSize / 2; step; step /= 2)
        sum += __shfl_down(sum, step);
    if (lane == 0)
        out[row] = sum;
}

int main(int, char **words)
{
    float *matrix, *out, host[16];
    hipMalloc(&matrix, 4 * 16 * 64);
    hipMalloc(&out, sizeof host);
    hipMemset(matrix, 0, 4 * 16 * 64);
    row_sums<<<16 / (128 / (atoi(words[1]) ? 32 : 64)), 128>>>(matrix, out); // HERE
    hipMemcpy(host, out, sizeof host, hipMemcpyDeviceToHost);                // HERE
    return host[15] != 0;
}
