/* Stopping after an instruction that has changed watched bytes of global memory or LDS. */
#include "debug.h"

volatile struct watchpoint pumice_debug_watchpoints[MOST_WATCHPOINTS];

/* What the instruction at work may have changed. */
static struct touched {
    const char *memory; /* NULL if nothing */
    char *old;
    uint64_t length, mask, size, addresses[MAX_LANES];
} touched[MOST_WATCHPOINTS];

static uint64_t lanes_in(struct watchpoint point, const struct watched *it, uint64_t *addresses)
{
    uint64_t mask = 0;
    FOR_EACH_LANE (lane, it->mask) {
        enum space space = space_of(it->access, addresses[lane]);
        uint64_t start = addresses[lane] = space ? (uint32_t)addresses[lane] : addresses[lane];
        bool overlaps =
            start < point.address + point.size && point.address < start + it->access.size;
        mask |= (uint64_t)(overlaps && space == (point.kernel_object ? SPACE_LDS : SPACE_GLOBAL))
                << lane;
    }
    return mask;
}

void watchpoints_note_store(struct wave *wave, const struct watched *it)
{
    uint64_t kernel_object = current_worker->dispatch->launch.kernel_object;
    for (size_t i = 0; i < pumice_debug.watchpoint_count; i++) {
        struct watchpoint point = pumice_debug_watchpoints[i];
        struct touched *its = &touched[i];
        bool is_wanted = !point.kernel_object || point.kernel_object == kernel_object;
        if (its->memory || !is_wanted || !is_workgroup(point.workgroup))
            continue;
        lane_addresses(it, its->addresses);
        if (!(its->mask = lanes_in(point, it, its->addresses)))
            continue;
        const char *memory = (point.kernel_object ? wave->lds : NULL) + point.address;
        if (!point.kernel_object && !are_mapped(point.address, point.address + point.size - 1))
            continue;
        free(its->old);
        its->old = memcpy(allocate(its->length = point.size), memory, point.size);
        its->size = it->access.size;
        its->memory = memory;
    }
}

void watchpoints_check(struct wave *wave)
{
    for (size_t i = 0; i < MOST_WATCHPOINTS; i++) {
        struct watchpoint point = pumice_debug_watchpoints[i];
        struct touched *its = &touched[i];
        const char *memory = its->memory;
        its->memory = NULL;
        uint64_t at = 0;
        while (memory && at < its->length && memory[at] == its->old[at])
            at++;
        if (!memory || at == its->length)
            continue;
        FOR_EACH_LANE (lane, its->mask) /* of several, the last one's value stays */
            if (point.address + at - its->addresses[lane] < its->size)
                pumice_debug.lane = lane;
        pumice_debug.hit = i, pumice_debug.old = (uintptr_t)its->old;
        stack_stop(wave, STOP_WATCHPOINT, NULL, at);
    }
}
