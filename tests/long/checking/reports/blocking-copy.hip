// A sum is made on a non-blocking stream, and fetched by hipMemcpy, which does not wait for that.
#include <hip/hip_runtime.h>

#include <cstdlib>

__global__ void total(int *sum)
{
    *sum = 42;
}

int main(int, char **words)
{
    int *sum, result;
    hipStream_t stream;
    hipStreamCreateWithFlags(&stream, hipStreamNonBlocking);
    hipMalloc(&sum, 4);
    total<<<1, 1, 0, stream>>>(sum);
    if (atoi(words[1]))
        hipMemcpy(&result, sum, 4, hipMemcpyDeviceToHost); // HERE
    else
        hipMemcpyAsync(&result, sum, 4, hipMemcpyDeviceToHost, stream);
    hipStreamSynchronize(stream);
    return result != 42;
}
