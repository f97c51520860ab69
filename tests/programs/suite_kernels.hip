// The kernels of any_suite.cpp.
#include <hip/hip_runtime.h>

__global__ void store(int *result, long index)
{
    result[index] = warpSize;
}

extern "C" int wave_size()
{
    int *result, copy = 0;
    hipMalloc(&result, sizeof(int));
    store<<<1, 1>>>(result, 0);
    hipMemcpy(&copy, result, sizeof(int), hipMemcpyDeviceToHost);
    return copy;
}

extern "C" void stray()
{
    store<<<1, 1>>>(nullptr, 1L << 20);
}
