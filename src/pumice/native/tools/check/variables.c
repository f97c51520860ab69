/* A module's variables lie side by side, so only the code shows which of them an access is meant
 * for. The driver works that out (translate/provenance.py), once for each unit. */
#include "check.h"

enum { BUCKETS = 1024, MODULE_REACH = 1 << 30 };

struct known {
    uint64_t entry;
    uint32_t code_epoch, kind;
    struct reply reply;
    struct known *next;
};

LOCK(lock);
static struct known *_Atomic table[BUCKETS];

static const struct known *look_up(const struct code_key *key, uint32_t kind)
{
    const struct known *it = table[key->address / 256 % BUCKETS];
    while (it && (it->entry != key->address || it->kind != kind))
        it = it->next;
    return it && it->code_epoch == key->code_epoch ? it : NULL;
}

/* Other code can come to the same address only where addresses are reused. */
void *unit_answer(const struct unit *unit, uint32_t kind, size_t *length)
{
    struct code_key key = unit->key;
    key.code_epoch = heap_is_sparse(key.address) ? 0 : key.code_epoch;
    const struct known *found = look_up(&key, kind);
    if (!found) {
        HOLD(lock);
        if (!(found = look_up(&key, kind))) {
            struct message request = {REQUEST_JOURNAL, kind, code_epoch(), .length = sizeof key};
            struct known *it = allocate(sizeof *it);
            *it = (struct known){key.address, key.code_epoch, kind,
                                 ask_driver(CONNECTION_CODE, request, &key),
                                 table[key.address / 256 % BUCKETS]};
            found = table[key.address / 256 % BUCKETS] = it;
        }
    }
    *length = found->reply.length;
    return found->reply.data;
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
    size_t length;
    const struct reach *all = unit_answer(wave->variant->unit, ENTRY_REACHES, &length);
    return length ? bsearch(&pc, all, length / sizeof *all, sizeof *all, compare) : NULL;
}
