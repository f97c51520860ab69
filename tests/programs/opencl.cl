kernel void square(global int *values)
{
    int i = get_global_id(0);
    values[i] = i * i + __builtin_popcountl(__builtin_amdgcn_uicmp(i, -1, 33 /* not equal */));
}

kernel void reverse(global int *values, local int *tile)
{
    tile[get_local_id(0)] = values[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    values[get_global_id(0)] = tile[get_local_size(0) - 1 - get_local_id(0)];
}
