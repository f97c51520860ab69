/* The process's kernels and units by address, and how they are dropped when the code there changes.
 *
 * The runtime says only that some code has changed. That starts a new code epoch, and each entry is
 * then compared with memory at its next use, which needs no round trip to the driver.
 */
#include "code.h"

enum { BUCKETS = 4096 };

struct entry {
    struct jump_target target;
    struct entry *next;
};

/* Unmapping takes only the first, so that it never waits for a translation. */
LOCK(lock);
LOCK(loading);
static _Atomic uint32_t current_epoch = 1;
static _Atomic bool has_garbage;
static struct entry *entries[BUCKETS];
static struct loaded_kernel *_Atomic kernels[BUCKETS];
static struct unit *units;

static void forget_code(void)
{
    if (units) {
        memset(entries, 0, sizeof entries);
        memset(kernels, 0, sizeof kernels);
    }
    units = NULL;
}
AFTER_FORK(forget_code)

static size_t bucket(uint64_t address)
{
    return address * 0x9E3779B97F4A7C15 >> 52;
}

uint32_t code_epoch(void)
{
    return current_epoch;
}

void code_changed(void)
{
    current_epoch++;
}

void code_unmapped(uint64_t address, uint64_t size)
{
    HOLD(lock);
    for (struct unit *unit = units; unit; unit = unit->next) {
        if (!unit->is_stale && unit->key.address - address < size) {
            unit->is_stale = has_garbage = true;
            current_epoch++;
        }
    }
}

/* Through Linux, since a fault here would leave a lock held. */
bool code_is_unchanged(uint64_t address, const void *copy, size_t size)
{
    void *now = allocate(size);
    bool is_same = !copy_from_user(now, address, size) && !memcmp(now, copy, size);
    free(now);
    return is_same;
}

/* Each launch asks this, so it reads in place. */
static bool is_same_kernel(const struct loaded_kernel *loaded, const struct shader *shader)
{
    if (loaded->shader.wave_size || shader->wave_size)
        return !memcmp(&loaded->shader, shader, sizeof *shader);
    return are_mapped(loaded->address, loaded->address + sizeof loaded->descriptor - 1) &&
           !memcmp((void *)loaded->address, loaded->descriptor, sizeof loaded->descriptor);
}

static void *request(uint32_t kind, struct code_key key, struct shader shader, int *error)
{
    struct {
        struct code_key key;
        struct shader shader;
    } payload = {key, shader};
    struct message message = {kind, .length = sizeof key + sizeof shader};
    struct reply reply = ask_driver(CONNECTION_CODE, message, &payload);
    if (!(*error = reply.result))
        return reply.data;
    free(reply.data);
    return NULL;
}

struct loaded_kernel *code_look_up_kernel(uint64_t address, const struct shader *shader)
{
    struct loaded_kernel *loaded = kernels[bucket(address)];
    while (loaded && (loaded->address != address || loaded->pages != gpu_pages ||
                      !is_same_kernel(loaded, shader)))
        loaded = loaded->next;
    return loaded;
}

/* Only the loader's thread calls it. */
struct loaded_kernel *code_find_kernel(uint64_t address, const struct shader *shader,
                                       uint32_t gpu_id, int *error)
{
    struct loaded_kernel *loaded = code_look_up_kernel(address, shader);
    if (loaded)
        return loaded;
    *error = -EFAULT;
    struct code_key key = {address, gpu_id, .code_epoch = current_epoch};
    struct kernel *kernel =
        is_mapped(address) ? request(REQUEST_KERNEL, key, *shader, error) : NULL;
    if (!kernel)
        return NULL;
    loaded = allocate(sizeof *loaded);
    *loaded = (struct loaded_kernel){*kernel, address, gpu_pages, *shader,
                                     .next = kernels[bucket(address)]};
    memcpy(loaded->descriptor, (void *)address, sizeof loaded->descriptor);
    free(kernel);
    return kernels[bucket(address)] = loaded;
}

static bool is_current(struct unit *unit, uint32_t now)
{
    if (!unit->is_stale && unit->key.code_epoch != now) {
        unit->key.code_epoch = now;
        uint64_t start = unit->key.address + unit->header->code_offset;
        if (!is_mapped(start) || !code_is_unchanged(start, unit->code, unit->header->code_size))
            unit->is_stale = has_garbage = true;
    }
    return !unit->is_stale;
}

static bool look_up(struct code_key key, struct jump_target *target)
{
    HOLD(lock);
    struct entry *entry = entries[bucket(key.address)];
    while (entry && (memcmp(&entry->target.key, &key, offsetof(struct code_key, code_epoch)) ||
                     !is_current(entry->target.unit, key.code_epoch)))
        entry = entry->next;
    if (entry)
        *target = (struct jump_target){key, entry->target.unit, entry->target.block};
    return entry;
}

static void add_target(struct unit *unit, uint32_t block)
{
    struct entry *entry = allocate(sizeof *entry);
    entry->target = (struct jump_target){unit->key, unit, block};
    entry->target.key.address += unit->ops[unit->blocks[block].first].offset;
    entry->next = entries[bucket(entry->target.key.address)];
    entries[bucket(entry->target.key.address)] = entry;
}

static struct unit *load_unit(struct code_key key, int *error)
{
    *error = -EFAULT;
    struct unit_header *header =
        is_mapped(key.address) ? request(REQUEST_UNIT, key, (struct shader){0}, error) : NULL;
    if (!header)
        return NULL;
    void *code = allocate(header->code_size);
    if ((*error = copy_from_user(code, key.address + header->code_offset, header->code_size))) {
        free(code);
        free(header);
        return NULL;
    }
    struct unit *unit = allocate(sizeof *unit);
    *unit = (struct unit){key, header, .ops = (void *)(header + 1), .code = code};
    unit->blocks = (void *)(unit->ops + header->op_count);
    handlers_link(unit->ops, header->op_count);

    HOLD(lock);
    unit->next = units;
    units = unit;
    for (uint32_t block = 0; block < header->block_count; block++)
        if (block == header->entry_block || unit->blocks[block].is_return_point)
            add_target(unit, block);
    return unit;
}

static struct jump_target *cached(struct jump_cache *cache, uint64_t address)
{
    return &cache->targets[bucket(address) % LENGTH(cache->targets)];
}

const struct jump_target *code_look_up(struct jump_cache *cache, struct code_key key)
{
    key.code_epoch = current_epoch;
    struct jump_target *target = cached(cache, key.address);
    return !memcmp(&target->key, &key, sizeof key) || look_up(key, target) ? target : NULL;
}

const struct jump_target *code_find(struct jump_cache *cache, struct code_key key, int *error)
{
    HOLD(loading);
    key.code_epoch = current_epoch;
    struct jump_target *target = cached(cache, key.address);
    if (!look_up(key, target)) {
        struct unit *unit = load_unit(key, error);
        if (unit)
            *target = (struct jump_target){key, unit, unit->header->entry_block};
        else
            target = NULL;
    }
    return target;
}

static void collect_bucket(size_t i)
{
    for (struct entry **link = &entries[i], *entry; (entry = *link);) {
        if (entry->target.unit->is_stale) {
            *link = entry->next;
            free(entry);
        } else {
            link = &entry->next;
        }
    }
    for (struct loaded_kernel *_Atomic *link = &kernels[i], *loaded; (loaded = *link);) {
        if (!loaded->pages[loaded->address >> PAGE_BITS]) {
            *link = loaded->next;
            free(loaded);
        } else {
            link = &loaded->next;
        }
    }
}

void code_collect(void)
{
    if (!has_garbage)
        return;
    HOLD(lock);
    has_garbage = false;
    current_epoch++; /* which empties the workers' caches */
    for (size_t i = 0; i < BUCKETS; i++)
        collect_bucket(i);
    for (struct unit **link = &units, *unit; (unit = *link);) {
        if (unit->is_stale && variants_free(unit)) {
            *link = unit->next;
            free(unit->header);
            free(unit->code);
            free(unit);
        } else {
            link = &unit->next;
        }
    }
}
