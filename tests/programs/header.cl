kernel void sample(global float *out, global int *total, local int *tile, float4 weights)
{
    int i = get_global_id(0);
    tile[get_local_id(0)] = i;
    barrier(CLK_LOCAL_MEM_FENCE);
    int4 whole = (int4)(tile[get_local_size(0) - 1 - get_local_id(0)], 0, clamp(i, 3, 9),
                        popcount(i) + get_global_size(0));
    float4 result = convert_float4(whole);
    result.y = dot(weights, (float4)as_float(as_uint((float)i)));
    vstore4(result, i, out);
    atomic_inc(total);
    if (i == 5)
        printf("at %d: %.1v4hlf %s\n", i, weights, "done");
}
