// Everyday kernels, with the parameters of the random ones. `in` has 2,048 elements, and `out` four
// for each thread.
#define KERNEL(number)                                                                             \
    extern "C" __global__ void kernel##number(const unsigned *in, unsigned long *out,              \
                                              unsigned width, unsigned size, unsigned groups)
#define THREAD (threadIdx.y * width + threadIdx.x)
#define RESULT out[blockIdx.x * size + THREAD]

KERNEL(0) // a tiled product
{
    __shared__ float a[256], b[256];
    float sum = 0;
    for (unsigned tile = 0; tile < groups; tile++) {
        a[THREAD] = in[tile * size + THREAD], b[THREAD] = in[tile * size + THREAD + 700];
        __syncthreads();
        for (int k = 0; k < 16; k++)
            sum += a[THREAD / 16 * 16 + k] * b[k * 4 + THREAD % 4];
        __syncthreads();
    }
    RESULT = sum;
}

KERNEL(1) // a reduction in LDS
{
    __shared__ unsigned sums[256];
    sums[THREAD] = in[THREAD] + in[THREAD + size];
    for (unsigned half = size / 2; half; half /= 2) {
        __syncthreads();
        if (THREAD < half)
            sums[THREAD] += sums[THREAD + half];
    }
    __syncthreads();
    RESULT = sums[0];
}

KERNEL(2) // a stencil
{
    unsigned sum = 0;
    for (int y = 0; y < 3; y++)
        for (int x = 0; x < 3; x++)
            sum = sum * 3 + in[THREAD + y * width + x];
    RESULT = sum;
}

KERNEL(3) // a sparse product
{
    unsigned long sum = 0;
    for (unsigned at = in[THREAD] % 64; at < 64 + in[THREAD + 1] % 8; at++)
        sum += (unsigned long)in[at + 500] * in[in[at] % 2048];
    RESULT = sum;
}

KERNEL(4) // a histogram
{
    __shared__ unsigned bins[32];
    bins[THREAD % 32] = 0;
    __syncthreads();
    unsigned rank = atomicAdd(&bins[in[THREAD] % 32], 1);
    __syncthreads();
    RESULT = bins[THREAD % 32] + (rank > size);
}

KERNEL(5) // a transpose
{
    __shared__ unsigned tile[4][257];
    for (int row = 0; row < 4; row++)
        tile[row][THREAD] = in[row * size + THREAD];
    __syncthreads();
    for (int row = 0; row < 4; row++)
        out[(blockIdx.x * 4 + row) * size + THREAD] = tile[THREAD % 4][THREAD / 4 + row * size / 4];
}

KERNEL(6) // a private table
{
    unsigned table[80];
    for (unsigned i = 0; i < 80; i++)
        table[i] = in[i + THREAD];
    RESULT = table[in[THREAD] % 80] * table[in[blockIdx.x] % 80];
}

KERNEL(7) // shuffles
{
    unsigned sum = in[THREAD] + in[blockIdx.x];
    for (int step = 1; step < 16; step *= 2)
        sum += __shfl_xor(sum, step);
    RESULT = sum;
}
