/* gfx1250's tensor copies: a tile of up to five dimensions, between global memory and LDS. */
#include "routines.h"

enum { RANKS = 5, LANES = 32, WIDEST = 16 };
enum { FLIGHT_PIECE = 2048 }; /* a flight's label has 12 bits for a lane's size */

/* The descriptor's four groups of SGPRs start at these bits. */
enum { GROUP1 = 4 * 32, GROUP2 = 12 * 32, GROUP3 = 16 * 32, DESCRIPTOR_DWORDS = 20 };

/* Sizes and strides count elements. */
struct tile {
    const uint64_t *descriptor;
    uint64_t address, strides[RANKS];
    uint32_t lds, element_size;
    uint32_t sizes[RANKS],
        limits[RANKS];                 /* the tile's, and what is left of the tensor from it on */
    uint32_t pad_interval, pad_amount; /* in bytes */
    uint32_t index_bits;               /* if its rows are listed */
    uint32_t repeats, lds_step;
    uint64_t global_step;
    bool is_load, arrives;
};

static uint64_t bits(const uint64_t *dwords, unsigned first, unsigned count)
{
    unsigned __int128 window = 0;
    for (unsigned n = (first + count - 1) / 32 + 1; n-- > first / 32;)
        window = window << 32 | dwords[n];
    return (uint64_t)(window >> first % 32) & ((1ull << count) - 1);
}

/* Whether it asks for anything at all. */
static bool read_descriptor(struct tile *tile, const uint64_t *it, bool is_load)
{
    bool pads = is_load && bits(it, GROUP1 + 20, 1);
    *tile = (struct tile){
        .descriptor = it,
        .address = bits(it, 64, 57),
        .strides = {1, bits(it, GROUP1 + 160, 48), bits(it, GROUP1 + 208, 48),
                    bits(it, GROUP2 + 64, 48), bits(it, GROUP3, 48)},
        .lds = it[1],
        .element_size = 1 << bits(it, GROUP1 + 16, 2),
        .sizes = {bits(it, GROUP1 + 112, 16), bits(it, GROUP1 + 128, 16),
                  bits(it, GROUP1 + 144, 16), bits(it, GROUP2 + 112, 16),
                  bits(it, GROUP3 + 80, 16)},
        .limits = {bits(it, GROUP1 + 48, 32), bits(it, GROUP1 + 80, 32), bits(it, GROUP2, 32),
                   bits(it, GROUP2 + 32, 32), bits(it, GROUP3 + 48, 32)},
        .pad_interval = pads ? 8 << bits(it, GROUP1 + 22, 3) : 1u << 31,
        .pad_amount = pads ? 4 + 4 * bits(it, GROUP1 + 25, 7) : 0,
        .repeats = 1,
        .is_load = is_load,
        .arrives = bits(it, GROUP1 + 18, 1),
    };
    if (!bits(it, 0, 2))
        return false;
    unsigned rank = RANKS;
    if (bits(it, 31, 1)) {
        tile->index_bits = 16 << bits(it, 30, 1);
        rank = 2;
    } else {
        if (bits(it, GROUP1 + 19, 1)) { /* the fourth dimension's fields then mean these */
            tile->repeats = tile->sizes[3] + 1;
            tile->lds_step = tile->limits[3];
            tile->global_step = tile->strides[3];
            rank = 3;
        }
        while (rank > 1 && !tile->sizes[rank - 1])
            rank--;
    }
    for (; rank < RANKS; rank++)
        tile->sizes[rank] = tile->limits[rank] = 1, tile->strides[rank] = 0;
    uint64_t size = tile->element_size;
    for (unsigned axis = 0; axis < RANKS; axis++)
        size = MIN(size * tile->sizes[axis], UINT32_MAX);
    if (bits(it, 0, 2) > 1 || size > MAX_LDS || tile->sizes[1] * tile->index_bits > 8 * 32)
        wave_fail(FAULT_INSTRUCTION, 0);
    return true;
}

static uint64_t in_lds_at(const struct tile *tile, uint64_t byte)
{
    return tile->lds + byte + byte / tile->pad_interval * tile->pad_amount;
}

/* As the first lanes of a wave would, side by side. */
static char *reach(struct wave *wave, struct access access, uint32_t lanes, char *buffer,
                   uint64_t address, uint32_t how)
{
    int64_t size = access.size;
    int64_t strides[LANE_BITS] = {size, 2 * size, 4 * size, 8 * size, 16 * size, 32 * size};
    uint64_t mask = (1ull << lanes) - 1;
    if (observer.access)
        return watch_ramp(wave, access, mask, buffer, address, strides, how | WATCH_OF_TENSOR);
    if (how == WATCH_LOAD)
        return load_ramp(wave, access, mask, buffer, address, strides);
    store_ramp(wave, access, mask, buffer, address, strides);
    return buffer;
}

/* Some bytes of a row. Those that lie outside the tensor are zeros in LDS, and are never stored. */
static void move(struct wave *wave, const struct tile *tile, uint64_t byte, uint64_t length,
                 uint64_t address, bool is_inside)
{
    while (length && (is_inside || tile->is_load)) {
        alignas(64) char buffer[MAX_LANES * WIDEST] = {};
        uint64_t offset = MIN(in_lds_at(tile, byte), MAX_LDS);
        uint64_t run = MIN(length, tile->pad_interval - byte % tile->pad_interval);
        uint8_t size = 1 << __builtin_ctzll(run | offset | address | WIDEST);
        uint32_t lanes = MIN(run / size, LANES);
        struct access lds = {SPACE_LDS, size}, global = {SPACE_GLOBAL, size};
        if (is_inside) {
            char *data = tile->is_load ? reach(wave, global, lanes, buffer, address, WATCH_LOAD)
                                       : reach(wave, lds, lanes, buffer, offset, WATCH_LOAD);
            memmove(buffer, data, lanes * size);
        }
        if (tile->is_load)
            reach(wave, lds, lanes, buffer, offset, WATCH_STORE);
        else
            reach(wave, global, lanes, buffer, address, WATCH_STORE);
        byte += lanes * size, address += lanes * size, length -= lanes * size;
    }
}

static uint32_t row_count(const struct tile *tile)
{
    return tile->sizes[1] * tile->sizes[2] * tile->sizes[3] * tile->sizes[4];
}

/* A repeat moves by a number of elements. For the limits, that is taken apart by the strides. */
static void find_origin(const struct tile *tile, uint64_t distance, uint64_t origin[RANKS])
{
    bool is_swapped = tile->strides[1] > tile->strides[2];
    for (int n = 2; n > 0; n--) {
        int axis = is_swapped ? 3 - n : n;
        if (tile->strides[axis] && tile->limits[axis] > 1) {
            origin[axis] = distance / tile->strides[axis];
            distance %= tile->strides[axis];
        }
    }
    origin[0] = distance;
}

static void move_rows(struct wave *wave, const struct tile *tile, uint64_t repeat)
{
    uint64_t origin[RANKS] = {}, size = tile->element_size, length = tile->sizes[0] * size;
    find_origin(tile, repeat * tile->global_step, origin);
    uint64_t columns = MIN(tile->sizes[0], tile->limits[0] - MIN(origin[0], tile->limits[0]));
    for (uint32_t row = 0; length && row < row_count(tile); row++) {
        uint64_t element = origin[0], inside = columns * size;
        for (uint32_t axis = 1, rest = row; axis < RANKS; rest /= tile->sizes[axis++]) {
            uint64_t at = origin[axis] + rest % tile->sizes[axis];
            if (axis == 1 && tile->index_bits)
                at = bits(tile->descriptor, GROUP2 + row * tile->index_bits, tile->index_bits);
            element += at * tile->strides[axis];
            inside *= at < tile->limits[axis];
        }
        uint64_t byte = repeat * tile->lds_step * size + row * length;
        move(wave, tile, byte, inside, tile->address + element * size, true);
        move(wave, tile, byte + inside, length - inside, 0, false);
    }
}

/* `_arrive` in semantics/atomics.py explains the bits. */
static uint64_t arrive(uint64_t old, uint64_t count, uint64_t unused)
{
    (void)unused;
    uint32_t state = old - count, pending = (1 << 29) - 1;
    return old >> 32 << 32 | (state >> 28 & 1 ? (state & ~pending) | (uint16_t)(old >> 32) : state);
}

static void copy(struct wave *wave, const uint64_t *descriptor, bool is_load)
{
    struct tile tile;
    if (!read_descriptor(&tile, descriptor, is_load))
        return;
    for (uint32_t repeat = 0; repeat < tile.repeats; repeat++)
        move_rows(wave, &tile, repeat);
    if (!tile.arrives)
        return;
    alignas(64) uint64_t counts[2 * MAX_LANES] = {1};
    alignas(64) uint32_t offsets[MAX_LANES] = {8 * bits(descriptor, GROUP1 + 32, 16)};
    struct access access = {SPACE_LDS, sizeof *counts, ATOMIC_ARRIVE};
    if (observer.access)
        watch_update(wave, access, 1, (char *)counts, 0, offsets, NULL, arrive,
                     WATCH_LOAD | WATCH_STORE | WATCH_OF_TENSOR);
    else
        atomic_update(wave, access, 1, (char *)counts, 0, offsets, NULL, arrive);
}

uint32_t tensor_load(struct wave *wave, const uint64_t *descriptor)
{
    copy(wave, descriptor, true);
    return 0;
}

uint32_t tensor_store(struct wave *wave, const uint64_t *descriptor)
{
    copy(wave, descriptor, false);
    return 0;
}

/* One that ends by arriving at a barrier needs no wait. */
uint32_t tensor_announce(struct wave *wave, const uint64_t *arguments)
{
    const uint64_t *label = arguments + DESCRIPTOR_DWORDS;
    struct tile tile;
    if (!read_descriptor(&tile, arguments, label[2]) || tile.arrives)
        return 0;
    uint64_t length = (uint64_t)tile.sizes[0] * row_count(&tile) * tile.element_size;
    if (!tile.is_load &&
        length) /* its last row may run into another buffer, which it never reads */
        length -= (tile.sizes[0] - MIN(tile.sizes[0], tile.limits[0])) * tile.element_size;
    for (uint64_t repeat = 0; length && repeat < tile.repeats; repeat++) {
        uint64_t first = repeat * tile.lds_step * tile.element_size;
        uint64_t end = MIN(in_lds_at(&tile, first + length - 1) + 1, MAX_LDS);
        for (uint64_t at = in_lds_at(&tile, first), size, lanes; at < end; at += size * lanes) {
            size = MIN(end - at, FLIGHT_PIECE);
            lanes = MIN((end - at) / size, LANES);
            uint32_t data[] = {label[0], label[1] | size};
            struct access access = {SPACE_LDS, sizeof data};
            int64_t strides[LANE_BITS] = {size, 2 * size, 4 * size, 8 * size, 16 * size};
            watch_ramp(wave, access, (1ull << lanes) - 1, (char *)data, at, strides,
                       WATCH_STORE | WATCH_IN_FLIGHT);
        }
    }
    return 0;
}
