/* Read-modify-write operations. In global memory they are the host's own atomics. */
#include <math.h>
#include <string.h>

#include "routines.h"
#include "spaces.h"

#define BITS_AS(type, bits)                                                                        \
    ((union {                                                                                      \
         uint64_t whole;                                                                           \
         type value;                                                                               \
     }){bits}                                                                                      \
         .value)
#define BITS_OF(type, number)                                                                      \
    ((union {                                                                                      \
         type value;                                                                               \
         uint64_t whole;                                                                           \
     }){number}                                                                                    \
         .whole)

static double to_double(size_t size, uint64_t bits)
{
    return size == 4 ? BITS_AS(float, bits) : BITS_AS(double, bits);
}

static uint64_t add_halves(uint64_t a, uint64_t b)
{
    _Float16 sum = BITS_AS(_Float16, a) + BITS_AS(_Float16, b);
    return (uint16_t)BITS_OF(_Float16, sum);
}

static uint64_t add_bfloats(uint16_t a, uint16_t b)
{
    float sum = BITS_AS(float, (uint32_t)a << 16) + BITS_AS(float, (uint32_t)b << 16);
    uint32_t bits = BITS_OF(float, sum);
    return isnan(sum) ? bits >> 16 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

/* Values are zero-extended; the result's upper half does not matter at size 4. */
INLINE uint64_t combine(enum atomic atomic, size_t size, uint64_t old, uint64_t data,
                        uint64_t second)
{
    bool is_less = size == 4 ? (int32_t)data < (int32_t)old : (int64_t)data < (int64_t)old;
    switch (atomic) {
    case ATOMIC_SWAP:
        return data;
    case ATOMIC_COMPARE_SWAP:
        return old == second ? data : old;
    case ATOMIC_ADD:
        return old + data;
    case ATOMIC_SUB:
        return old - data;
    case ATOMIC_REVERSE_SUB:
        return data - old;
    case ATOMIC_CLAMPED_SUB:
        return old - MIN(old, data);
    case ATOMIC_SMIN:
        return is_less ? data : old;
    case ATOMIC_SMAX:
        return is_less ? old : data;
    case ATOMIC_UMIN:
        return MIN(old, data);
    case ATOMIC_UMAX:
        return MAX(old, data);
    case ATOMIC_AND:
        return old & data;
    case ATOMIC_OR:
        return old | data;
    case ATOMIC_XOR:
        return old ^ data;
    case ATOMIC_MASKED_OR:
        return (old & ~data) | second;
    case ATOMIC_INCREMENT:
        return old >= data ? 0 : old + 1;
    case ATOMIC_DECREMENT:
        return old == 0 || old > data ? data : old - 1;
    case ATOMIC_FADD:
        if (size == 4)
            return BITS_OF(float, BITS_AS(float, old) + BITS_AS(float, data));
        return BITS_OF(double, BITS_AS(double, old) + BITS_AS(double, data));
    case ATOMIC_FMIN:
        return to_double(size, data) < to_double(size, old) || isnan(to_double(size, old)) ? data
                                                                                           : old;
    case ATOMIC_FMAX:
        return to_double(size, data) > to_double(size, old) || isnan(to_double(size, old)) ? data
                                                                                           : old;
    case ATOMIC_FCOMPARE_SWAP:
        return to_double(size, old) == to_double(size, second) ? data : old;
    case ATOMIC_PACKED_HALF_ADD:
        return add_halves(old, data) | add_halves(old >> 16, data >> 16) << 16;
    case ATOMIC_PACKED_BFLOAT_ADD:
        return add_bfloats(old, data) | add_bfloats(old >> 16, data >> 16) << 16;
    case ATOMIC_CONDITIONAL_SUB:
        return old >= data ? old - data : old;
    case ATOMIC_WRAP:
        return old >= data ? old - data : old + second;
    }
    __builtin_unreachable();
}

#define UPDATE(type)                                                                               \
    ({                                                                                             \
        type *word = (type *)memory, old;                                                          \
        if (atomic == ATOMIC_ADD) {                                                                \
            old = __atomic_fetch_add(word, data, __ATOMIC_SEQ_CST);                                \
        } else {                                                                                   \
            old = __atomic_load_n(word, __ATOMIC_RELAXED);                                         \
            while (!__atomic_compare_exchange_n(word, &old,                                        \
                                                combine(atomic, size, old, data, second), true,    \
                                                __ATOMIC_SEQ_CST, __ATOMIC_RELAXED))               \
                continue;                                                                          \
        }                                                                                          \
        old;                                                                                       \
    })

INLINE uint64_t update(struct wave *wave, enum space space, enum atomic atomic, size_t size,
                       uint64_t address, uint64_t data, uint64_t second, size_t lane)
{
    if (address % size || space == SPACE_PRIVATE)
        lane_fail(TROUBLE_MISALIGNED, address, lane);
    if (space == SPACE_GLOBAL) {
        char *memory = in_global(address, size, lane);
        return size == 4 ? UPDATE(uint32_t) : UPDATE(uint64_t);
    }
    /* A workgroup never leaves its thread, so nothing else can be using its LDS. */
    char *memory = in_lds(wave, address, size);
    uint64_t old = 0;
    if (memory) {
        memcpy(&old, memory, size);
        uint64_t new = combine(atomic, size, old, data, second);
        memcpy(memory, &new, size);
    }
    return old;
}

INLINE void update_lanes(struct wave *wave, struct access access, enum atomic atomic, size_t size,
                         uint64_t mask, char *buffer, uint64_t base, const uint32_t *low,
                         const uint32_t *high)
{
    bool has_two = atomic == ATOMIC_COMPARE_SWAP || atomic == ATOMIC_FCOMPARE_SWAP ||
                   atomic == ATOMIC_MASKED_OR || atomic == ATOMIC_WRAP;
    FOR_EACH_LANE (lane, mask) {
        uint64_t address = lane_address(base, low, high, lane), data = 0, second = 0;
        memcpy(&data, buffer + (lane * size << has_two), size);
        if (has_two)
            memcpy(&second, buffer + (2 * lane + 1) * size, size);
        uint64_t old =
            update(wave, space_of(access, address), atomic, size, address, data, second, lane);
        memcpy(buffer + lane * size, &old, size);
    }
}

/* Histograms and radix sorts spend their time here. */
static void count_in_lds(struct wave *wave, uint64_t mask, uint32_t *restrict values,
                         const uint32_t *offsets)
{
    char *lds = wave->lds;
    uint32_t size = wave->lds_size;
    FOR_EACH_LANE (lane, mask) {
        uint32_t offset = offsets[lane], amount = values[lane];
        if (__builtin_expect(offset % 4 || offset >= size, false))
            values[lane] = update(wave, SPACE_LDS, ATOMIC_ADD, 4, offset, amount, 0, lane);
        else
            *(uint32_t *)(lds + offset) = (values[lane] = *(uint32_t *)(lds + offset)) + amount;
    }
}

void *atomic_lanes(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                   uint64_t base, const uint32_t *low, const uint32_t *high)
{
    if (access.space == SPACE_LDS && access.atomic == ATOMIC_ADD && access.size == 4)
        count_in_lds(wave, mask, (uint32_t *)buffer, low);
    else if (access.size == 8)
        update_lanes(wave, access, access.atomic, 8, mask, buffer, base, low, high);
    else if (access.atomic == ATOMIC_ADD)
        update_lanes(wave, access, ATOMIC_ADD, 4, mask, buffer, base, low, high);
    else
        update_lanes(wave, access, access.atomic, 4, mask, buffer, base, low, high);
    return buffer;
}
