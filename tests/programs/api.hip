// Kernels for the tests of the Python API.
__device__ int counter = 5;
__device__ int *pointer = &counter;
__constant__ float weights[3];

extern "C" __global__ void saxpy(float a, const float *x, float *y, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        y[i] += a * x[i];
}

struct Large {
    int values[400];
};

__global__ void gather(double *out, char a, unsigned short b, long c, bool d, half e, double f,
                       float4 g, Large h)
{
    double values[] = {double(a), double(b), double(c), double(d),
                       double(e), f,         g.w,       double(h.values[399])};
    out[threadIdx.x] = values[threadIdx.x];
}

__global__ void locate(int3 *out)
{
    int i = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    out[i] = make_int3(blockIdx.x, blockIdx.y, blockIdx.z) * int(blockDim.y);
}

__global__ __launch_bounds__(256) void reverse(int *values)
{
    extern __shared__ int tile[];
    tile[threadIdx.x] = values[threadIdx.x];
    __syncthreads();
    values[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
}

__global__ void count()
{
    *pointer += weights[2];
}

__global__ void wait_for(volatile int *flag)
{
    while (!*flag)
        continue;
}

__global__ void store(int *place, long offset)
{
    place[offset] = 1;
}

__global__ void store(float *place)
{
    *place = 2;
}

__global__ void speak(int limit)
{
    assert(threadIdx.x < limit);
    printf("%2d|%-4s|%lx|%.*f|%c%%\n", threadIdx.x, "ab", 1ul << 40, 2, 0.125 * threadIdx.x, 'z');
}
