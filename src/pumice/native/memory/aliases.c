/* Host memory that the GPU sees at a second address, as in ROCm 5.2 or with HSA_USE_SVM=0.
 *
 * Private pages cannot be mapped twice, so that address stays out of the page table, and each
 * access to it is translated after it has missed there.
 */
#include "memory.h"

static struct alias {
    const uint8_t *table;
    uint64_t address, size, host;
} *aliases;
static __thread struct alias last;
static size_t count;
static _Atomic uint32_t removals;
LOCK(lock);

static void forget_aliases(void)
{
    aliases = NULL;
    count = 0;
}
AFTER_FORK(forget_aliases)

void alias_set(const uint8_t *table, uint64_t address, uint64_t size, uint64_t host)
{
    HOLD(lock);
    if (host) {
        if (!(aliases = realloc(aliases, (count + 1) * sizeof *aliases)))
            fatal("out of memory");
        aliases[count++] = (struct alias){table, address, size, host};
    }
    for (size_t i = 0; !host && i < count; i++) {
        if (aliases[i].table == table && aliases[i].address == address) {
            aliases[i] = aliases[--count];
            removals++;
            break;
        }
    }
}

static bool covers(const struct alias *alias, uint64_t address, uint64_t size)
{
    uint64_t offset = address - alias->address;
    return alias->table == gpu_pages && offset < alias->size && size <= alias->size - offset;
}

bool alias_was_last(uint64_t host)
{
    return host - last.host < last.size;
}

void *alias_find(uint64_t address, uint64_t size)
{
    static __thread uint32_t removals_seen;
    if (removals_seen != removals || !covers(&last, address, size)) {
        pthread_mutex_lock(&lock);
        removals_seen = removals;
        last = (struct alias){0};
        for (size_t i = 0; i < count && !last.table; i++)
            if (covers(&aliases[i], address, size))
                last = aliases[i];
        pthread_mutex_unlock(&lock);
    }
    return last.table ? (void *)(last.host + (address - last.address)) : NULL;
}
