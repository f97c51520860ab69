__global__ void sample(long (*out)[8], unsigned *totals)
{
    int i = threadIdx.x;
    float2 pair = 2 * make_float2(i, 1) + make_float2(3 * i, -1);
    half2 halves = __hfma2(__floats2half2_rn(1, i), __float2half2_rn(2), __float2half2_rn(0));
    long values[] = {
        __shfl_xor(i, 5),
        long(__shfl_up(double(i), 2)),
        __shfl(long(i), 3, 8),
        long(__ballot(i % warpSize % 3 == 0)),
        __syncthreads_count(i % 3 == 0),
        long(pair.x + pair.y),
        long(__high2float(halves)),
        min(i, 9u),
    };
    memcpy(out[i], values, sizeof values);
    atomicAdd(&totals[0], i);
    atomicMax(&totals[1], i);
    atomicInc(&totals[2], 9);
    atomicCAS(&totals[3], 0, 1);
}
