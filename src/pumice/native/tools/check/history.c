/* From a line's one entry to an entry for each of its dwords. */
#include "history.h"

static struct entry entry_of(struct line line, uint32_t dword)
{
    if (!(line.dwords >> dword & 1))
        return (struct entry){0};
    uint32_t first = line.site % MAX_LANES, bytes = 4 * (dword - __builtin_ctz(line.dwords));
    return (struct entry){line.stamp,
                          line.site - first + MIN(first + (bytes >> line.shift), MAX_LANES - 1)};
}

struct entry history_at(const struct history *history, uint64_t dword)
{
    struct line line = line_read(history, dword / LINE_DWORDS);
    if (!line.is_split)
        return entry_of(line, dword % LINE_DWORDS);
    struct entry entry;
    do { /* lest the site be that of an access which has just replaced it */
        entry.stamp = __atomic_load_n(&history->stamp[dword], __ATOMIC_SEQ_CST);
        entry.site = __atomic_load_n(&history->site[dword], __ATOMIC_SEQ_CST);
    } while (entry.stamp != __atomic_load_n(&history->stamp[dword], __ATOMIC_SEQ_CST));
    return entry;
}

/* Of two threads that split a line at once, the second would overwrite the first's new entry. */
void line_split(const struct history *history, uint64_t number, uint64_t bound)
{
    static struct {
        alignas(LINE) atomic_flag is_taken;
    } locks[64];
    atomic_flag *lock = &locks[number % LENGTH(locks)].is_taken;
    while (atomic_flag_test_and_set_explicit(lock, memory_order_acquire))
        give_way();
    struct line line = line_read(history, number);
    for (uint32_t n = 0; n < LINE_DWORDS && !line.is_split; n++) {
        struct entry entry = entry_of(line, n);
        history->stamp[number * LINE_DWORDS + n] = entry.stamp;
        history->site[number * LINE_DWORDS + n] = entry.site;
    }
    atomic_signal_fence(memory_order_release);
    line_write(history, number, (struct line){MAX(line.stamp, bound), .is_split = true});
    atomic_flag_clear_explicit(lock, memory_order_release);
}

/* A workgroup that clears a sum and then adds to it would hide the store from the other workgroups'
 * atomics. So that takes the load's place. */
void history_keep_store(struct region *region, uint64_t dword, struct entry store,
                        const struct checked_wave *state)
{
    history_open(&region->loads, bound_of(state, false));
    line_open(&region->loads, dword / LINE_DWORDS, bound_of(state, false));
    history_write(&region->loads, dword, store.stamp | STAMP_KEPT_STORE, store.site);
}
