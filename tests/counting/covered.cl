// `opencl.py` launches it with 2 workgroups of 64, and a count of 100.
kernel void gather(global const float *in, global float *out, int count)
{
    local float tile[128];
    int i = get_global_id(0), own = get_local_id(0); // index
    tile[2 * own] = in[32 * i];                      // strided
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i < count)                        // guard
        out[i] = tile[126 - 2 * own] * 3; // inside
    if (i > 1000)
        out[0] = 9; // nobody
}

kernel void unused(global float *out)
{
    out[get_global_id(0)] = 1; // unlaunched
}
