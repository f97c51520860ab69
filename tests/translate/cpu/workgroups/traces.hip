// Short workgroups, whose waves are compiled together. traces.py runs them.
#define KERNEL extern "C" __global__ void
#define GLOBAL_ID (blockIdx.x * blockDim.x + threadIdx.x)

// A row for each workgroup. The length decides how many rounds each wave takes.
KERNEL row_sums(int *out, const int *in, int length)
{
    __shared__ int sums[32];
    int sum = 0;
#pragma nounroll
    for (int k = threadIdx.x; k < length; k += blockDim.x)
        sum += in[blockIdx.x * length + k];
    for (int apart = 16; apart; apart /= 2)
        sum += __shfl_xor(sum, apart);
    sums[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (int n = 1; n < 6; n++)
            sum += sums[n];
        out[blockIdx.x] = sum;
    }
}

// What is loaded from LDS is used only after that has been overwritten.
KERNEL overwritten(int *out, const int *in)
{
    __shared__ int cells[128];
    cells[threadIdx.x] = in[GLOBAL_ID];
    __syncthreads();
    int mirrored = cells[127 - threadIdx.x], common = cells[5];
    __syncthreads();
    cells[threadIdx.x] = 3 * threadIdx.x;
    __syncthreads();
    out[GLOBAL_ID] = mirrored * cells[threadIdx.x ^ 64] + common;
}

// The branch follows stores of the waves that have run before.
KERNEL late_branch(int *counts, int *marks, const int *in)
{
    int value = in[GLOBAL_ID];
    counts[GLOBAL_ID] += 1;
    if (value < 0)
        marks[GLOBAL_ID] = value;
}

KERNEL through_memory(int *out, int *cells)
{
    cells[GLOBAL_ID] = GLOBAL_ID;
    __syncthreads();
    out[GLOBAL_ID] = cells[GLOBAL_ID ^ 64];
}

// A wave that sees the flag must see the data too. The others take theirs from elsewhere.
KERNEL through_a_flag(int *out, int *cells, const int *copy)
{
    __shared__ int flag;
    if (threadIdx.x == 0)
        flag = 0;
    __syncthreads();
    int i = blockIdx.x * 64 + threadIdx.x % 64;
    if (threadIdx.x >= 64) {
        cells[i] = i;
        __hip_atomic_store(&flag, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_WORKGROUP);
    } else {
        bool is_set = __hip_atomic_load(&flag, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_WORKGROUP);
        out[i] = (is_set ? cells : copy)[i];
    }
}

// The index wraps round within some workgroup.
KERNEL wrapping(long *out, unsigned first)
{
    unsigned index = first + GLOBAL_ID;
    out[GLOBAL_ID] = (long)(int)index * 3 + index + (index >> 1);
}

KERNEL places(int *out, int *wrong, int width, int failing)
{
    int x = GLOBAL_ID, y = blockIdx.y * blockDim.y + threadIdx.y, xcc = 0;
#ifdef __gfx942__
    xcc = __builtin_amdgcn_s_getreg(20 | 3 << 11);
#endif
    int *row = y == failing && blockIdx.x == 2 ? wrong : out;
    if (x < width)
        row[y * width + x] = 1000 * y + x + 100000 * xcc;
}

KERNEL copy_first(int *__restrict__ out, const int *__restrict__ in)
{
    out[GLOBAL_ID] = in[__builtin_amdgcn_readfirstlane(GLOBAL_ID)];
}

KERNEL copy(int *out, const int *in)
{
    out[GLOBAL_ID] = in[GLOBAL_ID];
}

template <class T> __device__ void add_to_rows(char *out, const char *in, int pitch, T ones)
{
    long x = GLOBAL_ID * sizeof(T), y = blockIdx.y * blockDim.y + threadIdx.y;
    *(T *)(out + y * pitch + x) = *(const T *)(in + y * pitch + x) + ones;
}

#define ROWS(size, ones)                                                                           \
    KERNEL rows_##size(char *out, const char *in, int pitch)                                       \
    {                                                                                              \
        add_to_rows(out, in, pitch, ones);                                                         \
    }
ROWS(1, char(1))
ROWS(2, short(1))
ROWS(4, 1)
ROWS(8, 1L)
ROWS(12, int3(1, 1, 1))
ROWS(16, int4(1, 1, 1, 1))
