/* A module's variables lie side by side, so only the code shows which of them an access is meant
 * for. The driver works that out (translate/provenance.py), once for each unit. */
#include "check.h"

enum { BUCKETS = 1024, MODULE_REACH = 1 << 30 };

struct known {
    uint64_t entry;
    uint32_t code_epoch;
    struct reach *reaches; /* by their instructions' addresses */
    size_t count;
    struct known *next;
};

LOCK(lock);
static struct known *_Atomic table[BUCKETS];

static const struct known *look_up(const struct code_key *key)
{
    const struct known *it = table[key->address / 256 % BUCKETS];
    while (it && it->entry != key->address)
        it = it->next;
    return it && it->code_epoch == key->code_epoch ? it : NULL;
}

/* Other code can come to the same address only where addresses are reused. */
static const struct known *known_of(const struct unit *unit)
{
    struct code_key key = unit->key;
    key.code_epoch = heap_is_sparse(key.address) ? 0 : key.code_epoch;
    const struct known *found = look_up(&key);
    if (found)
        return found;
    HOLD(lock);
    if (!(found = look_up(&key))) {
        struct message request = {REQUEST_JOURNAL, ENTRY_REACHES, code_epoch(),
                                  .length = sizeof key};
        struct reply reply = ask_driver(CONNECTION_CODE, request, &key);
        struct known *it = allocate(sizeof *it);
        *it =
            (struct known){key.address, key.code_epoch, reply.data,
                           reply.length / sizeof(struct reach), table[key.address / 256 % BUCKETS]};
        found = table[key.address / 256 % BUCKETS] = it;
    }
    return found;
}

static int compare(const void *pc, const void *reach)
{
    return (int64_t)(*(const uint64_t *)pc - ((const struct reach *)reach)->pc);
}

const struct reach *variables_reach(const struct wave *wave, uint64_t address)
{
    const struct queue_setup *queue = &current_worker->dispatch->queue->setup;
    uint64_t pc = wave->entry + wave->pc;
    if (address - pc + MODULE_REACH > 2ull * MODULE_REACH ||
        address - queue->ring < queue->ring_size)
        return NULL;
    const struct known *it = known_of(wave->variant->unit);
    return it->count ? bsearch(&pc, it->reaches, it->count, sizeof *it->reaches, compare) : NULL;
}
