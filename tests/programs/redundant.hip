// 256 threads load 128 elements twice over, as Triton's do, and only half of them update those.
__device__ int update(int *x)
{
    int old = x[threadIdx.x % 128];
    asm volatile("" : "+v"(old)); // or the load would sink into the branch
    if (threadIdx.x < 128)
        x[threadIdx.x] = old + 1;
    return old;
}

extern "C" __global__ void discards(int *x, int *out)
{
    update(x);
}

// The first wave runs last, so the one of these loads before the store and the other after it.
extern "C" __global__ void early_copies(int *x, int *out)
{
    int old = update(x);
    if (threadIdx.x == 128)
        *out = old;
}

extern "C" __global__ void late_copies(int *x, int *out)
{
    int old = update(x);
    if (threadIdx.x == 255)
        *out = old;
}

extern "C" __global__ void decides(int *x, int *out)
{
    if (update(x) == 99)
        out[threadIdx.x] = 1;
}

// Lanes that store one value after a barrier have not each meant to add to what was there.
extern "C" __global__ void sums_twice(int *x, int *out)
{
    __shared__ volatile int sum;
    sum = x[0];
    int first = sum;
    __syncthreads();
    sum = first + 1;
    out[threadIdx.x] = sum;
}
