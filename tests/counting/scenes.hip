// Kernels for `scenes.py`.
__global__ void copy(const float *in, float *out, int stride)
{
    int i = threadIdx.x; // <script>alert(1)</script>
    out[i] = 2 * in[i * stride];
}

using Wide = float __attribute__((ext_vector_type(4)));

__global__ void banks(float *out, int zero)
{
    __shared__ Wide tile[512];
    int i = threadIdx.x;
    tile[i + zero] = out[0];
    __syncthreads();
    out[i] = ((float *)tile)[32 * i];
    __syncthreads();
    ((Wide *)out)[i] = tile[i ^ (i & 16) / 4];
}

__device__ __attribute__((noinline)) void visit(volatile int *out, int depth)
{
    out[threadIdx.x] = depth;
    if (depth) {
        visit(out, depth - 1);
        visit(out, depth - 1);
    }
}

__global__ void recursion(int *out, int depth)
{
    visit(out, depth);
}
