// Two waves of gfx11 multiply 16 rows of A by 16 rows of B each, through tiles in the LDS.
typedef unsigned chunk __attribute__((ext_vector_type(4)));
typedef short bfloats __attribute__((ext_vector_type(16)));
typedef _Float16 halves __attribute__((ext_vector_type(16)));
typedef float sums __attribute__((ext_vector_type(8)));

enum { IN_ROW = 4, THREADS = 64 }; // a thread moves one chunk of each 16 rows
enum twist { NONE, KEEPS_A_TABLE, WAVES_PART };

__device__ sums multiply(halves a, halves b, sums c)
{
    return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, c);
}

__device__ sums multiply(bfloats a, bfloats b, sums c)
{
    return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(a, b, c);
}

// The factors come tile by tile, and one more than it multiplies is loaded.
template <typename Factors, twist TWIST>
__device__ void product(sums *out, const chunk *factors, int tiles)
{
    __shared__ chunk tile[3 * THREADS];
    __shared__ float table[THREADS];
    int thread = threadIdx.x, row = thread % 16, wave = thread / 32;
    if (TWIST == KEEPS_A_TABLE)
        table[thread] = thread / 64.f;
    if (TWIST == WAVES_PART)
        tiles += __builtin_amdgcn_readfirstlane(wave);
    for (int n = 0; n < 3; n++)
        tile[THREADS * n + thread] = factors[THREADS * n + thread];
    sums total = 0;
#pragma nounroll
    for (int done = 1; done <= tiles; done++) {
        chunk next[3];
        for (int n = 0; n < 3; n++)
            next[n] = factors[THREADS * (3 * done + n) + thread];
        __syncthreads();
        Factors *a = (Factors *)&tile[IN_ROW * row];
        Factors *b = (Factors *)&tile[THREADS * (1 + wave) + IN_ROW * row];
        total = multiply(a[1], b[1], multiply(a[0], b[0], total));
        __syncthreads();
        for (int n = 0; n < 3; n++)
            tile[THREADS * n + thread] = next[n];
    }
    if (TWIST == KEEPS_A_TABLE)
        total += table[THREADS - 1 - thread];
    out[thread] = total;
}

// Each round starts from a bias, so its sums stay short however long the loop is.
extern "C" __global__ void from_a_bias(sums *out, const chunk *factors, int rounds)
{
    int thread = threadIdx.x, row = thread % 16, wave = thread / 32;
#pragma nounroll
    for (int done = 0; done < rounds; done++) {
        const halves *a = (const halves *)&factors[3 * THREADS * done + IN_ROW * row];
        const halves *b = a + THREADS / 2 * (1 + wave);
        sums bias = THREADS - 1 - thread;
        out[thread] = multiply(a[1], b[1], multiply(a[0], b[0], bias / 64));
    }
}

#define KERNEL(name, ...)                                                                          \
    extern "C" __global__ void name(sums *out, const chunk *factors, int tiles)                    \
    {                                                                                              \
        product<__VA_ARGS__>(out, factors, tiles);                                                 \
    }

KERNEL(float16, halves, NONE)
KERNEL(bfloat16, bfloats, NONE)
KERNEL(keeps_a_table, halves, KEEPS_A_TABLE)
KERNEL(waves_part, halves, WAVES_PART)
