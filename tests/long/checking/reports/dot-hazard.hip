// A dot product in inline assembly has no wait states before its result is read.
#include <hip/hip_runtime.h>

#include <cstdlib>

template <bool Bad> __global__ void product(const int *a, const int *b, float *out, float scale)
{
    float sum = 0;
    int x = a[threadIdx.x], y = b[threadIdx.x];
    if (Bad)
        asm volatile("v_dot2_f32_f16 %0, %1, %2, %0" : "+v"(sum) : "v"(x), "v"(y)); // HERE
    else
        asm volatile("v_dot2_f32_f16 %0, %1, %2, %0\n s_nop 2" : "+v"(sum) : "v"(x), "v"(y));
    out[threadIdx.x] = sum * scale;
}

int main(int, char **words)
{
    int *in;
    float *out;
    hipMalloc(&in, 512);
    hipMalloc(&out, 256);
    hipMemset(in, 0x3c, 512);
    (atoi(words[1]) ? product<true> : product<false>)<<<1, 64>>>(in, in + 64, out, 2);
    return hipDeviceSynchronize();
}
