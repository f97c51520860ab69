/* What all tools need: the HSA runtime's pools, the journal, and each lane's address. */
#include "tools.h"

enum { POOL_FLAGS = 1, POOL_IS_ACCESSIBLE_BY_ALL = 15, COARSE_GRAINED = 1 << 2 };

static int (*pool_info)(uint64_t pool, int attribute, void *value);
static int (*real_freeze)(uint64_t executable, const char *options);

void tools_code_loaded(void)
{
    if (!settings.tallies && !settings.debugs)
        return;
    struct reply reply = ask_driver(CONNECTION_REPORT, (struct message){REQUEST_LOADED}, NULL);
    OBSERVE(code_loaded, reply.data, reply.length);
    free(reply.data);
}

static int freeze(uint64_t executable, const char *options)
{
    int status = real_freeze(executable, options);
    tools_code_loaded();
    return status;
}

void tools_load_runtime(void **core, void **amd)
{
    pool_info = amd[SLOT_hsa_amd_memory_pool_get_info];
    WRAP(core, SLOT_hsa_executable_freeze, freeze, real_freeze);
    SCHEDULE(runtime_loaded, core, amd);
    OBSERVE(runtime_loaded, core, amd);
}

bool is_device_pool(uint64_t pool)
{
    uint64_t is_shared = 0;
    return !pool_info(pool, POOL_IS_ACCESSIBLE_BY_ALL, &is_shared) && !is_shared;
}

bool is_coarse_pool(uint64_t pool)
{
    uint32_t flags = 0;
    return !pool_info(pool, POOL_FLAGS, &flags) && flags & COARSE_GRAINED;
}

void journal_write(uint32_t kind, const void *entry, size_t size)
{
    struct reply reply =
        ask_driver(CONNECTION_REPORT,
                   (struct message){REQUEST_JOURNAL, kind, code_epoch(), .length = size}, entry);
    if (reply.length)
        OBSERVE(finding_worded, entry, reply.data);
    free(reply.data);
}

typedef uint64_t four_lanes __attribute__((ext_vector_type(4), aligned(8)));
typedef uint32_t four_halves __attribute__((ext_vector_type(4), aligned(4)));

INLINE four_lanes widen(const uint32_t *halves, size_t lane)
{
    return halves ? __builtin_convertvector(*(four_halves *)&halves[lane], four_lanes) : 0;
}

/* Up to the last active lane, at least. Only a flat or global address has an upper half. */
void lane_addresses(const struct watched *watched, uint64_t addresses[restrict MAX_LANES])
{
    bool is_narrow = watched->access.space == SPACE_LDS || watched->access.space == SPACE_PRIVATE;
    uint64_t kept = is_narrow ? UINT32_MAX : UINT64_MAX;
    size_t count = watched->mask >> 32 ? 16 : 8;
    const int64_t *strides = watched->strides;
    four_lanes *fours = (void *)addresses, base = watched->address;
    if (!strides) {
        const uint32_t *low = watched->low, *high = watched->high;
        for (size_t n = 0; n < count; n++)
            fours[n] = (base + widen(low, 4 * n) + (widen(high, 4 * n) << 32)) & kept;
        return;
    }
    fours[0] = (base + (four_lanes){0, strides[0], strides[1], strides[0] + strides[1]}) & kept;
#pragma unroll
    for (size_t bit = 2; bit < LANE_BITS; bit++)
        for (size_t known = 1 << (bit - 2), n = 0; known < count && n < known; n++)
            fours[known + n] = (fours[n] + strides[bit]) & kept;
}
