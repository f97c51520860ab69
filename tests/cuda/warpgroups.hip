// Four waves of gfx11 multiply 64 rows of A by 64 rows of B, through tiles in the LDS.
typedef unsigned chunk __attribute__((ext_vector_type(4)));
typedef _Float16 halves __attribute__((ext_vector_type(16)));
typedef float sums __attribute__((ext_vector_type(8)));

enum { ROWS = 64, DEPTH = 32, THREADS = 128, CHUNKS = 4 }; // that a thread moves in a round
enum twist {
    NONE,
    A_BY_COLUMNS,  // as it lies in memory and in the LDS
    ONE_BUFFER,    // since the tile is loaded where it is stored
    SUMS_ARE_READ, // in the loop
};

// The waves divide A's rows into PARTS. The factors come tile by tile, first A's and then B's, and
// one more tile than it multiplies is loaded. Results go to the first `length` of a row of `out`.
template <int PARTS, twist TWIST>
__device__ void product(_Float16 *out, const chunk *factors, int tiles, int pitch, int length)
{
    __shared__ chunk tile[CHUNKS * THREADS];
    const _Float16 *a = (_Float16 *)tile, *b = a + ROWS * DEPTH;
    int thread = threadIdx.x, row = thread % 16, wave = thread / 32;
    int first_a = wave % PARTS * ROWS / PARTS, first_b = wave / PARTS * 16 * PARTS;
    sums totals[4] = {};
    for (int n = 0; n < CHUNKS; n++)
        tile[THREADS * n + thread] = factors[THREADS * n + thread];
#pragma nounroll
    for (int done = 1; done <= tiles; done++) {
        const chunk *source = &factors[CHUNKS * THREADS * done + thread];
        chunk next[CHUNKS];
        for (int n = 0; n < CHUNKS && TWIST != ONE_BUFFER; n++)
            next[n] = source[THREADS * n];
        __syncthreads();
        if (TWIST == SUMS_ARE_READ)
            totals[0] += done == tiles ? thread % 16 : 0;
#pragma unroll
        for (int step = 0; step < 8; step++) {
            int n = step / 2, k = step % 2 * 16;
            int in_a = first_a + n / PARTS * 16 + row, in_b = first_b + n % PARTS * 16 + row;
            halves x = *(halves *)&a[DEPTH * in_a + k], y = *(halves *)&b[DEPTH * in_b + k];
#pragma unroll
            for (int each = 0; each < 16 && TWIST == A_BY_COLUMNS; each++)
                x[each] = a[ROWS * (k + each) + in_a];
            totals[n] = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(x, y, totals[n]);
        }
        __syncthreads();
        for (int n = 0; n < CHUNKS; n++)
            tile[THREADS * n + thread] = TWIST == ONE_BUFFER ? source[THREADS * n] : next[n];
    }
#pragma unroll
    for (int n = 0; n < 4 * 8; n++) {
        int in_a = first_a + n / 8 / PARTS * 16 + n % 8 * 2 + thread / 16 % 2;
        int in_b = first_b + n / 8 % PARTS * 16 + row;
        auto buffer = __builtin_amdgcn_make_buffer_rsrc(out, 0, 1 << 30, 0x31004000);
        int offset = in_a < length ? 2 * (pitch * in_b + in_a) : 1 << 31;
        _Float16 result = totals[n / 8][n % 8];
        __builtin_amdgcn_raw_buffer_store_b16(__builtin_bit_cast(short, result), buffer, offset, 0,
                                              0);
    }
}

#define KERNEL(name, ...)                                                                          \
    extern "C" __global__ __launch_bounds__(THREADS) void name(                                    \
        _Float16 *out, const chunk *factors, int tiles, int pitch, int length)                     \
    {                                                                                              \
        product<__VA_ARGS__>(out, factors, tiles, pitch, length);                                  \
    }

KERNEL(one_part, 1, NONE)
KERNEL(two_parts, 2, NONE)
KERNEL(four_parts, 4, NONE)
KERNEL(by_columns, 2, A_BY_COLUMNS)
KERNEL(one_buffer, 2, ONE_BUFFER)
KERNEL(reads_own_sums, 1, SUMS_ARE_READ)
KERNEL(reads_moved_sums, 2, SUMS_ARE_READ)
