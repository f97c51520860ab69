// A tile is copied straight into LDS, and read after a barrier that waits only for LDS's counter.
#include <hip/hip_runtime.h>

#include <cstdlib>

template <bool Bad> __global__ void copy(const int *in, int *out)
{
    __shared__ int tile[256];
    auto *row = (__attribute__((address_space(3))) int *)tile + threadIdx.x;
    asm volatile("s_mov_b32 m0, %0\n s_nop 0\n global_load_lds_dword %1, off"
                 :
                 : "s"(__builtin_amdgcn_readfirstlane((size_t)row)), "v"(in + threadIdx.x), "v"(row)
                 : "memory");
    if (!Bad)
        asm volatile("s_waitcnt vmcnt(0)" ::: "memory");
    asm volatile("s_waitcnt lgkmcnt(0)\n s_barrier" ::: "memory");
    out[threadIdx.x] = tile[255 - threadIdx.x]; // HERE
}

int main(int, char **words)
{
    int *in, *out;
    hipMalloc(&in, 1024);
    hipMalloc(&out, 1024);
    hipMemset(in, 1, 1024);
    (atoi(words[1]) ? copy<true> : copy<false>)<<<1, 256>>>(in, out);
    return hipDeviceSynchronize();
}
