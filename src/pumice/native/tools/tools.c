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

/* Up to the last active lane, at least. Only a flat or global address has an upper half. */
void lane_addresses(const struct watched *watched, uint64_t addresses[MAX_LANES])
{
    size_t count = watched->mask >> 32 ? 64 : 32;
    if (watched->strides) {
        addresses[0] = watched->address;
        for (size_t bit = 0, known = 1; known < count; bit++, known *= 2)
            for (size_t lane = 0; lane < known; lane++)
                addresses[known + lane] = addresses[lane] + watched->strides[bit];
    } else {
        for (size_t lane = 0; lane < count; lane++)
            addresses[lane] =
                watched->low ? lane_address(watched->address, watched->low, watched->high, lane)
                             : watched->address;
    }
    if (watched->access.space == SPACE_LDS || watched->access.space == SPACE_PRIVATE)
        for (size_t lane = 0; lane < count; lane++)
            addresses[lane] = (uint32_t)addresses[lane];
}
