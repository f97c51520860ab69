/* What one access asks of the memory system: bytes, cache lines, and cycles of LDS. */
#include "tools.h"

enum { MOST_BANKS = 64 };

static uint64_t cache_lines(uint64_t mask, const uint64_t *addresses, size_t size, size_t line_size)
{
    uint64_t lines[2 * MAX_LANES], highest = 0, bits = __builtin_ctzll(line_size);
    size_t count = 0;
    FOR_EACH_LANE (lane, mask) {
        uint64_t first = addresses[lane] >> bits, last = (addresses[lane] + size - 1) >> bits;
        for (uint64_t line = first; line <= last; line++) {
            size_t unseen = line > highest ? 0 : count;
            while (unseen && lines[unseen - 1] != line)
                unseen--;
            if (!unseen)
                lines[count++] = line;
            highest = MAX(highest, line);
        }
    }
    return count;
}

/* A cycle serves as many lanes as would fill the banks once. Those that want different dwords of
 * one bank need a cycle each, and the cycles after the first are the conflicts.
 *
 * Lanes come in order, except in a load of 16 bytes on gfx9: there those that have an odd number of
 * the bits in `twist` trade places with the lane that is 16 away. */
static uint64_t bank_conflicts(uint64_t mask, const uint64_t *addresses, size_t size, size_t banks,
                               size_t twist)
{
    size_t dwords = (size + 3) / 4, together = banks / (dwords == 3 ? 4 : dwords);
    uint64_t conflicts = 0;
    for (size_t first = 0; first < MAX_LANES && mask >> (first & 32); first += together) {
        uint32_t wanted[MOST_BANKS][MAX_LANES];
        uint8_t depths[MOST_BANKS] = {0}, most = 1;
        for (size_t turn = first; turn < first + together; turn++) {
            size_t lane = turn ^ __builtin_parityll(turn & twist) << 4;
            for (uint32_t n = 0; mask >> lane & 1 && n < dwords; n++) {
                uint32_t dword = (uint32_t)addresses[lane] / 4 + n;
                size_t bank = dword & (banks - 1), i = 0;
                while (i < depths[bank] && wanted[bank][i] != dword)
                    i++;
                wanted[bank][i] = dword;
                depths[bank] += i == depths[bank];
                most = MAX(most, depths[bank]);
            }
        }
        conflicts += most - 1;
    }
    return conflicts;
}

void traffic_add(struct traffic *sum, const struct watched *it)
{
    uint64_t size = it->access.size, loads = !!(it->how & WATCH_LOAD);
    uint64_t stores = !!(it->how & WATCH_STORE);
    if (it->how & WATCH_SCALAR) {
        sum->scalar_loaded += loads * size;
        return;
    }
    uint64_t addresses[MAX_LANES], lanes[SPACE_FLAT] = {0}, bytes[SPACE_FLAT];
    lane_addresses(it, addresses);
    if (it->access.space != SPACE_FLAT)
        lanes[it->access.space] = it->mask;
    else
        FOR_EACH_LANE (lane, it->mask)
            lanes[space_of(it->access, addresses[lane])] |= 1ull << lane;
    for (int space = 0; space < SPACE_FLAT; space++)
        bytes[space] = size * __builtin_popcountll(lanes[space]);
    sum->loaded += loads * bytes[SPACE_GLOBAL];
    sum->stored += stores * bytes[SPACE_GLOBAL];
    sum->lds_loaded += loads * bytes[SPACE_LDS];
    sum->lds_stored += stores * bytes[SPACE_LDS];
    sum->scratch_loaded += loads * bytes[SPACE_PRIVATE];
    sum->scratch_stored += stores * bytes[SPACE_PRIVATE];
    sum->atomics += loads * stores * __builtin_popcountll(it->mask);

    const struct queue_setup *gpu = &current_worker->dispatch->queue->setup;
    uint64_t lines = cache_lines(lanes[SPACE_GLOBAL], addresses, size, gpu->cache_line);
    sum->in_cache_lines += lines * gpu->cache_line;
    sum->coalesced += MIN(bytes[SPACE_GLOBAL], lines * gpu->cache_line);
    size_t twist = size < 16 || stores || gpu->generation > 9 ? 0 : gpu->lds_banks == 32 ? 4 : 12;
    sum->bank_conflicts += bank_conflicts(lanes[SPACE_LDS], addresses, size, gpu->lds_banks, twist);
}
