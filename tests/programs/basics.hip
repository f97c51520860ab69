// Two small kernels. `basics N` runs saxpy on N elements.
#include "check.h"

extern "C" __global__ void saxpy(float a, const float *x, float *y, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        y[i] += a * x[i];
}

extern "C" __global__ void wave_sum(const float *x, float *sums)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = x[i];
    for (int distance = warpSize / 2; distance; distance /= 2)
        sum += __shfl_down(sum, distance);
    if (i % warpSize == 0)
        sums[i / warpSize] = sum;
}

int main(int, char **argv)
{
    int n = atoi(argv[1]);
    std::vector<float> values(n);
    for (int i = 0; i < n; i++)
        values[i] = i % 1000;
    Buffer<float> x(values), y(values);
    saxpy<<<(n + 255) / 256, 256>>>(2, x.data, y.data, n);
    expect("saxpy", y.read(), [](size_t i) { return 3 * (i % 1000); });
    return finish();
}
