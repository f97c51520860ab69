// Union-find links roots with compare-and-swap, and shortens paths with a plain store.
#include <hip/hip_runtime.h>

#include <cstdlib>

__device__ int parent_of(int *parents, int node)
{
    return __hip_atomic_load(&parents[node], __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

template <bool Bug> __device__ int root_of(int *parents, int node)
{
    for (int up; (up = parent_of(parents, node)) != node; node = up) {
        int next = parent_of(parents, up);
        if (Bug)
            parents[node] = next; // HERE
        else
            atomicExch(&parents[node], next);
    }
    return node;
}

template <bool Bug> __global__ void unite(int *parents)
{
    int edge = gridDim.x - 1 - blockIdx.x;
    for (int a, b; (a = root_of<Bug>(parents, edge)) != (b = root_of<Bug>(parents, edge + 1));)
        atomicCAS(&parents[max(a, b)], max(a, b), min(a, b));
    root_of<Bug>(parents, gridDim.x);
}

int main(int, char **words)
{
    int nodes[33], *parents;
    for (int n = 0; n < 33; n++)
        nodes[n] = n;
    hipMalloc(&parents, sizeof nodes);
    hipMemcpy(parents, nodes, sizeof nodes, hipMemcpyHostToDevice);
    (atoi(words[1]) ? unite<true> : unite<false>)<<<32, 1>>>(parents);
    return hipDeviceSynchronize();
}
