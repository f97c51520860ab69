// Recursion that needs some 4 KiB of stack. The argument is the limit.
#include "check.h"

__device__ __noinline__ int descend(int depth)
{
    volatile int frame[60];
    frame[depth] = depth;
    return depth ? descend(depth - 1) + frame[depth] : 0;
}

__global__ void sum_down(int *out, int depth)
{
    out[threadIdx.x] = descend(depth);
}

int main(int, char **argv)
{
    HIP(hipDeviceSetLimit(hipLimitStackSize, atoi(argv[1])));
    Buffer<int> out(256);
    sum_down<<<1, 256>>>(out.data, 15);
    expect("sums", out.read(), [](size_t) { return 120; });
    return finish();
}
