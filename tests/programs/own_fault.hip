// A fault on a worker that the kernel has not caused: the C library calls fesetround for a kernel
// that rounds upward, and this program's own definition then crashes.
#include <pthread.h>

#include "check.h"

extern "C" int fesetround(int) noexcept
{
    char thread[16];
    pthread_getname_np(pthread_self(), thread, sizeof thread);
    return strcmp(thread, "pumice-worker") ? 0 : *(volatile int *)8;
}

__global__ void round_upward(float *x)
{
    asm volatile("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), 1\n"
                 "v_mul_f32 %0, %0, %0"
                 : "+v"(x[threadIdx.x]));
}

int main()
{
    Buffer<float> x(64);
    round_upward<<<1, 64>>>(x.data);
    HIP(hipDeviceSynchronize());
}
