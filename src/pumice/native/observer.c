/* Choosing the observer, and showing it the accesses of the code that was translated for it. */
#include "observer.h"

#include <string.h>

#include "routines.h"
#include "spaces.h"

enum { POOL_IS_ACCESSIBLE_BY_ALL = 15 };

struct observer observer;
static int (*pool_info)(uint64_t pool, int attribute, void *value);

void observer_choose(void)
{
    static const struct observer *const all[] = {
        [TOOL_CHECK] = &checker,
        [TOOL_CHECK_LEAKS] = &checker,
        [TOOL_TRACE] = &tracer,
        [TOOL_DEBUG] = &debugger,
    };
    if (settings.tool)
        observer = *all[settings.tool];
}

void observer_load_runtime(void **core, void **amd)
{
    observer_choose();
    pool_info = amd[AMD_POOL_INFO];
    if (settings.shuffles)
        shuffle_load_runtime(core, amd);
    OBSERVE(runtime_loaded, core, amd);
}

bool is_device_pool(uint64_t pool)
{
    uint64_t is_shared = 0;
    return !pool_info(pool, POOL_IS_ACCESSIBLE_BY_ALL, &is_shared) && !is_shared;
}

void journal_write(uint32_t kind, const void *entry, size_t size)
{
    tell_driver(LINE_REPORT,
                (struct message){REQUEST_JOURNAL, kind, code_generation(), .length = size}, entry);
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

static void *perform(struct wave *wave, const struct watched *it)
{
    uint32_t how = it->how & (WATCH_LOAD | WATCH_STORE);
    if (it->strides && how == WATCH_LOAD)
        return load_ramp(wave, it->access, it->mask, it->buffer, it->address, it->strides);
    if (!it->low && how == WATCH_LOAD)
        return load_uniform(wave, it->access, it->mask, it->buffer, it->address);
    if (how == WATCH_LOAD)
        return load_lanes(wave, it->access, it->mask, it->buffer, it->address, it->low, it->high);
    if (it->strides)
        store_ramp(wave, it->access, it->mask, it->buffer, it->address, it->strides);
    else if (how == WATCH_STORE)
        store_lanes(wave, it->access, it->mask, it->buffer, it->address, it->low, it->high);
    else
        atomic_update(wave, it->access, it->mask, it->buffer, it->address, it->low, it->high,
                      it->composite);
    return it->buffer;
}

static void *watch(struct wave *wave, struct watched *watched)
{
    enum verdict verdict = watched->mask ? observer.access(wave, watched) : VERDICT_DONE;
    return verdict == VERDICT_REDO                                    ? NULL
           : verdict == VERDICT_DONE || watched->how & WATCH_IN_PLACE ? watched->buffer
                                                                      : perform(wave, watched);
}

void *watch_ramp(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                 uint64_t address, const int64_t *strides, uint32_t how)
{
    return watch(wave, &(struct watched){access, how, mask, buffer, address, strides});
}

void *watch_lanes(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                  uint64_t base, const uint32_t *low, const uint32_t *high, uint32_t how)
{
    return watch(wave, &(struct watched){access, how, mask, buffer, base, NULL, low, high});
}

void *watch_update(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                   uint64_t base, const uint32_t *low, const uint32_t *high,
                   composite_atomic *composite, uint32_t how)
{
    return watch(wave,
                 &(struct watched){access, how, mask, buffer, base, NULL, low, high, composite});
}

void *watch_uniform(struct wave *wave, struct access access, uint64_t mask, char *buffer,
                    uint64_t address, uint32_t how)
{
    memset(buffer, 0, access.size);
    return watch(wave, &(struct watched){access, how, mask, buffer, address});
}
