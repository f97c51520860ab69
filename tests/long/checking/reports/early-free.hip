// A block goes back to its pool on one stream, while another stream's kernels may still use it.
#include <hip/hip_runtime.h>

#include <cstdlib>

__global__ void fill(int *values, int value)
{
    values[blockIdx.x * 256 + threadIdx.x] = value; // HERE
}

int main(int, char **words)
{
    hipStream_t usual, other;
    hipStreamCreate(&usual);
    hipStreamCreate(&other);
    int *values;
    hipMallocAsync((void **)&values, 4 * 4096, usual);
    hipStreamSynchronize(usual);
    for (int round = 0; round < 10; round++)
        fill<<<16, 256, 0, other>>>(values, round);
    if (!atoi(words[1]))
        hipDeviceSynchronize();
    hipFreeAsync(values, usual); // HERE
    return hipDeviceSynchronize();
}
