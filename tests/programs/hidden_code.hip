__device__ __noinline__ __attribute__((aligned(4096))) int doubled(int x)
{
    return 2 * x;
}

__global__ __attribute__((aligned(4096))) void call(long *out)
{
    out[0] = doubled(out[0]);
    out[1] = (long)doubled;
}
