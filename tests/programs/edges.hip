// Accesses whose inactive lanes, or whose neighbours, lie outside what may be touched.
__global__ void neighbours(int *out, const int *in, int width, int height)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int i = y * width + x, sum = 0;
    if (x >= width || y >= height)
        return;
    if (i > 0)
        sum += in[i - 1];
    if (y + 1 < height)
        sum += 3 * in[i + width];
    out[i] = sum;
}

// The index is a ramp that wraps round in the middle of a wave.
__global__ void wrapping(int *out, const int *in, unsigned start)
{
    unsigned i = start + blockIdx.x * blockDim.x + threadIdx.x;
    out[i - start] = in[i % 1024] + (i < 100);
}

__global__ void gather(long *out, const short *in, const int *indices, int n)
{
    for (int i = threadIdx.x; i < n; i += blockDim.x)
        if (indices[i] >= 0)
            out[n - 1 - i] = in[indices[i]];
}

// Several lanes store to one address. Any of them may win, but none that is inactive.
__global__ void crowding(long *out, const long *in)
{
    long value = in[blockIdx.x * blockDim.x + threadIdx.x];
    if (value % 3 == 0)
        out[blockIdx.x] = value;
}
