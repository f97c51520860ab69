// A test expects the target of an asynchronous copy to be unchanged before it waits.
#include <hip/hip_runtime.h>

#include <cstdlib>

__global__ void count(int *value)
{
    for (int n = 0; n < 1000; n++)
        atomicAdd(value, 1);
}

int main(int, char **words)
{
    int *host, *device, wrong = 0;
    hipHostMalloc(&host, 4);
    hipMalloc(&device, 4);
    *host = 1;
    hipMemcpyAsync(device, host, 4, hipMemcpyHostToDevice);
    count<<<1, 1>>>(device);
    hipMemcpyAsync(host, device, 4, hipMemcpyDeviceToHost);
    if (atoi(words[1]))
        wrong += *host != 1; // HERE
    hipDeviceSynchronize();
    return wrong || *host != 1001;
}
