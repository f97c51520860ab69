template <class T> __global__ void sum(const T *values, int count, T *total)
{
    T mine = 0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        mine += values[i];
    for (int distance = warpSize / 2; distance; distance /= 2)
        mine += __shfl_down(mine, distance);
    if (threadIdx.x % warpSize == 0)
        atomicAdd(total, mine);
    if (blockIdx.x + threadIdx.x == 0)
        printf("summing %d values in waves of %d\n", count, warpSize);
}
