// A function takes the last element of a private array of five, which for one thread is empty.
#include <hip/hip_runtime.h>

#include <cstdlib>

template <bool Bad> __device__ int index_of(const int *set, int size)
{
    if (!Bad && !size)
        return 0;
    int index = 0;
    for (int n = 0; n < size - 1; n++)
        index += set[n] * (45 - n);
    return index + set[size - 1]; // HERE
}

template <bool Bad> __global__ void look_up(const float *table, float *out)
{
    int parents[5] = {0}, count = 0;
    for (int bit = 0; bit < 4; bit++)
        if (threadIdx.x >> bit & 1)
            parents[count++] = bit + 1;
    out[threadIdx.x] = table[index_of<Bad>(parents, count)];
}

int main(int, char **words)
{
    float *table, *out;
    hipMalloc(&table, 4 * 1024);
    hipMalloc(&out, 4 * 16);
    hipMemset(table, 0, 4 * 1024);
    (atoi(words[1]) ? look_up<true> : look_up<false>)<<<1, 16>>>(table, out);
    return hipDeviceSynchronize();
}
