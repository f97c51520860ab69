// What compiled code does in ways of its own. fast_paths.py has the expected values.
template <int n> using Words = unsigned __attribute__((ext_vector_type(n)));
struct Three {
    unsigned words[3];
};

// The compiler would make a select of a product with one bit, and that is no ramp.
__device__ int field(int offset, int width)
{
    int value = threadIdx.x >> offset & (1 << width) - 1;
    asm("" : "+v"(value));
    return value;
}

// Each bit of the thread's number moves it on by one of the strides.
template <int a, int b, int c, int d> __device__ int place()
{
    return field(0, 1) * a + field(1, 2) * b + field(3, 1) * c + field(4, 2) * d;
}

// Through LDS and global memory, in both directions. `masks` says which threads store.
template <class T, int a, int b, int c, int d>
__global__ void strided(T *scattered, T *gathered, const T *in, const int *masks)
{
    __shared__ T tile[1024];
    int i = threadIdx.x, at = place<a, b, c, d>();
#pragma nounroll
    for (int k = 0; k < 1024; k += 64) // with bounds that vary, `at` would not stay a ramp
        tile[k + i] = in[k + i];
    __syncthreads();
    T far = in[at], near = tile[at];
    __syncthreads();
    if (masks[i])
        scattered[at] = in[i], tile[at] = in[i];
    __syncthreads();
    gathered[i] = far, gathered[64 + i] = near;
#pragma nounroll
    for (int k = i; k < 1024; k += 64)
        gathered[128 + k] = tile[k];
}

extern "C" __global__ void wide(unsigned long *out, const unsigned *a, const unsigned long *b)
{
    int i = blockIdx.x * 64 + threadIdx.x;
    out[3 * i] = (unsigned long)a[i] * a[i ^ 1] + b[i];
    out[3 * i + 1] = ((long)(int)a[i] << 3) + b[i] + i;
    out[3 * i + 2] = (b[i] + b[i ^ 2] << 35) + __shfl(a[i], a[i] % warpSize);
}

template <class T> __global__ void divide(T *out, const T *a, const T *b)
{
    int i = blockIdx.x * 64 + threadIdx.x;
    out[3 * i] = a[i] / b[i], out[3 * i + 1] = 1 / b[i], out[3 * i + 2] = -a[i] / 3;
}

// The steps of a division, but that the last one is `excess` times as long.
template <int excess> __global__ void nearly_divide(float *out, const float *a, const float *b)
{
    float n = a[threadIdx.x], d = b[threadIdx.x];
    bool is_scaled, unused;
    float below = __builtin_amdgcn_div_scalef(n, d, false, &unused);
    float above = __builtin_amdgcn_div_scalef(n, d, true, &is_scaled);
    float r = __builtin_amdgcn_rcpf(below);
    r = __builtin_fmaf(__builtin_fmaf(-below, r, 1), r, r);
    float q = above * r;
    q = __builtin_fmaf(__builtin_fmaf(-below, q, above), r, q);
    q = __builtin_amdgcn_div_fmasf(__builtin_fmaf(-below, q, excess * above), r, q, is_scaled);
    out[threadIdx.x] = __builtin_amdgcn_div_fixupf(q, d, n);
}

// As `strided`, but to where an array says. A negative place leaves a thread out.
template <class T>
__global__ void indexed(T *scattered, T *gathered, const T *in, const int *places)
{
    __shared__ T tile[1024];
    int i = threadIdx.x, at = places[i];
#pragma nounroll
    for (int k = i; k < 1024; k += 64)
        tile[k] = in[k];
    __syncthreads();
    gathered[1152 + i] = in[at & 1023];
    if (at >= 0)
        gathered[i] = in[at], gathered[64 + i] = tile[at];
    __syncthreads();
    if (at >= 0)
        scattered[at] = in[i], tile[at] = in[i];
    __syncthreads();
#pragma nounroll
    for (int k = i; k < 1024; k += 64)
        gathered[128 + k] = tile[k];
}

// The pointers may lie far outside the arrays that the indices lead to.
template <class T, class Index>
__global__ void scaled(T *gathered, const T *from, T *to, const Index *indices)
{
    Index at = indices[threadIdx.x];
    to[at] = gathered[threadIdx.x] = from[at];
}

extern "C" __global__ void buffered(Words<4> *loaded, int *stored, int *in, int size,
                                    unsigned first, unsigned step)
{
    auto from = __builtin_amdgcn_make_buffer_rsrc(in, 0, size, 0x31027000);
    auto to = __builtin_amdgcn_make_buffer_rsrc(stored, 0, size, 0x31027000);
    unsigned offset = first + threadIdx.x * step;
    Words<4> words = __builtin_amdgcn_raw_buffer_load_b128(from, offset, 0, 0);
    __builtin_amdgcn_raw_buffer_store_b128(loaded[threadIdx.x] = words, to, offset, 0, 0);
}

extern "C" __global__ void increments(int *out, const int *in, long step)
{
    out[threadIdx.x * step] = in[threadIdx.x * step];
}

// Rows and columns that lie as far apart as the arguments say. `mask` says which threads store.
template <class T>
__global__ void leaping(T *scattered, T *gathered, const T *in, int a, int b, unsigned long mask)
{
    int i = threadIdx.x, at = 512 + (i & 1) + (i >> 1 & 3) * a + (i >> 3) * b;
    T far = in[at], near = in[i];
    gathered[i] = far;
    if (mask >> i & 1)
        scattered[at] = near;
}

// Each is the index itself, unless a wave is at the edge.
template <int way> __global__ void clamped(int *out, unsigned first, unsigned step, int edge)
{
    unsigned up = first + threadIdx.x, down = first - threadIdx.x, far = first + threadIdx.x * step;
    int results[] = {min((int)up, edge),
                     max((int)down, edge),
                     (int)min(far, (unsigned)edge),
                     (int)max(far, (unsigned)edge),
                     (int)up < edge && down > 5000 ? (int)far : -1,
                     edge <= (int)down || up < 5000 ? -1 : (int)far};
    out[threadIdx.x] = results[way];
}

extern "C" __global__ void widened(long *out, unsigned first, unsigned step, long base)
{
    out[threadIdx.x] = base + 4 * (long)(int)(first + threadIdx.x * step);
}

// Doubles that live through divergent code, barriers, and changes to one half.
extern "C" __global__ void doubles(double *values, const int *rounds)
{
#pragma clang fp contract(off)
    __shared__ double ring[256];
    int i = threadIdx.x;
    double x = values[i], least = 1e9;
#pragma nounroll
    for (int outer = 0; outer < 8; outer++) {
#pragma nounroll
        for (int n = 0; n < rounds[i]; n++) {
            x = x * 0.75 + n;
            least = x < least ? x : least;
            if (n == 3)
                x = __longlong_as_double(__double_as_longlong(x) ^ 1l << 40);
        }
        ring[i] = x;
        __syncthreads();
        x += ring[(i + 37) % 256];
        __syncthreads();
    }
    values[i] = x, values[256 + i] = least;
}

// Nothing may be loaded before the branch that allows it.
extern "C" __global__ void optional(int *out, const int *flags, const int *maybe)
{
    int sum = 1;
    if (__any(flags[threadIdx.x]))
        sum += maybe[0] + maybe[flags[64 + threadIdx.x]];
    out[threadIdx.x] = sum;
}

// Compiled code leaves out flushes that change nothing, but these tests are not flushes.
extern "C" __global__ void tiny(float *out, const float *in)
{
    float x = in[threadIdx.x], root = __builtin_amdgcn_sqrtf(x), power = __builtin_amdgcn_exp2f(x);
    float inverse = __builtin_amdgcn_rcpf(x), *results = out + 6 * threadIdx.x;
    results[0] = __builtin_fabsf(root) < 0x1p-126f, results[1] = __builtin_fabsf(power) < 0x1p-126f;
    results[2] = power, results[3] = inverse, results[4] = __builtin_amdgcn_rcpf(inverse);
    results[5] = __builtin_amdgcn_rcpf(__builtin_amdgcn_frexp_mantf(x));
}

// Bit n of the first two words says whether the number is in the n-th of these sets of classes.
template <int... sets, class T> __device__ unsigned in_classes(T number)
{
    unsigned bits = 0, n = 0;
    if constexpr (sizeof number == 4)
        ((bits |= __builtin_amdgcn_classf(number, sets) << n++), ...);
    else
        ((bits |= __builtin_amdgcn_class(number, sets) << n++), ...);
    return bits;
}

#define SETS 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 0x1f8, 0x204, 0x90, 0x207, 0x3d, 0x2a9

extern "C" __global__ void special(unsigned *out, const float *in, const double *wide, int set)
{
    float x = in[threadIdx.x];
    out += 5 * threadIdx.x;
    out[0] = in_classes<SETS>(x), out[1] = in_classes<SETS>(wide[threadIdx.x]);
    out[2] = __builtin_amdgcn_classf(x, set);
    out[3] = __builtin_bit_cast(unsigned, __builtin_amdgcn_logf(x));
    asm("v_cvt_i32_f32 %0, %1" : "=v"(out[4]) : "v"(x));
}

// Only a sum of squares and positive numbers has a least value. Assembly keeps clang from knowing.
extern "C" __global__ void bounded(int *out, const float *in)
{
    float x = in[threadIdx.x % 8], y = in[threadIdx.x / 8];
    float sums[] = {x * x + y * y + 2, x * y + 2, x * x - 2, x * x + y, x * x + y * y};
    int bits = 0;
#pragma unroll
    for (float sum : sums) {
        asm("" : "+v"(sum));
        bits = bits << 4 | (sum < 0) | (sum < 2) << 1 | (sum < 3) << 2 | (sum > 2) << 3;
    }
    out[threadIdx.x] = bits;
}

template <class T> __global__ void scale(T *out, const T *in, const int *powers)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x, power;
    out[3 * i] = frexp(in[i], &power);
    out[3 * i + 1] = power, out[3 * i + 2] = ldexp(in[i], powers[i]);
}

// As OpenCL divides.
__global__ void quotient_of_parts(float *out, const float *above, const float *below)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float a = above[i], b = below[i];
    float reciprocal = __builtin_amdgcn_rcpf(__builtin_amdgcn_frexp_mantf(b));
    int power = __builtin_amdgcn_frexp_expf(b);
    out[2 * i] = ldexpf(__builtin_amdgcn_frexp_mantf(a) * reciprocal,
                        __builtin_amdgcn_frexp_expf(a) - power);
    out[2 * i + 1] = ldexpf(reciprocal, -power);
}

__global__ void extrema(float *out, const float *in)
{
    float x = in[threadIdx.x];
    float results[] = {fmaxf(x, 0),
                       fminf(x, 0),
                       fmaxf(x, -0.f),
                       fminf(x, -0.f),
                       fmaxf(2, x),
                       fminf(x, -2),
                       __builtin_amdgcn_fmed3f(x + x, 0, 255)};
    memcpy(out + 7 * threadIdx.x, results, sizeof results);
}

// In each round, the waves that `storers` names overwrite what others load, with no barrier
// between.
__global__ void in_step(int *out, const int *storers, int rounds)
{
    __shared__ int places[256];
    int i = threadIdx.x, wave = __builtin_amdgcn_readfirstlane(i / 64);
    places[i] = i;
    for (int round = 0; __syncthreads(), round < rounds; round++) {
        int sum = places[(i + 64) % 256] + 2 * places[(i + 192) % 256];
        asm volatile("" : "+v"(sum)); // so that every wave loads
        if (storers[round] >> wave & 1)
            places[i] = sum % 65521;
    }
    out[i] = places[i];
}

// Each thread writes and reads a row of items. LDS may end within one.
template <class T, int items> __global__ void blocked(T *written, T *read, const T *in)
{
    extern __shared__ char room[];
    T *cells = (T *)room, own[items];
    int first = threadIdx.x * items;
    for (int n = 0; n < items; n++)
        own[n] = in[first + n];
    for (int n = 0; n < items; n++)
        __hip_atomic_store(&cells[first + n], own[n], __ATOMIC_RELAXED,
                           __HIP_MEMORY_SCOPE_WAVEFRONT);
    __syncthreads();
    for (int n = 0; n < items; n++)
        written[n * 128 + threadIdx.x] = cells[n * 128 + threadIdx.x];
    for (int n = 0; n < items; n++)
        read[first + n] = __hip_atomic_load(&cells[(127 - threadIdx.x) * items + n],
                                            __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WAVEFRONT);
}

// Halves that are packed, swapped and taken apart again.
extern "C" __global__ void halves(unsigned *out, const float *in)
{
    typedef _Float16 Two __attribute__((ext_vector_type(2)));
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    Two first = {(_Float16)in[2 * i], (_Float16)in[2 * i + 1]};
    Two swapped = first.yx, sum = first + swapped * (_Float16)2;
    out[3 * i] = __builtin_bit_cast(unsigned, swapped);
    out[3 * i + 1] = __builtin_bit_cast(unsigned, sum);
    out[3 * i + 2] = __builtin_bit_cast(unsigned, (float)sum.y - (float)first.x);
}
