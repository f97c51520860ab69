// A private list counts from 1, and one place past its last entry is used as an index.
#include <hip/hip_runtime.h>

#include <cstdlib>

__global__ void scores(const int *is_before, const float *table, float *out, int too_many)
{
    int earlier[46], end = 1;
    for (int node = 0; node < 45; node++)
        if (is_before[node])
            earlier[end++] = node;
    int chosen = 1 + threadIdx.x % (end - 1 + too_many);
    out[threadIdx.x] = table[earlier[chosen]]; // HERE
}

int main(int, char **words)
{
    int host[45] = {1, 0, 1, 1, 0, 1, 1, 1, 0, 1}, *is_before;
    float *table, *out;
    hipMalloc(&is_before, sizeof host);
    hipMalloc(&table, 4 * 45);
    hipMalloc(&out, 4 * 256);
    hipMemcpy(is_before, host, sizeof host, hipMemcpyHostToDevice);
    hipMemset(table, 0, 4 * 45);
    scores<<<1, 256>>>(is_before, table, out, atoi(words[1]));
    return hipDeviceSynchronize();
}
