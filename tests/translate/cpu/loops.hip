// Loops, and waves that compiled code starts or passes the turn to. loops.py runs them.

extern "C" __global__ void filter(int *out, const int *in, const int *weights, int count)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x, sum = 0;
#pragma nounroll
    for (int k = 0; k < count; k++)
        sum += in[i + k] * weights[k];
    out[i] = sum;
}

// The lanes leave the loop one by one, and its branches go either way.
extern "C" __global__ void branching(int *out, const int *in, const int *counts)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x, sum = 0;
#pragma nounroll
    for (int k = 0; k < counts[i]; k++) {
        if (i + k > 40)
            sum += in[i + k];
        if (k % 7 != 3)
            sum ^= in[2 * k];
    }
    out[i] = sum;
}

// Sixteen threads add up a row.
extern "C" __global__ void rows(int *out, const int *starts, const int *values)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x, sum = 0;
#pragma nounroll
    for (int k = starts[i / 16] + i % 16; k < starts[i / 16 + 1]; k += 16)
        sum += values[k];
    out[i] = sum;
}

// Each round leaps over the whole grid, and there may be one loop on either side of a barrier.
template <bool has_barrier> __global__ void striding(int *out, const int *in, int count, int early)
{
    __shared__ int sums[256];
    int i = blockIdx.x * blockDim.x + threadIdx.x, step = gridDim.x * blockDim.x, sum = 0;
    if (threadIdx.x / 64 == early)
        return;
#pragma nounroll
    for (int k = i; k < count; k += step)
        sum += in[k];
    if (has_barrier) {
        sums[threadIdx.x] = sum;
        __syncthreads();
        sum = sums[threadIdx.x ^ 1];
#pragma nounroll
        for (int k = i; k < count; k += step)
            sum += 2 * in[k];
    }
    out[i] = sum;
}

// A race that a card wins: all threads load the cell, and then thread 0 clears it. The first wave
// has the fewest rounds.
extern "C" __global__ void clearing(int *out, const int *in, int *cells, int rounds)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x, sum = 0;
#pragma nounroll
    for (int k = 0; k < rounds + threadIdx.x / 64; k++)
        sum += in[i + 4096 * k];
    out[i] = sum + __builtin_nontemporal_load(&cells[blockIdx.x * 256 + (sum == -1)]);
    if (threadIdx.x == 0)
        cells[blockIdx.x * 256] = 0;
}

// It overwrites the registers that its arguments and its workgroup's number came in.
extern "C" __global__ void places(int *out, int *nowhere, int width, int wild)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int *place = out + y * width + x, value = 1000 * y + x;
#pragma nounroll
    for (int k = 0; k < y % 3; k++)
        value += width;
    *(y == wild ? nowhere : place) = value;
}

// The lanes that leave a load out would reach before the array, in the first row alone.
extern "C" __global__ void window(int *out, const int *in, int width)
{
    int x = threadIdx.x, y = blockIdx.x * blockDim.y + threadIdx.y, sum = 0;
#pragma nounroll
    for (int k = -2; k < 3; k++)
        if (x + k >= 0)
            sum += in[y * width + x + k];
    out[y * blockDim.x + x] = sum;
}
