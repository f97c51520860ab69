// Three kernels with something for `pumice profile` to find: hipcc -O2 -g smooth.hip -o smooth
#include <hip/hip_runtime.h>

constexpr int N = 512, TILE = 32;

__global__ void transpose(const float *in, float *out)
{
    __shared__ float tile[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y;
    int left = blockIdx.x * TILE;
    int top = blockIdx.y * TILE;
    tile[y][x] = in[(top + y) * N + left + x];
    __syncthreads();
    out[(left + y) * N + top + x] = tile[x][y];
}

__global__ void blur(const float *in, float *out)
{
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    int column = blockIdx.y;
    float sum = 0;
    for (int step = 0; step < 4; step++)
        sum += in[row * N + (column + step) % N];
    out[column * N + row] = sum / 4;
}

__global__ void sharpen(float *image)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float value = image[i];
    for (int round = 0; round < 64; round++)
        value = value * value * (3 - 2 * value);
    image[i] = value;
}

int main()
{
    float *a, *b;
    size_t size = N * N * sizeof *a;
    if (hipMalloc(&a, size) || hipMalloc(&b, size) || hipMemset(a, 0, size))
        return 1;
    transpose<<<dim3(N / TILE, N / TILE), dim3(TILE, TILE)>>>(a, b);
    blur<<<dim3(N / 256, N), 256>>>(b, a);
    sharpen<<<N * N / 256, 256>>>(a);
    return hipDeviceSynchronize();
}
