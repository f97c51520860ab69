/* The states of private memory. Lanes mostly share an offset there, so each byte has a mask. */
#include "tools/check/check.h"

static struct scratch_byte *bytes_at(struct wave *wave, uint32_t offset, uint32_t size)
{
    struct scratch_shadow *it = &checked(wave)->scratch;
    uint32_t limit = checked(wave)->dispatch->scratch_size, end = offset + size;
    if (it->capacity < limit) {
        free(it->bytes);
        free(it->states);
        it->bytes = allocate(limit * sizeof *it->bytes);
        it->states = allocate(limit * sizeof *it->states);
        it->capacity = limit;
    }
    if (it->known < end) {
        memset(it->bytes + it->known, 0, (end - it->known) * sizeof *it->bytes);
        it->known = end;
    }
    return it->bytes + offset;
}

bool scratch_access(struct wave *wave, uint32_t offset, uint32_t size, uint64_t lanes, bool stores)
{
    struct scratch_byte *bytes = bytes_at(wave, offset, size);
    uint64_t defined = lanes;
    for (uint32_t at = 0; at < size; at++)
        defined &= bytes[at].defined |= stores ? lanes : 0;
    return defined != lanes;
}

bool scratch_passes(struct wave *wave, const struct watched *it)
{
    uint32_t differing = 0, offset = it->address;
    if (it->strides) {
        for (uint32_t bit = 0; 1u << bit < wave->size; bit++)
            differing |= it->strides[bit];
    } else if (it->low) {
        uint32_t first = it->low[__builtin_ctzll(it->mask)];
        for (uint32_t lane = 0; lane < wave->size; lane++)
            differing |= it->mask >> lane & 1 ? it->low[lane] ^ first : 0;
        offset += first;
    }
    return !differing &&
           is_within(checked(wave)->dispatch->scratch_size, offset, it->access.size) &&
           !scratch_access(wave, offset, it->access.size, it->mask, it->how & WATCH_STORE);
}

bool scratch_find_state(struct wave *wave, uint32_t offset, uint32_t lane, uint8_t *state)
{
    const struct scratch_byte *byte = bytes_at(wave, offset, 1);
    *state = byte->defined >> lane & 1 ? DEFINED : checked(wave)->scratch.states[offset][lane];
    return (byte->defined | byte->has_state) >> lane & 1;
}

void scratch_set_state(struct wave *wave, uint32_t offset, uint32_t lane, uint8_t state)
{
    struct scratch_byte *byte = bytes_at(wave, offset, 1);
    byte->defined &= ~(1ull << lane);
    byte->has_state |= 1ull << lane;
    checked(wave)->scratch.states[offset][lane] = state;
}
