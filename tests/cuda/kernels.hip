// Kernels for scenes.py: what NVIDIA's hardware does otherwise than AMD's.
typedef unsigned Words __attribute__((ext_vector_type(4), aligned(1)));
#define KERNEL extern "C" __global__ void
#define CALLED __device__ __attribute__((noinline))

KERNEL misaligned(unsigned char *out, const unsigned char *in, int shift)
{
    __shared__ unsigned char tile[64 * 17 + 16];
    int i = 17 * threadIdx.x + shift;
    *(volatile Words *)(tile + i) = *(const Words *)(in + i);
    *(Words *)(out + i) = *(volatile Words *)(tile + i) ^ 0x01010101;
}

KERNEL beyond_lds(int *out, int far)
{
    __shared__ volatile int tile[64];
    tile[threadIdx.x] = 5;
    tile[threadIdx.x + far] = 7;
    out[threadIdx.x] = tile[threadIdx.x] + 10 * tile[threadIdx.x + far];
}

CALLED void bump(int *place, int by)
{
    *place += by;
}

CALLED int fibonacci(int n)
{
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

KERNEL anywhere(int *out)
{
    __shared__ int tile[64];
    int i = threadIdx.x, own = 100;
    tile[i] = 200, out[i] = 300;
    bump(i % 3 == 0 ? &own : i % 3 == 1 ? &tile[i] : &out[i], fibonacci(i % 9));
    out[i] += 2 * own + 3 * tile[i];
}

KERNEL indexed(int *out, const int *in, int at)
{
    int __attribute__((ext_vector_type(16))) values;
    for (int n = 0; n < 16; n++)
        values[n] = in[n] * threadIdx.x;
    values[at] = -1;
    out[threadIdx.x] = values[in[threadIdx.x] % 16];
}

KERNEL push(int *out)
{
    out[threadIdx.x] = __builtin_amdgcn_ds_permute(4 * (threadIdx.x * 5 % warpSize), threadIdx.x);
}

KERNEL estimates(float *out, const float *in)
{
    size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    out[3 * i] = __builtin_amdgcn_rcpf(in[i]);
    out[3 * i + 1] = __builtin_amdgcn_sqrtf(in[i]);
    out[3 * i + 2] = __builtin_amdgcn_rsqf(in[i]);
}

// Each workgroup reads what the one before has published.
KERNEL chain(int *values, int *flags)
{
    int block = blockIdx.x, i = block * blockDim.x + threadIdx.x;
    while (block &&
           !__hip_atomic_load(&flags[block - 1], __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT))
        continue;
    values[i + blockDim.x] = values[i ^ 1] + 1;
    __syncthreads();
    if (threadIdx.x == 0)
        __hip_atomic_store(&flags[block], 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
}

KERNEL wait_for(volatile int *flag)
{
    while (!*flag)
        continue;
}

KERNEL fill(int *out)
{
    out[threadIdx.x] = 9;
}

KERNEL tall(int *out)
{
    out[blockIdx.y] = blockIdx.y;
}

KERNEL increment(int *values)
{
    values[blockIdx.x * blockDim.x + threadIdx.x]++;
}

KERNEL follow(int **pointers)
{
    ++*pointers[threadIdx.x];
}

KERNEL give_up(int *values)
{
    if (values[threadIdx.x])
        __builtin_trap();
}

KERNEL greet(int count)
{
    if (threadIdx.x == 0 && blockIdx.x < count)
        printf("%d\n", int(blockIdx.x));
}

__device__ void (*action)(int *, int) = bump;

KERNEL through_table(int *values)
{
    action(&values[threadIdx.x], 10);
}

KERNEL call_back(int *values, void (*callback)(int *, int))
{
    callback(&values[blockIdx.x * blockDim.x + threadIdx.x], 10);
}

// Lanes leave one by one, and each needs the count as it was when it did.
KERNEL collatz(int *out, const int *limits)
{
    unsigned n = threadIdx.x + 1;
    int steps = 0;
    for (; n != 1 && steps < limits[n % 4]; steps++)
        n = n % 2 ? 3 * n + 1 : n / 2;
    out[threadIdx.x] = steps;
}

// Here a lane's result does depend on how long the others go on.
KERNEL rounds(int *out)
{
    int count = 0;
    for (int left = threadIdx.x % 37; __builtin_amdgcn_ballot_w64(left > 0); left--)
        count += left % 3 + 7;
    out[threadIdx.x] = count;
}

KERNEL raise_flag(volatile int *flag)
{
    *flag = 1;
}

KERNEL count_for_host(int *counter, int times)
{
    for (int n = 0; n < times; n++)
        __hip_atomic_fetch_add(counter, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
}

// A compiler gives gfx1030 a loop of swaps, and gfx90a the instruction.
KERNEL add_singles(float *sums, const float *terms)
{
#ifdef __gfx90a__
    __builtin_amdgcn_global_atomic_fadd_f32(&sums[threadIdx.x % 4], terms[threadIdx.x]);
#else
    atomicAdd(&sums[threadIdx.x % 4], terms[threadIdx.x]);
#endif
}

KERNEL poke(int *values, int at)
{
    values[at] = 1;
}

KERNEL sort(unsigned *values, int length)
{
    unsigned sorted[80];
    for (int i = 0; i < length; i++) {
        unsigned key = values[64 * i + threadIdx.x];
        int place = i;
        for (; place > 0 && sorted[place - 1] > key; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = key;
    }
    for (int i = 0; i < length; i++)
        values[64 * i + threadIdx.x] = sorted[i];
}

KERNEL quotients(float *out, const float *in)
{
    size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    float a = in[3 * i], b = in[3 * i + 1], below = in[3 * i + 2];
    out[2 * i] = a / below, out[2 * i + 1] = b / below;
}

KERNEL rows(unsigned char *out, const unsigned char *in, int pitch, int width)
{
    int start = (int(threadIdx.x) - 32) * 16 % width + 32 * pitch;
    ((Words *)out)[threadIdx.x] = *(const Words *)(in + start);
}

KERNEL to_the_end(unsigned *out, unsigned *in, int readable, int writable)
{
    const int RAW = 0x31027000; // the format of a buffer with no records, on gfx9 and gfx10 alike
    auto from = __builtin_amdgcn_make_buffer_rsrc(in, 0, readable, RAW);
    auto to = __builtin_amdgcn_make_buffer_rsrc(out, 0, writable, RAW);
    Words words = __builtin_amdgcn_raw_buffer_load_b128(from, 16 * threadIdx.x, 0, 0);
    __builtin_amdgcn_raw_buffer_store_b128(words + 1, to, 16 * threadIdx.x, 0, 0);
}

KERNEL peek(Words *out, const Words *const *places)
{
    *out = **places;
}

// With a product in it, a kernel's global loads go as early as they can.
KERNEL swap_and_multiply(int *values, float *sums)
{
    __shared__ int tile[64];
    int i = threadIdx.x;
    values[i] = tile[i] = i;
    asm volatile("" ::: "memory");
    int first = tile[i ^ 1];
    asm volatile("" ::: "memory");
    sums[i] = first + values[i ^ 2];
#ifdef __gfx90a__
    _Float16 __attribute__((ext_vector_type(4))) ones = 1;
    sums[64 + i] = __builtin_amdgcn_mfma_f32_16x16x16f16(ones, ones, {}, 0, 0, 0)[0];
#endif
}

// All lanes load from one address, which for all that Pumice knows another wave may store to.
KERNEL search_tile(int *out, int rounds)
{
    __shared__ int tile[64];
    int i = threadIdx.x, total = 0;
    for (int round = 0; round < rounds; round++) {
        tile[i] = i + round;
        __syncthreads();
        for (int k = 0; tile[k] < i; k++)
            total += k;
        __syncthreads();
    }
    out[i] = total;
}
