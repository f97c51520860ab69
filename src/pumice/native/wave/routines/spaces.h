/* Where one lane's access lands, in each of the address spaces. */
#pragma once

#include "wave/running.h"

enum { LDS_APERTURE = 1 << 16, PRIVATE_APERTURE = 2 << 16 }; /* the upper half of a flat address */
enum { LANE_APERTURE = 1 << 26 | PRIVATE_APERTURE, LANE_FIELD = 31 << 20 }; /* gfx1250's scratch */

#define FOR_EACH_LANE(lane, mask)                                                                  \
    for (uint64_t left = (mask), lane; left && (lane = __builtin_ctzll(left), true);               \
         left &= left - 1)

INLINE uint64_t lane_address(uint64_t base, const uint32_t *low, const uint32_t *high, size_t lane)
{
    return base + low[lane] + (high ? (uint64_t)high[lane] << 32 : 0);
}

INLINE enum space space_of(struct access access, uint64_t address)
{
    if (access.space != SPACE_FLAT)
        return access.space;
    uint32_t high = address >> 32;
    if (high <= LDS_APERTURE)
        return high == LDS_APERTURE ? SPACE_LDS : SPACE_GLOBAL;
    bool is_private = high == PRIVATE_APERTURE || (high & ~LANE_FIELD) == LANE_APERTURE;
    return is_private ? SPACE_PRIVATE : SPACE_GLOBAL;
}

INLINE char *byte_in_global(uint64_t address, size_t lane)
{
    if (__builtin_expect(is_mapped(address), true))
        return (char *)address;
    char *memory = pages_miss(address);
    if (!memory)
        lane_fail(FAULT_UNMAPPED, address, lane);
    return memory;
}

INLINE char *in_global(uint64_t address, size_t size, size_t lane)
{
    char *memory = byte_in_global(address, lane);
    if (__builtin_expect(address % PAGE + size > PAGE, false))
        byte_in_global((address + size) & -PAGE, lane);
    return memory;
}

/* NULL out of range, where the card reads zeros and drops writes. */
INLINE char *in_lds(const struct wave *wave, uint32_t offset, size_t size)
{
    return offset + size <= wave->lds_size ? wave->lds + offset : NULL;
}

INLINE char *in_scratch(const struct wave *wave, uint32_t offset, size_t lane)
{
    return wave->scratch + (size_t)(offset & ~3u) * wave->size + 4 * lane + (offset & 3);
}

typedef uint32_t group __attribute__((ext_vector_type(8), aligned(4)));

/* Lanes' offsets from one origin. An inactive lane stands in for the first active one. */
struct window {
    uint32_t offsets[MAX_LANES];
    uint32_t least, most;
    bool has_one_origin, is_even;
};

INLINE void survey(struct window *window, size_t lanes, uint64_t mask, const uint32_t *low,
                   const uint32_t *high, uint32_t step)
{
    size_t first = __builtin_ctzll(mask);
    group numbers = {0, 1, 2, 3, 4, 5, 6, 7},
          expected = low[first] + (numbers - (uint32_t)first) * step;
    group least = low[first], most = least, strays = 0, uneven = 0;
#pragma unroll
    for (size_t lane = 0; lane < lanes; lane += 8, expected += 8 * step) {
        group bits = (group)1 << (numbers + (uint32_t)lane % 32);
        group active = (group)(((uint32_t)(mask >> (lane & 32)) & bits) == bits);
        group offsets = (*(group *)&low[lane] & active) | (low[first] & ~active);
        strays |= (*(group *)&high[lane] ^ high[first]) & active;
        uneven |= (offsets ^ expected) & active;
        least = __builtin_elementwise_min(least, offsets);
        most = __builtin_elementwise_max(most, offsets);
        *(group *)&window->offsets[lane] = offsets;
    }
    window->least = __builtin_reduce_min(least);
    window->most = __builtin_reduce_max(most);
    window->has_one_origin = !__builtin_reduce_or(strays);
    window->is_even = !__builtin_reduce_or(uneven);
}
