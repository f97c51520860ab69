/* Read-modify-write operations. In global memory they are the host's own atomics. */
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

/* Values are zero-extended; the result's upper half does not matter at size 4. */
INLINE uint64_t combine(enum atomic atomic, composite_atomic *composite, size_t size, uint64_t old,
                        uint64_t data, uint64_t second)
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
    case ATOMIC_FADD:
        if (size == 4)
            return BITS_OF(float, BITS_AS(float, old) + BITS_AS(float, data));
        return BITS_OF(double, BITS_AS(double, old) + BITS_AS(double, data));
    default:
        return composite(old, data, second);
    }
}

#define UPDATE(type)                                                                               \
    ({                                                                                             \
        type *word = (type *)memory, old;                                                          \
        if (atomic == ATOMIC_ADD) {                                                                \
            old = __atomic_fetch_add(word, data, __ATOMIC_SEQ_CST);                                \
        } else {                                                                                   \
            old = __atomic_load_n(word, __ATOMIC_RELAXED);                                         \
            while (!__atomic_compare_exchange_n(                                                   \
                word, &old, combine(atomic, composite, size, old, data, second), true,             \
                __ATOMIC_SEQ_CST, __ATOMIC_RELAXED))                                               \
                continue;                                                                          \
        }                                                                                          \
        old;                                                                                       \
    })

uint64_t atomic_update_one(enum atomic atomic, size_t size, void *memory, uint64_t data,
                           uint64_t second)
{
    composite_atomic *composite = NULL;
    return size == 4 ? UPDATE(uint32_t) : UPDATE(uint64_t);
}

INLINE uint64_t update(struct wave *wave, enum space space, enum atomic atomic,
                       composite_atomic *composite, size_t size, uint64_t address, uint64_t data,
                       uint64_t second, size_t lane)
{
    if (address % size || space == SPACE_PRIVATE)
        lane_fail(FAULT_MISALIGNED, address, lane);
    if (space == SPACE_GLOBAL) {
        char *memory = in_global(address, size, lane);
        return size == 4 ? UPDATE(uint32_t) : UPDATE(uint64_t);
    }
    /* A workgroup never leaves its thread, so nothing else can be using its LDS. */
    char *memory = in_lds(wave, address, size);
    uint64_t old = 0;
    if (memory) {
        memcpy(&old, memory, size);
        uint64_t new = combine(atomic, composite, size, old, data, second);
        memcpy(memory, &new, size);
    }
    return old;
}

INLINE void update_lanes(struct wave *wave, struct access access, enum atomic atomic, size_t size,
                         uint64_t mask, char *buffer, uint64_t base, const uint32_t *low,
                         const uint32_t *high, composite_atomic *composite)
{
    bool has_two = atomic == ATOMIC_COMPARE_SWAP || atomic == ATOMIC_FCOMPARE_SWAP ||
                   atomic == ATOMIC_MASKED_OR || atomic == ATOMIC_WRAP;
    FOR_EACH_LANE (lane, mask) {
        uint64_t address = lane_address(base, low, high, lane), data = 0, second = 0;
        memcpy(&data, buffer + (lane * size << has_two), size);
        if (has_two)
            memcpy(&second, buffer + (2 * lane + 1) * size, size);
        uint64_t old = update(wave, space_of(access, address), atomic, composite, size, address,
                              data, second, lane);
        memcpy(buffer + lane * size, &old, size);
    }
}

INLINE void count_lane(char *lds, uint32_t *values, const uint32_t *offsets, size_t lane)
{
    uint32_t *counter = (uint32_t *)(lds + offsets[lane]), old = *counter;
    *counter = old + values[lane];
    values[lane] = old;
}

/* Histograms and radix sorts spend their time here. False if a lane's address is not a plain one.
 */
INLINE bool count_in_lds(struct wave *wave, size_t lanes, uint64_t mask, uint32_t *restrict values,
                         const uint32_t *restrict offsets)
{
    group most = 0, bits = 0;
    for (size_t lane = 0; lane < lanes; lane += 8) {
        most = __builtin_elementwise_max(most, *(group *)&offsets[lane]);
        bits |= *(group *)&offsets[lane];
    }
    char *lds = wave->lds;
    if (__builtin_reduce_or(bits) % 4 || !in_lds(wave, __builtin_reduce_max(most), 4))
        return false;
    if (mask == UINT64_MAX >> (64 - lanes)) {
#pragma unroll 8
        for (size_t lane = 0; lane < lanes; lane++)
            count_lane(lds, values, offsets, lane);
    } else {
        FOR_EACH_LANE (lane, mask)
            count_lane(lds, values, offsets, lane);
    }
    return true;
}

void *atomic_update(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                    uint64_t base, const uint32_t *low, const uint32_t *high,
                    composite_atomic *composite)
{
    if (access.space == SPACE_LDS && access.atomic == ATOMIC_ADD && access.size == 4 &&
        count_in_lds(wave, wave->size & -32, mask, (uint32_t *)buffer, low))
        return buffer;
    if (access.size == 8)
        update_lanes(wave, access, access.atomic, 8, mask, buffer, base, low, high, composite);
    else if (access.atomic == ATOMIC_ADD)
        update_lanes(wave, access, ATOMIC_ADD, 4, mask, buffer, base, low, high, composite);
    else
        update_lanes(wave, access, access.atomic, 4, mask, buffer, base, low, high, composite);
    return buffer;
}
