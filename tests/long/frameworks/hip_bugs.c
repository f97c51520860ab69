/* Two crashes of HIP 7.2.4 that JAX meets. Both come before the GPU has been given any work. */
#include <hip/hip_runtime_api.h>
#include <stdlib.h>
#include <string.h>

/* XLA makes a child graph of each call of a library. */
static int chain_child_graphs(int count)
{
    hipMemsetParams fill = {.elementSize = 4, .width = 1, .height = 1, .value = 7};
    hipGraph_t parent, child;
    hipGraphNode_t node;
    hipGraphExec_t graph;
    int value;
    if (hipMalloc(&fill.dst, 4) || hipGraphCreate(&parent, 0) || hipGraphCreate(&child, 0) ||
        hipGraphAddMemsetNode(&node, child, NULL, 0, &fill))
        return 1;
    for (int n = 0; n < count; n++)
        if (hipGraphAddChildGraphNode(&node, parent, &(hipGraphNode_t){node}, n > 0, child))
            return 1;
    return hipGraphInstantiate(&graph, parent, NULL, NULL, 0) || hipGraphLaunch(graph, 0) ||
           hipMemcpy(&value, fill.dst, 4, hipMemcpyDeviceToHost) || value != 7;
}

static int create_stream_in_full_memory(void)
{
    void *block;
    hipStream_t stream;
    while (!hipMalloc(&block, 2 << 20))
        continue;
    return hipStreamCreate(&stream) != hipErrorOutOfMemory;
}

int main(int count, char **arguments)
{
    if (count == 3 && !strcmp(arguments[1], "graphs"))
        return chain_child_graphs(atoi(arguments[2]));
    return create_stream_in_full_memory();
}
