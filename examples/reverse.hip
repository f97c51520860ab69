// A kernel that lacks a __syncthreads(), for `pumice check` to find.
#include <hip/hip_runtime.h>

__global__ void reverse(int *data)
{
    __shared__ int tile[256];
    tile[threadIdx.x] = data[threadIdx.x];
    data[threadIdx.x] = tile[255 - threadIdx.x];
}

int main()
{
    int *data;
    hipMalloc(&data, 1024);
    hipMemset(data, 1, 1024);
    reverse<<<1, 256>>>(data);
    return hipDeviceSynchronize();
}
