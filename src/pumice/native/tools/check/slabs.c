/* A kernel's own malloc. The device library cuts slabs into blocks of one size, and the head of
 * each says which are in use (ockl's dm.cl). Larger blocks come from the host, as any allocation
 * does.
 *
 * Where the library's allocator is a function, each request is made longer by a redzone, which ends
 * with the size that was asked for. */
#include "history.h"

enum { SLAB = 2 << 20, LARGEST_BLOCK = 3072, REDZONE = 16 };

struct trailer {
    uint32_t size, complement;
};

static const uint16_t first_blocks[] = {16288, 10904, 8192, 5504, 4160, 2816, 2176, 1472,
                                        1280,  896,   1024, 512,  1024, 512,  2048, 2048};

struct slab {
    uint32_t kind, index, search_start, reserved;
    _Atomic uint32_t in_use[];
};

/* The sizes go 16, 24, 32, 48 and so on. */
static uint32_t block_size(uint32_t kind)
{
    return (16 + 8 * (kind & 1)) << kind / 2;
}

static bool is_marked(const struct slab *slab, uint32_t block)
{
    return slab->in_use[block / 32] >> block % 32 & 1;
}

/* HIP makes them by itself, and not for a call that allocates. */
bool slabs_may_be_in(const struct allocation *it)
{
    return it->region.states && (it->region.base | it->region.size) % SLAB == 0 && !hip_call &&
           hip_is_loaded();
}

/* Blocks that start a page are never given out, and are marked from the start. */
static bool looks_like_slab(const struct slab *slab)
{
    uint32_t block = 0;
    while ((first_blocks[slab->kind] + block * block_size(slab->kind)) % PAGE)
        block++;
    return is_marked(slab, block);
}

bool slabs_allow(struct allocation *it, const struct watched *access, uint64_t address, size_t size)
{
    const struct slab *slab = (void *)(address & -SLAB);
    uint32_t kind = slab->kind, offset = address % SLAB;
    if (kind >= LENGTH(first_blocks))
        return true;
    if (offset < first_blocks[kind]) {
        if (action_of(access) == ACTION_ATOMIC && access->access.atomic == ATOMIC_OR)
            it->has_slabs |= offset >= sizeof *slab && looks_like_slab(slab);
        return true;
    }
    uint32_t length = block_size(kind), within = (offset - first_blocks[kind]) % length;
    if (!it->has_slabs)
        return true;
    if (!is_marked(slab, (offset - first_blocks[kind]) / length) || (offset - within) % PAGE == 0)
        return false;
    const struct trailer *trailer = (struct trailer *)(address - within + length) - 1;
    return is_within(trailer->size == ~trailer->complement ? trailer->size : length, within, size);
}

/* A size is in v0 and v1, and so is the address that comes back. */
void slabs_note_call(struct wave *wave, uint64_t target)
{
    struct checked_wave *state = checked(wave);
    size_t length;
    const uint64_t *allocator = unit_answer(wave->variant->unit, ENTRY_ALLOCATOR, &length);
    if (!length || target != *allocator)
        return;
    state->request.depth = state->depth;
    memcpy(&state->request.lanes, &wave->scalars[EXEC], sizeof state->request.lanes);
    FOR_EACH_LANE (lane, state->request.lanes &= UINT64_MAX >> (64 - wave->size)) {
        uint32_t size = wave->vectors[wave->size + lane] ? 0 : wave->vectors[lane];
        state->request.sizes[lane] = size = size <= LARGEST_BLOCK - REDZONE ? size : 0;
        wave->vectors[lane] += size ? REDZONE : 0;
    }
}

/* Nothing of the block's last use counts any more. */
static void renew(struct allocation *heap, uint64_t address, uint32_t size)
{
    struct region *region = &heap->region;
    uint64_t offset = address - region->base;
    memset(region->memory + offset, heap->fill, size);
    region_set_states(region, offset, size, UNWRITTEN);
    for (uint64_t dword = offset / 4; dword < (offset + size + 3) / 4; dword++) {
        line_open(&region->stores, dword / LINE_DWORDS, 0);
        line_open(&region->loads, dword / LINE_DWORDS, 0);
        region->stores.stamp[dword] = region->loads.stamp[dword] = 0;
    }
}

void slabs_note_return(struct wave *wave)
{
    struct checked_wave *state = checked(wave);
    FOR_EACH_LANE (lane, state->request.lanes) {
        uint64_t address = (uint64_t)wave->vectors[wave->size + lane] << 32 | wave->vectors[lane];
        struct allocation *heap = heap_find(address);
        if (!heap || !heap->has_slabs || address % PAGE == 0)
            continue;
        uint32_t size = state->request.sizes[lane], kind = ((struct slab *)(address & -SLAB))->kind;
        ((struct trailer *)(address + block_size(kind)))[-1] =
            (struct trailer){size, size ? ~size : 0};
        renew(heap, address, size);
    }
    state->request.lanes = 0;
}
