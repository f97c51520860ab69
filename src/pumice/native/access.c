/* Loads and stores whose lanes generated code cannot reach with plain vector moves. */
#include <string.h>

#include "routines.h"
#include "spaces.h"

enum direction { LOAD, STORE };

INLINE void move(enum direction direction, char *data, char *memory, size_t size)
{
    if (direction == LOAD)
        memcpy(data, memory, size);
    else
        memcpy(memory, data, size);
}

INLINE uint64_t all_lanes(const struct wave *wave)
{
    return UINT64_MAX >> (64 - wave->size);
}

/* A compiler may load from a wild private address on speculation, but never stores there. */
INLINE bool fits_scratch(struct wave *wave, enum direction direction, uint32_t offset, size_t size)
{
    if (offset + size > wave->scratch_size && direction == STORE)
        wave_fail(TROUBLE_SCRATCH, offset);
    return offset + size <= wave->scratch_size;
}

INLINE void move_private(struct wave *wave, enum direction direction, size_t size, char *data,
                         uint32_t offset, size_t lane)
{
    if (!fits_scratch(wave, direction, offset, size))
        memset(data, 0, size);
    else if (offset % MIN(size, 4) == 0)
        for (size_t at = 0; at < size; at += 4)
            move(direction, data + at, in_scratch(wave, offset + at, lane), MIN(size, 4));
    else
        for (size_t at = 0; at < size; at++)
            move(direction, data + at, in_scratch(wave, offset + at, lane), 1);
}

INLINE void move_lane(struct wave *wave, enum direction direction, enum space space, size_t size,
                      char *data, uint64_t address, size_t lane)
{
    if (space == SPACE_GLOBAL)
        move(direction, data, in_global(address), size);
    else if (space == SPACE_PRIVATE)
        move_private(wave, direction, size, data, address, lane);
    else if (in_lds(wave, address, size))
        move(direction, data, in_lds(wave, address, size), size);
    else
        memset(data, 0, size);
}

/* The size and the space are constants in each copy of this loop. */
INLINE void move_sized(struct wave *wave, enum direction direction, struct access access,
                       size_t size, uint64_t mask, char *buffer, const uint64_t *addresses)
{
#define LANES(space)                                                                               \
    FOR_EACH_LANE (lane, mask)                                                                     \
    move_lane(wave, direction, space, size, buffer + lane * size, addresses[lane], lane)
    if (access.space == SPACE_GLOBAL)
        LANES(SPACE_GLOBAL);
    else if (access.space == SPACE_LDS)
        LANES(SPACE_LDS);
    else
        LANES(space_of(access, addresses[lane]));
#undef LANES
}

INLINE void *move_lanes(struct wave *wave, enum direction direction, struct access access,
                        uint64_t mask, char *buffer, const uint64_t *addresses)
{
#define SIZE(size)                                                                                 \
    case size:                                                                                     \
        move_sized(wave, direction, access, size, mask, buffer, addresses);                        \
        break
    switch (access.size) {
        SIZE(1);
        SIZE(2);
        SIZE(4);
        SIZE(8);
        SIZE(12);
        SIZE(16);
    }
#undef SIZE
    return buffer;
}

/* Copy each run of active lanes at once. */
static void store_dense(char *memory, const char *buffer, size_t size, uint64_t mask)
{
    while (mask) {
        uint64_t rest = mask & (mask + (mask & -mask)), run = mask ^ rest;
        size_t start = __builtin_ctzll(run) * size;
        if (size == 4 && !(run & (run - 1)))
            memcpy(memory + start, buffer + start, 4);
        else
            memcpy(memory + start, buffer + start, __builtin_popcountll(run) * size);
        mask = rest;
    }
}

/* The memory of lanes that lie side by side from `address` on, if all of it is safe to read. */
INLINE char *dense_memory(struct wave *wave, enum space space, size_t size, uint64_t mask,
                          uint64_t address)
{
    if (space == SPACE_LDS)
        return in_lds(wave, address, size * wave->size);
    uint64_t last = address + size * wave->size - 1;
    uint64_t first_active = address + size * __builtin_ctzll(mask);
    uint64_t last_active = address + size * (64 - __builtin_clzll(mask)) - 1;
    bool stays_on_pages = ((address ^ first_active) | (last ^ last_active)) >> PAGE_BITS == 0;
    return stays_on_pages && is_mapped(address) && is_mapped(last) ? (char *)address : NULL;
}

/* Lanes lie side by side if they step by their size or, in scratch, all name the same dword. */
INLINE void *move_dense(struct wave *wave, enum direction direction, enum space space, size_t size,
                        uint64_t mask, char *buffer, uint64_t address)
{
    char *memory = NULL;
    if (space != SPACE_PRIVATE)
        memory = dense_memory(wave, space, size, mask, address);
    else if (size == 4 && address % 4 == 0 && (uint32_t)address < wave->scratch_size)
        memory = in_scratch(wave, address, 0);
    if (memory && direction == STORE)
        store_dense(memory, buffer, size, mask);
    return memory;
}

INLINE void *by_ramp(struct wave *wave, enum direction direction, struct access access,
                     uint64_t mask, char *buffer, uint64_t address, const int64_t *strides)
{
    if (!mask)
        return buffer;
    int64_t step = access.space == SPACE_PRIVATE ? 0 : access.size, uneven = 0;
    for (uint32_t bit = 0; 1u << bit < wave->size; bit++)
        uneven |= strides[bit] ^ step << bit;
    void *memory =
        uneven ? NULL
               : move_dense(wave, direction, access.space, access.size, mask, buffer, address);
    if (memory)
        return memory;

    uint64_t addresses[MAX_LANES];
    for (uint32_t lane = 0; lane < 8; lane++)
        addresses[lane] = address + (lane & 1) * strides[0] + (lane >> 1 & 1) * strides[1] +
                          (lane >> 2) * strides[2];
    for (uint32_t bit = 3; 1u << bit < wave->size; bit++)
        for (uint32_t group = 0; group < 1u << bit; group += 8)
            for (uint32_t lane = group; lane < group + 8; lane++)
                addresses[lane + (1u << bit)] = addresses[lane] + strides[bit];
    return move_lanes(wave, direction, access, mask, buffer, addresses);
}

INLINE void *by_lanes(struct wave *wave, enum direction direction, struct access access,
                      uint64_t mask, char *buffer, uint64_t base, const uint32_t *low,
                      const uint32_t *high)
{
    if (!mask)
        return buffer;
    static const uint32_t zeros[MAX_LANES];
    high = high ? high : zeros;
    size_t first = __builtin_ctzll(mask), last = 63 - __builtin_clzll(mask);
    enum space space = space_of(access, lane_address(base, low, high, first));
    uint32_t step = space == SPACE_PRIVATE ? 0 : access.size, start = low[first] - first * step;
    if (low[last] == start + last * step && start <= UINT32_MAX - MAX_LANES * step) {
        uint32_t uneven = 0, upper = high[first];
        if (mask == all_lanes(wave))
            for (uint32_t lane = 0; lane < (wave->size & ~31u); lane++)
                uneven |= (low[lane] ^ (start + lane * step)) | (high[lane] ^ upper);
        else
            FOR_EACH_LANE (lane, mask)
                uneven |= (low[lane] ^ (start + lane * step)) | (high[lane] ^ upper);
        uint64_t address = base + start + ((uint64_t)upper << 32);
        void *memory =
            uneven ? NULL : move_dense(wave, direction, space, access.size, mask, buffer, address);
        if (memory)
            return memory;
    }
    uint64_t addresses[MAX_LANES];
    for (uint32_t lane = 0; lane < (wave->size & ~31u); lane++)
        addresses[lane] = lane_address(base, low, high, lane);
    return move_lanes(wave, direction, access, mask, buffer, addresses);
}

void *load_ramp(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                uint64_t address, const int64_t *strides)
{
    return by_ramp(wave, LOAD, access, mask, buffer, address, strides);
}

void store_ramp(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                uint64_t address, const int64_t *strides)
{
    by_ramp(wave, STORE, access, mask, buffer, address, strides);
}

void *load_lanes(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                 uint64_t base, const uint32_t *low, const uint32_t *high)
{
    return by_lanes(wave, LOAD, access, mask, buffer, base, low, high);
}

void store_lanes(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                 uint64_t base, const uint32_t *low, const uint32_t *high)
{
    by_lanes(wave, STORE, access, mask, buffer, base, low, high);
}

void *load_uniform(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                   uint64_t address)
{
    char *memory = !mask                       ? NULL
                   : access.space == SPACE_LDS ? in_lds(wave, address, access.size)
                                               : in_global(address);
    return memory ? memory : memset(buffer, 0, access.size);
}
