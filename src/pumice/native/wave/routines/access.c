/* Loads and stores whose lanes generated code cannot reach with plain vector moves. */
#include "routines.h"
#include "spaces.h"

enum direction { LOAD, STORE };
enum { NEARBY = 8192, FEW_RUNS = 2 };
enum { FEW_LANES = 12 }; /* so few are quicker one by one than with a look at the whole wave */

static const uint32_t zeros[MAX_LANES];

/* A copy of `statement` for each size of access, in which `size` is a constant. */
#define WITH_SIZE(constant, statement)                                                             \
    case constant: {                                                                               \
        const size_t size = constant;                                                              \
        statement;                                                                                 \
    } break;
#define BY_SIZE(actual, statement)                                                                 \
    switch (actual) {                                                                              \
        WITH_SIZE(1, statement)                                                                    \
        WITH_SIZE(2, statement)                                                                    \
        WITH_SIZE(4, statement)                                                                    \
        WITH_SIZE(8, statement) WITH_SIZE(12, statement) WITH_SIZE(16, statement)                  \
    }

INLINE void move(enum direction direction, char *data, char *memory, size_t size)
{
    if (direction == LOAD)
        memcpy(data, memory, size);
    else
        memcpy(memory, data, size);
}

/* A compiler may load from a wild private address on speculation, but never stores there. */
INLINE bool fits_scratch(struct wave *wave, enum direction direction, uint32_t offset, size_t size,
                         size_t lane)
{
    if (offset + size > wave->scratch_size && direction == STORE)
        lane_fail(FAULT_SCRATCH, offset, lane);
    return offset + size <= wave->scratch_size;
}

INLINE void move_private(struct wave *wave, enum direction direction, size_t size, char *data,
                         uint32_t offset, size_t lane)
{
    if (!fits_scratch(wave, direction, offset, size, lane))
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
        move(direction, data, in_global(address, size, lane), size);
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
    BY_SIZE(access.size, move_sized(wave, direction, access, size, mask, buffer, addresses));
    return buffer;
}

/* Copy each run of active lanes at once. */
static void store_dense(char *memory, const char *buffer, size_t size, uint64_t mask)
{
    if (size == 4 && __builtin_popcountll(mask & ~(mask << 1)) > FEW_RUNS) {
        FOR_EACH_LANE (lane, mask)
            memcpy(memory + 4 * lane, buffer + 4 * lane, 4);
        return;
    }
    if (size == 4 && mask == UINT32_MAX) {
        memcpy(memory, buffer, 4 * 32);
        return;
    }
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

/* Stored as one vector, which the caller can load at once. A gather instruction is slower. */
INLINE void gather_group(char *buffer, const char *origin, const volatile uint32_t *offsets,
                         size_t start)
{
    group dwords;
#pragma unroll
    for (size_t n = 0; n < 8; n++)
        dwords[n] = *(uint32_t *)(origin + offsets[start + n]);
    *(volatile group *)(buffer + 4 * start) = dwords;
}

/* With no branch for each lane, since masks are hard to predict. */
INLINE void gather(char *restrict buffer, size_t size, const char *origin, const uint32_t *offsets,
                   size_t lanes)
{
    for (size_t start = 0; start < lanes; start += 8) {
        if (size == 4) {
            gather_group(buffer, origin, offsets, start);
            continue;
        }
#pragma unroll
        for (size_t lane = start; lane < start + 8; lane++)
            memcpy(buffer + lane * size, origin + ((volatile uint32_t *)offsets)[lane], size);
    }
}

INLINE void move_window(enum direction direction, char *buffer, size_t size, char *origin,
                        const uint32_t *offsets, uint64_t mask, size_t lanes)
{
    if (direction == LOAD) {
        gather(buffer, size, origin, offsets, lanes);
    } else if (mask == UINT64_MAX >> (64 - lanes)) {
#pragma unroll 8
        for (size_t lane = 0; lane < lanes; lane++)
            memcpy(origin + ((volatile uint32_t *)offsets)[lane], buffer + lane * size, size);
    } else {
        FOR_EACH_LANE (lane, mask)
            memcpy(origin + offsets[lane], buffer + lane * size, size);
    }
}

/* Lanes that lie close together are mostly followed by the next wave's, as in a sparse matrix. As a
 * loop moves them along, each lane takes its turn. */
INLINE void look_ahead(const char *origin, const struct window *window, size_t lanes)
{
    uint32_t span = window->most - window->least;
    const uint32_t *offsets = window->offsets + window->most / 4 % 8;
    for (size_t lane = 0; lane < lanes && span < NEARBY; lane += 8)
        __builtin_prefetch(origin + offsets[lane] + span + 128);
}

/* Where the window's offsets count from, if all of it may be touched. */
INLINE char *window_origin(struct wave *wave, enum space space, size_t size, uint64_t origin,
                           const struct window *window)
{
    if (space == SPACE_LDS)
        return in_lds(wave, origin, (size_t)window->most + size);
    bool is_open = space == SPACE_GLOBAL &&
                   are_mapped(origin + window->least, origin + window->most + size - 1);
    /* Null is a fine origin for memory below 4 GiB, but the slow way copes with that. */
    return is_open ? (char *)origin : NULL;
}

/* The window of all of a ramp's lanes, if its strides are forward and small enough. */
INLINE bool spread(struct window *window, size_t lanes, const int64_t *strides)
{
    uint64_t far = lanes == 64 ? strides[5] : 0;
    if ((strides[0] | strides[1] | strides[2] | strides[3] | strides[4] | far) >> 28)
        return false;
    group first = ((group){0, 1, 0, 1, 0, 1, 0, 1} * (uint32_t)strides[0]) +
                  ((group){0, 0, 1, 1, 0, 0, 1, 1} * (uint32_t)strides[1]) +
                  ((group){0, 0, 0, 0, 1, 1, 1, 1} * (uint32_t)strides[2]);
#pragma unroll
    for (size_t n = 0; n < MAX_LANES / 8; n++)
        *(group *)&window->offsets[8 * n] =
            first + (uint32_t)((n & 1) * strides[3] + (n >> 1 & 1) * strides[4] + (n >> 2) * far);
    window->least = 0;
    window->most = strides[0] + strides[1] + strides[2] + strides[3] + strides[4] + far;
    return true;
}

/* NULL unless the lanes lie side by side. */
INLINE void *by_dense_ramp(struct wave *wave, enum direction direction, struct access access,
                           uint64_t mask, char *buffer, uint64_t address, const int64_t *strides)
{
    int64_t step = access.space == SPACE_PRIVATE ? 0 : access.size;
    if (!mask)
        return buffer;
#pragma unroll
    for (uint32_t bit = 0; bit < LANE_BITS; bit++)
        if ((bit < LANE_BITS - 1 || wave->size == MAX_LANES) && strides[bit] != step << bit)
            return NULL;
    return move_dense(wave, direction, access.space, access.size, mask, buffer, address);
}

INLINE void *by_ramp(struct wave *wave, enum direction direction, struct access access,
                     uint64_t mask, char *buffer, uint64_t address, const int64_t *strides)
{
    int64_t apart = strides[0] | strides[1] | strides[2] | strides[3] | strides[4] |
                    (wave->size == MAX_LANES ? strides[5] : 0);
    if (direction == STORE && !apart && space_of(access, address) != SPACE_PRIVATE) {
        size_t first = __builtin_ctzll(mask), last = 63 - __builtin_clzll(mask); /* the last wins */
        BY_SIZE(access.size, move_lane(wave, STORE, space_of(access, address), size,
                                       buffer + last * size, address, first));
        return buffer;
    }
    void *memory;
    struct window window;
    if ((access.space == SPACE_LDS || direction == STORE ||
         mask == UINT64_MAX >> (64 - wave->size)) &&
        spread(&window, wave->size, strides) &&
        (memory = window_origin(wave, access.space, access.size, address, &window))) {
        BY_SIZE(access.size,
                move_window(direction, buffer, size, memory, window.offsets, mask, wave->size));
        return buffer;
    }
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
    high = high ? high : zeros;
    size_t first = __builtin_ctzll(mask);
    uint64_t origin = base + ((uint64_t)high[first] << 32);
    enum space space = space_of(access, origin + low[first]);
    uint32_t step = space == SPACE_PRIVATE ? 0 : access.size;
    struct window window;
    if (wave->size == 32)
        survey(&window, 32, mask, low, high, step);
    else
        survey(&window, 64, mask, low, high, step);

    char *memory;
    if (window.has_one_origin && window.is_even && window.least == low[first] &&
        (memory = move_dense(wave, direction, space, access.size, mask, buffer,
                             origin + low[first] - first * step)))
        return memory;
    if (window.has_one_origin &&
        (memory = window_origin(wave, space, access.size, origin, &window))) {
        look_ahead(memory, &window, wave->size);
        BY_SIZE(access.size,
                move_window(direction, buffer, size, memory, window.offsets, mask, wave->size));
        return buffer;
    }
    uint64_t addresses[MAX_LANES];
    for (uint32_t lane = 0; lane < (wave->size & ~31u); lane++)
        addresses[lane] = lane_address(base, low, high, lane);
    return move_lanes(wave, direction, access, mask, buffer, addresses);
}

__attribute__((noinline)) static void *load_any_ramp(struct wave *wave, struct access access,
                                                     uint64_t mask, char *buffer, uint64_t address,
                                                     const int64_t *strides)
{
    return by_ramp(wave, LOAD, access, mask, buffer, address, strides);
}

void *load_ramp(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                uint64_t address, const int64_t *strides)
{
    return by_dense_ramp(wave, LOAD, access, mask, buffer, address, strides)
               ?: load_any_ramp(wave, access, mask, buffer, address, strides);
}

void store_ramp(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                uint64_t address, const int64_t *strides)
{
    if (!by_dense_ramp(wave, STORE, access, mask, buffer, address, strides))
        by_ramp(wave, STORE, access, mask, buffer, address, strides);
}

__attribute__((noinline)) static void *load_any_lanes(struct wave *wave, struct access access,
                                                      uint64_t mask, char *buffer, uint64_t base,
                                                      const uint32_t *low, const uint32_t *high)
{
    return by_lanes(wave, LOAD, access, mask, buffer, base, low, high);
}

/* The usual gather, of global dwords, with no loop to mispredict. NULL if it is not that simple. */
INLINE void *gather_dwords(struct wave *wave, size_t lanes, uint64_t mask, char *buffer,
                           uint64_t base, const uint32_t *low, const uint32_t *high)
{
    size_t first = __builtin_ctzll(mask);
    uint64_t origin = base + ((uint64_t)high[first] << 32);
    struct window window;
    survey(&window, lanes, mask, low, high, 4);
    char *memory =
        window.has_one_origin ? window_origin(wave, SPACE_GLOBAL, 4, origin, &window) : NULL;
    if (!memory)
        return NULL;
    if (window.is_even && window.least == low[first])
        return dense_memory(wave, SPACE_GLOBAL, 4, mask, origin + low[first] - 4 * first);
    look_ahead(memory, &window, lanes);
#pragma unroll
    for (size_t start = 0; start < lanes; start += 8)
        gather_group(buffer, memory, window.offsets, start);
    return buffer;
}

/* LDS needs no look at pages, and its addresses have no upper half. NULL if a lane is out of range.
 */
INLINE void *move_lds(struct wave *wave, enum direction direction, size_t size, size_t lanes,
                      uint64_t mask, char *buffer, const uint32_t *offsets)
{
    group most = 0, uneven = 0,
          expected = offsets[0] + (group){0, 1, 2, 3, 4, 5, 6, 7} * (uint32_t)size;
#pragma unroll
    for (size_t lane = 0; lane < lanes; lane += 8, expected += 8 * (uint32_t)size) {
        most = __builtin_elementwise_max(most, *(group *)&offsets[lane]);
        uneven |= *(group *)&offsets[lane] ^ expected;
    }
    if (!in_lds(wave, __builtin_reduce_max(most), size))
        return NULL;
    if (__builtin_reduce_or(uneven)) {
        move_window(direction, buffer, size, wave->lds, offsets, mask, lanes);
        return buffer;
    }
    if (direction == STORE)
        store_dense(wave->lds + offsets[0], buffer, size, mask);
    return wave->lds + offsets[0];
}

/* The usual cases, or NULL. */
INLINE void *move_quickly(struct wave *wave, enum direction direction, struct access access,
                          size_t size, uint64_t mask, char *buffer, uint64_t base,
                          const uint32_t *low, const uint32_t *high)
{
    if (access.space == SPACE_LDS)
        return wave->size == 32 ? move_lds(wave, direction, size, 32, mask, buffer, low)
                                : move_lds(wave, direction, size, 64, mask, buffer, low);
    if (access.space != SPACE_GLOBAL)
        return NULL;
    if ((uint32_t)__builtin_popcountll(mask) <= FEW_LANES * wave->size / MAX_LANES) {
        FOR_EACH_LANE (lane, mask)
            move_lane(wave, direction, SPACE_GLOBAL, size, buffer + lane * size,
                      lane_address(base, low, high, lane), lane);
        return buffer;
    }
    if (direction == STORE || size != 4)
        return NULL;
    return wave->size == 32 ? gather_dwords(wave, 32, mask, buffer, base, low, high ?: zeros)
                            : gather_dwords(wave, 64, mask, buffer, base, low, high ?: zeros);
}

void *load_lanes(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                 uint64_t base, const uint32_t *low, const uint32_t *high)
{
    void *data = NULL;
    BY_SIZE(access.size,
            data = move_quickly(wave, LOAD, access, size, mask, buffer, base, low, high));
    return data ?: load_any_lanes(wave, access, mask, buffer, base, low, high);
}

void store_lanes(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                 uint64_t base, const uint32_t *low, const uint32_t *high)
{
    void *data = NULL;
    BY_SIZE(access.size,
            data = move_quickly(wave, STORE, access, size, mask, buffer, base, low, high));
    if (!data)
        by_lanes(wave, STORE, access, mask, buffer, base, low, high);
}

void *load_uniform(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                   uint64_t address)
{
    char *memory = !mask ? NULL
                   : access.space == SPACE_LDS
                       ? in_lds(wave, address, access.size)
                       : in_global(address, access.size, __builtin_ctzll(mask));
    return memory ? memory : memset(buffer, 0, access.size);
}
