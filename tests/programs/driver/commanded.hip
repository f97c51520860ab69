// For a launch by PM4, which passes no hidden arguments. It needs LDS and scratch.
__global__ void reverse(int *out, int pick)
{
    __shared__ int shared[64];
    volatile int own[40];
    int lane = __builtin_amdgcn_workitem_id_x();
    int group = __builtin_amdgcn_workgroup_id_x() + 3 * __builtin_amdgcn_workgroup_id_y();
    for (int i = 0; i < 40; i++)
        own[i] = 64 * group + lane + i;
    shared[lane] = own[pick] - pick;
    __syncthreads();
    out[64 * group + lane] = shared[63 - lane];
}

__global__ void mark(int *out, int value)
{
    out[64 * __builtin_amdgcn_workgroup_id_x() + __builtin_amdgcn_workitem_id_x()] = value;
}
