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

/* Between a card's form of a double and that of `translate/cpu/analysis/pairs.py`. */
static void convert_pair(struct wave *wave, const struct fact *fact, bool joins)
{
    uint32_t size = wave->size, width = fact->strides[0], old[2 * MAX_LANES];
    uint32_t *registers = &wave->vectors[fact->number * size];
    memcpy(old, registers, 8 * size);
    for (uint32_t lane = 0; lane < size; lane++) {
        uint32_t dword = 2 * (lane & (width - 1));
        uint32_t whole = (dword >= width) * size + (lane & -width) + (dword & (width - 1));
        for (uint32_t half = 0; half < 2; half++) {
            uint32_t apart = half * size + lane;
            registers[joins ? whole + half : apart] = old[joins ? apart : whole + half];
        }
    }
}

static bool holds(struct wave *wave, const struct fact *fact)
{
    uint64_t all = UINT64_MAX >> (64 - wave->size), exec;
    memcpy(&exec, &wave->scalars[EXEC], sizeof exec);
    if (fact->kind == FACT_CONSTANT)
        return wave->scalars[fact->number] == fact->strides[0];
    return fact->kind == FACT_PAIR ||
           fit_ramp(wave, fact, fact->kind == FACT_RAMP ? all : exec & all);
}

#define FOR_EACH_FACT(fact, version, block)                                                        \
    for (const struct fact *fact = &(version)->facts[(version)->entries[block].first],             \
                           *end = fact + (version)->entries[block].count;                          \
         fact < end; fact++)

bool version_enter(struct version *version, struct wave *wave)
{
    FOR_EACH_FACT (fact, version, wave->block)
        if (!holds(wave, fact))
            return false;
    FOR_EACH_FACT (fact, version, wave->block)
        if (fact->kind == FACT_PAIR)
            convert_pair(wave, fact, true);
    wave->version = version;
    return true;
}

void version_leave(struct wave *wave)
{
    FOR_EACH_FACT (fact, wave->version, wave->block) {
        if (fact->kind == FACT_PAIR)
            convert_pair(wave, fact, false);
        if (fact->kind != FACT_RAMP && fact->kind != FACT_ACTIVE_RAMP)
            continue;
        uint32_t *home = home_of(wave, fact), strides[LANE_BITS];
        for (uint32_t bit = 0; bit < LANE_BITS; bit++)
            strides[bit] = fact->unknown >> bit & 1 ? home[1 + bit] : fact->strides[bit];
        ramp_write(&wave->vectors[fact->number * wave->size], wave->size, home[0], strides);
    }
    wave->version = NULL;
}
