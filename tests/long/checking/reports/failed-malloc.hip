// An allocation fails for its size, and the program goes on with the pointer.
#include <hip/hip_runtime.h>

#include <cstdlib>

__global__ void flip(char *bytes)
{
    bytes[threadIdx.x] = ~bytes[threadIdx.x];
}

int main(int, char **words)
{
    char host[64] = {}, *device;
    size_t side = atoi(words[1]) ? 16384 : 4;
    hipMalloc(&device, side * side * side); // HERE
    hipMemcpy(device, host, sizeof host, hipMemcpyHostToDevice);
    flip<<<1, 64>>>(device);
    hipDeviceSynchronize();
}
