// A barrier among all workgroups, which spin with no sleep.
kernel void meet(volatile global int *arrivals)
{
    if (get_local_id(0) == 0) {
        int groups = get_num_groups(0), all = (atomic_inc(arrivals) / groups + 1) * groups;
        while (*arrivals < all)
            continue;
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
}
