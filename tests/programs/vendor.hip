// Stands in for one of ROCm's libraries. Its kernel has a race of its own, in LDS.
#include <hip/hip_runtime.h>

__global__ void scale(int *values)
{
    __shared__ int last;
    *(volatile int *)&last = threadIdx.x;
    values[threadIdx.x] *= 3;
}

extern "C" void vendor_scale(int *values, int count)
{
    scale<<<1, count>>>(values);
}
