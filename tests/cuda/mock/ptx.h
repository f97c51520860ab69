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

static u32 ballot(const u32 *offers)
{
    u32 bits = 0;
    for (int n = 0; n < 32; n++)
        bits |= (offers[n] & 1) << n;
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

static f32 flushed(f32 value)
{
    return fabsf(value) < 0x1p-126f ? copysignf(0, value) : value;
}

/* As far off as NVIDIA's own may be. */
static f32 rough(f32 value)
{
    return isnormal(value) ? nextafterf(value, 0) : value;
}

static u64 now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}
