/* Where each wave counts, for coverage and the profile. Each worker has tallies of its own.
 *
 * A profile keeps them apart for each shape of launch and each chain of calls, so that what a
 * library's function does can be charged to the line that called it.
 */
#include "tools.h"

enum { BUCKETS = 4096, FIRST_FILE = 1 << 20, LARGEST_STEP = 1 << 28 };

LOCK(lock);
static char *room;
static size_t room_size, file_size;
static __thread __attribute__((tls_model("initial-exec"))) struct unit_tally **buckets;

static void forget_room(void)
{
    room_size = file_size = 0;
}
AFTER_FORK(forget_room)

static void *take_room(size_t size)
{
    HOLD(lock);
    if (size > room_size) {
        file_size = MIN(MAX(2 * file_size, FIRST_FILE), LARGEST_STEP);
        room_size = MAX(file_size, size);
        struct reply reply = ask_driver(CONNECTION_REPORT,
                                        (struct message){REQUEST_TALLIES, .size = room_size}, NULL);
        room = mmap(NULL, room_size, PROT_READ | PROT_WRITE, MAP_SHARED, reply.file, 0);
        if (room == MAP_FAILED)
            fatal("cannot count (%s)", strerror(reply.result ? -reply.result : errno));
        close(reply.file);
        free(reply.data);
    }
    room_size -= size;
    return (room += size) - size;
}

static struct unit_tally *find(const struct tally_key *key, const struct unit_header *header)
{
    buckets = buckets ?: allocate(BUCKETS * sizeof *buckets);
    size_t hash = key->unit + key->call + (uintptr_t)key->caller / 8;
    struct unit_tally **link = &buckets[hash % BUCKETS];
    while (*link && memcmp(&(*link)->key, key, sizeof *key))
        link = &(*link)->next;
    if (!*link) {
        size_t size = sizeof **link + header->block_count * sizeof(struct block_tally);
        if (settings.tool == TOOL_PROFILE)
            size += header->op_count * sizeof(struct traffic_tally);
        *link = take_room(size);
        **link = (struct unit_tally){*key, *link};
    }
    return *link;
}

static bool is_running(const struct unit_tally *tally, uint32_t unit)
{
    while (tally && tally->key.unit != unit)
        tally = tally->key.caller;
    return tally;
}

/* A recursive call adds nothing to the chain, or there would be no end to them. */
static struct tally_key chain_after(const struct wave *wave, enum exit exit)
{
    const struct unit *unit = wave->variant->unit;
    const struct dispatch *dispatch = current_worker->dispatch;
    if (exit == EXIT_NEXT || !wave->tallies) {
        const uint32_t *size = dispatch->launch.size;
        return (struct tally_key){.workgroup_size = size[0] * size[1] * size[2],
                                  .lds_size = dispatch->launch.lds_size,
                                  .kernel_object = dispatch->launch.kernel_object};
    }
    const struct unit_tally *from = (const struct unit_tally *)wave->tallies - 1;
    struct tally_key key = from->key;
    uint64_t target = wave->entry + unit->ops[unit->blocks[wave->block].first].offset;
    if (exit == EXIT_CALL && !is_running(from, unit->header->tally))
        key.caller = from, key.call = wave->pc;
    else if (exit == EXIT_JUMP && key.caller && target == key.caller->key.entry + key.call + 4)
        key = key.caller->key;
    return key;
}

void tallies_enter(struct wave *wave, enum exit exit)
{
    const struct unit_header *header = wave->variant->unit->header;
    if (!header->tally) {
        wave->tallies = NULL;
        return;
    }
    struct tally_key key = {0};
    if (settings.tool == TOOL_PROFILE)
        key = chain_after(wave, exit);
    key.entry = wave->entry, key.unit = header->tally;
    struct unit_tally *tally = find(&key, header);
    const struct workgroup *workgroup = current_worker->workgroup;
    const uint32_t *id = workgroup->id;
    bool runs_first = wave->ids->number == (workgroup->started > 1);
    tally->launches += exit == EXIT_NEXT && !(id[0] | id[1] | id[2]) && runs_first;
    wave->tallies = tally->blocks;
}

static enum verdict count_traffic(struct wave *wave, struct watched *it)
{
    if (!wave->tallies)
        return VERDICT_PERFORM;
    const struct unit *unit = wave->variant->unit;
    uint32_t block = 0;
    for (uint32_t count = unit->header->block_count, half; (half = count / 2); count -= half)
        block += unit->ops[unit->blocks[block + half].first].offset <= wave->pc ? half : 0;
    uint32_t op = unit->blocks[block].first;
    for (uint32_t count = unit->blocks[block].count, half; (half = count / 2); count -= half)
        op += unit->ops[op + half].offset <= wave->pc ? half : 0;

    struct traffic_tally *tally = (void *)(wave->tallies + unit->header->block_count);
    tally += op;
    uint64_t run = wave->tallies[block].waves + 1;
    if (tally->run != run)
        tally->before = tally->total;
    else if (tally->is_compiled && !wave->version)
        tally->total = tally->before;
    tally->run = run;
    tally->is_compiled = wave->version != NULL;
    traffic_add(&tally->total, it);
    return VERDICT_PERFORM;
}

const struct observer profiler = {.access = count_traffic};
