/* When a unit is worth compiling, and the threads that wait for it while the first tier runs on. */
#include "code.h"

enum {
    /* Compile once the first tier has used about as much time as compiling will. */
    HEAT_PER_INSTRUCTION = 10000,
    LEAST_HEAT = 2000000,
    /* Compile again if the first tier, some ten times slower, takes a tenth of the time. */
    WORK_PER_HEAT = 100,
};

const struct layout no_layout;
_Atomic uint32_t compilations;

LOCK(lock);
LOCK(waiting_lock);
static struct variant *waiting;
static struct eventcount wanted;
static uint32_t threads, idle_threads;

static void forget_compiler(void)
{
    waiting = NULL;
    compilations = threads = idle_threads = 0;
}
AFTER_FORK(forget_compiler)

static size_t profile_size(const struct unit_header *header)
{
    return sizeof(struct block_profile) * header->block_count +
           sizeof(uint32_t) * (header->op_count + UNIT_GUARDS);
}

static void restart_profile(struct variant *variant)
{
    memset(variant->blocks, 0, profile_size(variant->unit->header));
    variant->heat = variant->work = variant->threshold = 0;
}

static void install(struct variant *variant, struct version_header *header, const void *end)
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
    variant_install_traces(variant, (char *)header + header->size, end);
}

static void request_version(struct variant *variant, enum connection connection, uint32_t heat)
{
    const struct unit *unit = variant->unit;
    size_t counts = profile_size(unit->header);
    struct message request = {REQUEST_VERSION,
                              .length = sizeof(struct profile) + counts + unit->header->code_size};
    struct profile *profile = allocate(request.length);
    *profile = (struct profile){unit->key, *unit->header, variant->layout, heat};
    memcpy(mempcpy(profile + 1, variant->blocks, counts), unit->code, unit->header->code_size);
    struct reply reply = ask_driver(connection, request, profile);
    free(profile);
    if (reply.length)
        install(variant, reply.data, reply.data + reply.length);
    else
        free(reply.data);
    if (heat == HEAT_HOT)
        variant->patience *= reply.length ? 2 : 16;
    if (heat == HEAT_HOT || reply.length)
        restart_profile(variant);
}

/* Only the blocks that have run are compiled. */
static uint64_t heat_to_compile(struct variant *variant)
{
    const struct unit *unit = variant->unit;
    uint64_t length = 0;
    for (uint32_t n = 0; n < unit->header->block_count; n++)
        length += variant->blocks[n].runs ? unit->blocks[n].count : 0;
    variant->length = MAX(variant->length, length);
    return variant->patience * (LEAST_HEAT + HEAT_PER_INSTRUCTION * variant->length);
}

static void request_next_version(struct variant *variant, enum connection connection)
{
    bool is_hot = variant->heat >= heat_to_compile(variant);
    request_version(variant, connection, is_hot ? HEAT_HOT : HEAT_WARM);
}

static void compile_waiting(void *connection)
{
    for (bool is_idle = false;;) {
        uint32_t seen = wanted.count;
        pthread_mutex_lock(&waiting_lock);
        struct variant *variant = waiting;
        if (variant)
            waiting = variant->next_to_compile;
        idle_threads += !variant - is_idle;
        is_idle = !variant;
        pthread_mutex_unlock(&waiting_lock);
        if (variant) {
            compilations++;
            variant->request(variant, (uintptr_t)connection);
            compilations--;
            variant->is_compiling = false;
        } else {
            eventcount_await(&wanted, seen, 0);
        }
    }
}

/* Whether it is hot, or with no version yet has come a step nearer to that. */
static bool is_due(struct variant *variant)
{
    uint64_t hot = heat_to_compile(variant), step = variant->version ? hot : hot / WARM_STEPS;
    variant->threshold = MIN((variant->heat / step + 1) * step, hot);
    return variant->heat >= step;
}

void variant_heat(struct variant *variant, uint32_t instructions)
{
    if (settings.tier != TIER_AUTO || variant->is_compiling ||
        (variant->heat += instructions) < variant->threshold || !is_due(variant))
        return;
    if (variant->work / WORK_PER_HEAT > variant->heat) {
        restart_profile(variant);
        return;
    }
    if (!atomic_exchange(&variant->is_compiling, true))
        variant_compile_later(variant, request_next_version);
}

void variant_compile_later(struct variant *variant, code_request *request)
{
    variant->request = request;
    pthread_mutex_lock(&waiting_lock);
    variant->next_to_compile = waiting; /* the newest first: older ones may have finished */
    waiting = variant;
    uintptr_t connection = CONNECTION_COMPILER + threads;
    if (!idle_threads && threads < MAX(settings.threads - 1, 1) && connection < CONNECTIONS) {
        start_thread("pumice-compile", compile_waiting, (void *)connection);
        threads++;
    }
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
        *variant = (struct variant){unit, .layout = *layout, .next = unit->variants, .patience = 1};
        variant->blocks = allocate(profile_size(unit->header));
        variant->guard_failures = (void *)(variant->blocks + unit->header->block_count);
        if (settings.tier == TIER_AUTO || settings.tier == TIER_COMPILED)
            request_version(variant, CONNECTION_CODE, HEAT_COLD);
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
        for (uint32_t n = 0; n < variant->trace_count; n++) {
            const struct workgroup_trace *trace = &variant->traces[n];
            munmap(trace->run, ((struct blob *)(trace->header + 1))->code_size);
            free(trace->header);
        }
        unit->variants = variant->next;
        free(variant->paths);
        free(variant->blocks);
        free(variant);
    }
    return true;
}
