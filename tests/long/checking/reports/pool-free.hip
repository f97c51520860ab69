// From HIP 7 on, hipFree does not wait for the work that uses a block from hipMallocAsync.
#include <hip/hip_runtime.h>

#include <cstdlib>

__global__ void number(int *rows)
{
    rows[blockIdx.x * 256 + threadIdx.x] = threadIdx.x; // HERE
}

int main(int, char **words)
{
    hipStream_t stream;
    hipStreamCreateWithFlags(&stream, hipStreamNonBlocking);
    int *rows;
    hipMallocAsync((void **)&rows, 4 * 4096, stream);
    number<<<16, 256, 0, stream>>>(rows);
    if (!atoi(words[1]))
        hipDeviceSynchronize();
    hipFree(rows); // HERE
    return hipDeviceSynchronize();
}
