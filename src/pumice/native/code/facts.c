/* Moving a wave's registers between the first tier's plain form and a compiled version's facts. */
#include "code.h"

void ramp_write(uint32_t *lanes, uint32_t size, uint32_t base, const uint32_t *strides)
{
    uint32_t group[8];
    for (uint32_t lane = 0; lane < 8; lane++)
        group[lane] = base + (lane & 1) * strides[0] + (lane >> 1 & 1) * strides[1] +
                      (lane >> 2) * strides[2];
    for (uint32_t n = 0; n < size / 8; n++) {
        uint32_t offset = (n & 1) * strides[3] + (n >> 1 & 1) * strides[4] + (n >> 2) * strides[5];
        for (uint32_t lane = 0; lane < 8; lane++)
            lanes[8 * n + lane] = group[lane] + offset;
    }
}

static uint32_t *home_of(struct wave *wave, const struct fact *fact)
{
    return &wave->scalars[RAMPS + RAMP_REGISTERS * fact->number];
}

/* Find the base and strides with which the lanes in `mask` are a ramp, if there are any. */
static bool fit_ramp(struct wave *wave, const struct fact *fact, uint64_t mask)
{
    static const uint64_t without_bit[LANE_BITS] = {
        0x5555555555555555, 0x3333333333333333, 0x0F0F0F0F0F0F0F0F,
        0x00FF00FF00FF00FF, 0x0000FFFF0000FFFF, 0x00000000FFFFFFFF,
    };
    const uint32_t *lanes = &wave->vectors[fact->number * wave->size];
    uint32_t *home = home_of(wave, fact), *strides = home + 1;
    uint32_t first = mask ? __builtin_ctzll(mask) : 0, base = lanes[first];
    for (uint32_t bit = 0; bit < LANE_BITS; bit++) {
        uint64_t pairs = mask & mask >> (1 << bit) & without_bit[bit];
        strides[bit] = fact->strides[bit];
        if (fact->unknown >> bit & 1 && pairs)
            strides[bit] =
                lanes[__builtin_ctzll(pairs) + (1 << bit)] - lanes[__builtin_ctzll(pairs)];
        base -= (first >> bit & 1) * strides[bit];
    }
    uint32_t expected[MAX_LANES];
    ramp_write(expected, wave->size, home[0] = base, strides);
    if (!memcmp(expected, lanes, 4 * wave->size))
        return true;
    for (; mask; mask &= mask - 1)
        if (expected[__builtin_ctzll(mask)] != lanes[__builtin_ctzll(mask)])
            return false;
    return true;
}

bool version_enter(struct version *version, struct wave *wave)
{
    const struct block_entry *entry = &version->entries[wave->block];
    uint64_t all = UINT64_MAX >> (64 - wave->size), exec;
    memcpy(&exec, &wave->scalars[EXEC], sizeof exec);
    for (const struct fact *fact = &version->facts[entry->first], *end = fact + entry->count;
         fact < end; fact++) {
        bool holds = fact->kind == FACT_CONSTANT
                         ? wave->scalars[fact->number] == fact->strides[0]
                         : fit_ramp(wave, fact, fact->kind == FACT_RAMP ? all : exec & all);
        if (!holds)
            return false;
    }
    wave->version = version;
    return true;
}

void version_leave(struct wave *wave)
{
    const struct block_entry *entry = &wave->version->entries[wave->block];
    for (const struct fact *fact = &wave->version->facts[entry->first], *end = fact + entry->count;
         fact < end; fact++) {
        if (fact->kind != FACT_RAMP && fact->kind != FACT_ACTIVE_RAMP)
            continue;
        uint32_t *home = home_of(wave, fact), strides[LANE_BITS];
        for (uint32_t bit = 0; bit < LANE_BITS; bit++)
            strides[bit] = fact->unknown >> bit & 1 ? home[1 + bit] : fact->strides[bit];
        ramp_write(&wave->vectors[fact->number * wave->size], wave->size, home[0], strides);
    }
    wave->version = NULL;
}
