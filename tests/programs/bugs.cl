// Each has a planted bug unless `bad` is zero. `in` is written only then. See bugs.hip.
// clang-format off
#define KERNEL(name) kernel void name(int bad, global int *in, global int *out, local int *tile)
#define i ((int)get_global_id(0))
#define t ((int)get_local_id(0))

KERNEL(off_by_one) {
    out[i + bad] = 1; // out-of-bounds
}
KERNEL(past_the_tile) {
    tile[t + 4 * bad] = 1; // out-of-bounds
}
KERNEL(unwritten) {
    out[i] = in[i] + 1; // uninitialized
}
KERNEL(no_barrier) {
    tile[t] = t; // race
    if (!bad)
        barrier(CLK_LOCAL_MEM_FENCE);
    out[i] = tile[127 - t]; // race
}
KERNEL(last_writer) {
    out[bad ? t : i] = i; // race
}
KERNEL(some_lanes) {
    if (t % 2 || !bad)
        barrier(CLK_LOCAL_MEM_FENCE); // barrier
    out[i] = 1;
}
