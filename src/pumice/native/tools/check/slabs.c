/* A kernel's own malloc. The device library cuts slabs into blocks of one size, and the head of
 * each says which are in use (ockl's dm.cl). Larger blocks come from the host, as any allocation
 * does. */
#include "check.h"

enum { SLAB = 2 << 20 };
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
    return !it->has_slabs || (is_marked(slab, (offset - first_blocks[kind]) / length) &&
                              (offset - within) % PAGE && size <= length - within);
}
