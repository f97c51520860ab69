/* When a unit is worth compiling, and the thread that waits for it while the first tier runs on. */
#include "code.h"

enum {
    /* Compile once the first tier has used about as much time as compiling will. */
    HEAT_PER_INSTRUCTION = 10000,
    LEAST_HEAT = 2000000,
    /* Compile again if the first tier, some ten times slower, takes a tenth of the time. */
    WORK_PER_HEAT = 100,
};

const struct layout no_layout;

LOCK(lock);
LOCK(waiting_lock);
static struct variant *waiting;
static struct eventcount wanted;
static bool has_thread;

static void forget_compiler(void)
{
    waiting = NULL;
    has_thread = false;
}
AFTER_FORK(forget_compiler)

static size_t profile_size(const struct unit_header *header)
{
    return sizeof(struct block_profile) * header->block_count + sizeof(uint32_t) * header->op_count;
}

static void restart_profile(struct variant *variant)
{
    memset(variant->blocks, 0, profile_size(variant->unit->header));
    variant->heat = variant->work = 0;
}

static void install(struct variant *variant, struct version_header *header)
{
    struct version *version = allocate(sizeof *version);
    version->header = header;
    version->starts_plainly = header->starts_plainly;
    version->entries = (void *)(header + 1);
    version->facts = (void *)(version->entries + variant->unit->header->block_count);
    const struct blob *blob = (void *)(version->facts + header->fact_count);
    version->run = blob_load(blob);
    version->code_size = blob->code_size;
    version->previous = variant->version;
    variant->version = version;
}

static void request_version(struct variant *variant, bool is_hot)
{
    const struct unit *unit = variant->unit;
    size_t counts = profile_size(unit->header);
    struct message request = {REQUEST_VERSION,
                              .length = sizeof(struct profile) + counts + unit->header->code_size};
    struct profile *profile = allocate(request.length);
    *profile = (struct profile){unit->key, *unit->header, variant->layout, is_hot};
    memcpy(mempcpy(profile + 1, variant->blocks, counts), unit->code, unit->header->code_size);
    struct reply reply =
        ask_driver(is_hot ? CONNECTION_COMPILER : CONNECTION_CODE, request, profile);
    free(profile);
    if (reply.length)
        install(variant, reply.data);
    else
        free(reply.data);
    restart_profile(variant);
    if (is_hot)
        variant->threshold *= reply.length ? 2 : 16;
}

static void compile_waiting(void *unused)
{
    (void)unused;
    for (;;) {
        uint32_t seen = wanted.count;
        pthread_mutex_lock(&waiting_lock);
        struct variant *variant = waiting;
        if (variant)
            waiting = variant->next_to_compile;
        pthread_mutex_unlock(&waiting_lock);
        if (variant) {
            request_version(variant, true);
            variant->is_compiling = false;
        } else {
            eventcount_await(&wanted, seen, 0);
        }
    }
}

void variant_heat(struct variant *variant, uint32_t instructions)
{
    if (settings.tier != TIER_AUTO || variant->is_compiling ||
        (variant->heat += instructions) < variant->threshold)
        return;
    if (variant->work / WORK_PER_HEAT > variant->heat) {
        restart_profile(variant);
        return;
    }
    if (atomic_exchange(&variant->is_compiling, true))
        return;
    pthread_mutex_lock(&waiting_lock);
    variant->next_to_compile = waiting; /* the newest first: older ones may have finished */
    waiting = variant;
    if (!has_thread)
        start_thread("pumice-compile", compile_waiting, NULL);
    has_thread = true;
    pthread_mutex_unlock(&waiting_lock);
    eventcount_advance(&wanted);
}

struct variant *variant_look_up(struct unit *unit, const struct layout *layout)
{
    struct variant *variant = unit->variants;
    while (variant && (variant->layout.count != layout->count ||
                       (layout->count && memcmp(&variant->layout, layout, sizeof *layout))))
        variant = variant->next;
    return variant;
}

struct variant *variant_find(struct unit *unit, const struct layout *layout)
{
    struct variant *variant = variant_look_up(unit, layout);
    if (variant)
        return variant;
    HOLD(lock);
    if (!(variant = variant_look_up(unit, layout))) {
        if (!(variant = aligned_alloc(alignof(struct variant), sizeof *variant)))
            fatal("out of memory");
        *variant = (struct variant){unit, .layout = *layout, .next = unit->variants};
        variant->blocks = allocate(profile_size(unit->header));
        variant->guard_failures = (void *)(variant->blocks + unit->header->block_count);
        variant->threshold = LEAST_HEAT + (uint64_t)HEAT_PER_INSTRUCTION * unit->header->op_count;
        if (settings.tier != TIER_THREADED)
            request_version(variant, false);
        unit->variants = variant;
    }
    return variant;
}

bool variants_free(struct unit *unit)
{
    for (struct variant *variant; (variant = unit->variants);) {
        if (variant->is_compiling)
            return false;
        for (struct version *version = variant->version, *previous; version; version = previous) {
            previous = version->previous;
            munmap(version->run, version->code_size);
            free(version->header);
            free(version);
        }
        unit->variants = variant->next;
        free(variant->blocks);
        free(variant);
    }
    return true;
}
