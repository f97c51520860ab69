/* What the C that ptx.py writes is made of. A register holds the bits of any type. */
#include <fenv.h>
#include <time.h>

#include "mock.h"

typedef uint8_t u8, b8;
typedef uint16_t u16, b16;
typedef uint32_t u32, b32;
typedef uint64_t u64, b64;
typedef int8_t s8;
typedef int16_t s16;
typedef int32_t s32;
typedef int64_t s64;
typedef unsigned __int128 u128;
typedef __int128 s128;
typedef _Float16 f16;
typedef float f32;
typedef double f64;

#define REAL(type, bits)                                                                           \
    ((union {                                                                                      \
         u64 whole;                                                                                \
         type value;                                                                               \
     }){bits}                                                                                      \
         .value)
#define BITS(type, holder, number)                                                                 \
    ((union {                                                                                      \
         type value;                                                                               \
         holder whole;                                                                             \
     }){number}                                                                                    \
         .whole)
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define PAUSE(label, state)                                                                        \
    t->resume = &&label;                                                                           \
    return state;                                                                                  \
    label:

static u32 ballot(u32 (*offers)[OFFERS])
{
    u32 bits = 0;
    for (int n = 0; n < 32; n++)
        bits |= (offers[n][0] & 1) << n;
    return bits;
}

static u64 reversed(u64 value, int width)
{
    u64 result = 0;
    for (int n = 0; n < width; n++)
        result = result << 1 | (value >> n & 1);
    return result;
}

static u32 permuted(u64 bytes, u32 selectors)
{
    u32 result = 0;
    for (int n = 0; n < 4; n++, selectors >>= 4) {
        s8 byte = bytes >> 8 * (selectors & 7);
        result |= (u32)(u8)(selectors & 8 ? byte >> 7 : byte) << 8 * n;
    }
    return result;
}

static u64 field(u64 value, int start, int length, int width, int is_signed)
{
    u64 result = 0, sign = is_signed && length && value >> MIN(start + length - 1, width - 1) & 1;
    for (int n = 0; n < width; n++)
        result |= (n < length && start + n < width ? value >> (start + n) & 1 : sign) << n;
    return result;
}

static s128 saturated(f64 value, s128 least, s128 most)
{
    return value != value ? 0 : value <= least ? least : value >= most ? most : (s128)value;
}

static u32 canonical_f16(u32 bits)
{
    return (bits & 0x7FFF) > 0x7C00 ? 0x7FFF : bits;
}

static u32 canonical_f32(u32 bits)
{
    return (bits & 0x7FFFFFFF) > 0x7F800000 ? 0x7FFFFFFF : bits;
}

static f32 flushed(f32 value)
{
    return fabsf(value) < 0x1p-126f ? copysignf(0, value) : value;
}

/* As far off as NVIDIA's own may be. */
static f32 rough(f32 value)
{
    return isnormal(value) ? nextafterf(value, 0) : value;
}

static f64 extremum(f64 a, f64 b, int is_max)
{
    return a == b ? (!signbit(a) == is_max ? a : b) : is_max ? fmax(a, b) : fmin(a, b);
}

static f64 factor(const u32 *offer, int index, const char *kind)
{
    if (!strcmp(kind, "f64"))
        return REAL(f64, (u64)offer[1] << 32 | offer[0]);
    if (!strcmp(kind, "tf32"))
        return REAL(f32, *offer & ~0x1FFF);
    if (kind[1] == '8')
        return kind[0] == 's' ? (s8)(*offer >> 8 * index) : (u8)(*offer >> 8 * index);
    u16 bits = *offer >> 16 * index;
    return kind[0] == 'b' ? REAL(f32, (u32)bits << 16) : REAL(f16, bits);
}

/* Of a `wgmma`, in shared memory. A's rows are laid out as B's columns are. */
struct operand {
    u64 descriptor;
    int is_transposed;
};

static f64 shared_factor(struct thread *t, struct operand b, int column, int k, const char *kind)
{
    u32 start = (u16)b.descriptor, leading = (u16)(b.descriptor >> 16),
        stride = (u16)(b.descriptor >> 32);
    u32 width = (u32[]){1, 8, 4, 2}[b.descriptor >> 62], tile = column / 8; /* in chunks */
    u32 row = b.is_transposed ? k % 8 : column % 8, index = b.is_transposed ? column % 8 : k % 8;
    u32 chunk = start + width * row;
    if (width == 1)
        chunk += k / 8 * leading + tile * stride;
    else if (b.is_transposed)
        chunk += k / 8 * stride + tile / width * leading + tile % width;
    else
        chunk += k / 8 + tile * stride;
    chunk ^= chunk / 8 % width;
    return factor((u32 *)t->reach(t, 's', 16 * chunk, 16) + index / 2, index % 2, kind);
}

/* The nth of a thread's results of an `mma`. Each has offered its A, and from the fifth dword on
 * its B, unless they are in shared memory. For an f32, Hopper keeps 25 bits below the largest
 * exponent, and cuts the sum short. */
static f64 product(struct thread *t, int n, int depth, const char *a, const char *b, f64 total,
                   const struct operand *shared_a, const struct operand *shared_b)
{
    int per_dword = depth == 4 ? 1 : a[1] == '8' ? 4 : 2, lane = t->index % 32;
    int row = lane / 4, column = n / 4 * 8 + lane % 4 * 2 + n % 2;
    f64 x[32], y[32], top = logb(total);
    for (int k = 0; k < depth; k++) {
        int quad = k / per_dword % 4, round = k / per_dword / 4;
        x[k] = shared_a
                   ? shared_factor(t, *shared_a, t->index / 32 % 4 * 16 + n / 2 % 2 * 8 + row, k, a)
                   : factor(&t->offers[4 * row + quad][2 * round + n / 2 % 2], k % per_dword, a);
        y[k] = shared_b ? shared_factor(t, *shared_b, column, k, b)
                        : factor(&t->offers[4 * column + quad][4 + round], k % per_dword, b);
        top = fmax(top, logb(x[k]) + logb(y[k]));
    }
    int is_cut = a[1] != '8' && strcmp(a, "f64") && isfinite(top);
    f64 unit = exp2(top - 25);
    total = is_cut ? trunc(total / unit) * unit : total;
    for (int k = 0; k < depth; k++)
        total = is_cut ? total + trunc(x[k] * y[k] / unit) * unit : fma(x[k], y[k], total);
    return is_cut && fabs((f32)total) > fabs(total) ? nextafterf(total, 0) : total;
}

/* A thread's part of the nth matrix of an `ldmatrix` or an `stmatrix`, whose rows eight threads
 * have offered. */
static u32 *in_row(struct thread *t, int n)
{
    return (u32 *)t->reach(t, 's', *t->offers[8 * n + t->index % 32 / 4], 16) + t->index % 4;
}

static u32 matrix(struct thread *t, int n, int transposes)
{
    int quad = t->index % 32 / 4, place = t->index % 4;
    if (!transposes)
        return *in_row(t, n);
    u16 *low = t->reach(t, 's', *t->offers[8 * n + 2 * place], 16);
    u16 *high = t->reach(t, 's', *t->offers[8 * n + 2 * place + 1], 16);
    return (u32)high[quad] << 16 | low[quad];
}

/* A `cp.async` may write at any time until it is waited for. So its place has garbage until then.
 */
static void start_copy(struct thread *t, u64 to, u64 from, u32 size)
{
    struct copy *copy = &t->copies[t->copy_count++];
    *copy = (struct copy){t->reach(t, 's', to, sizeof copy->bytes)};
    if (size)
        memcpy(copy->bytes, t->reach(t, 'g', from, sizeof copy->bytes), size);
    memset(copy->to, 0xFF, sizeof copy->bytes);
}

static void finish_copies(struct thread *t)
{
    for (; t->copy_count; t->copy_count--) {
        const struct copy *copy = &t->copies[t->copy_count - 1];
        memcpy(copy->to, copy->bytes, sizeof copy->bytes);
    }
}

static u64 now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}
