/* A variant's workgroup traces: when paths are recorded for them, and asking for one. */
#include "code.h"

static bool has_room(const struct variant *variant)
{
    return variant->trace_count < MOST_TRACES;
}

/* A trace whose guards on values fail leaves workgroups that have its own path. */
static bool is_new(const struct variant *variant, const struct trace_header *header)
{
    for (uint32_t n = 0; n < variant->trace_count; n++) {
        const struct trace_header *old = variant->traces[n].header;
        if (old->size == header->size && !memcmp(old, header, header->size))
            return false;
    }
    return true;
}

void variant_install_traces(struct variant *variant, const void *data, const void *end)
{
    for (const struct trace_header *header; data < end; data += header->size) {
        header = data;
        if (!has_room(variant) || !is_new(variant, header))
            continue;
        variant->traces[variant->trace_count] = (struct workgroup_trace){
            blob_load((void *)(header + 1)), memcpy(allocate(header->size), header, header->size)};
        variant->trace_count++;
        variant->untraced = variant->asked_at = 0;
    }
}

/* Each time that no new trace comes of it, twice as many workgroups go by before the next. */
static void wait_longer(struct variant *variant)
{
    free(variant->paths);
    variant->paths = NULL;
    variant->sampled_from = 2 * MIN(variant->untraced, UINT32_MAX / 2);
}

static void request_trace(struct variant *variant, enum connection connection)
{
    const struct unit *unit = variant->unit;
    struct trace_request *paths = variant->paths;
    uint32_t untraced = variant->untraced;
    paths->key = unit->key;
    paths->unit = *unit->header;
    paths->layout = variant->layout;
    paths->untraced = MIN(untraced - variant->asked_at, UINT32_MAX / SAMPLE_STEP) * SAMPLE_STEP;
    variant->asked_at = untraced;
    memcpy(paths + 1, unit->code, unit->header->code_size);
    struct message request = {REQUEST_TRACE, .length = sizeof *paths + unit->header->code_size};
    struct reply reply = ask_driver(connection, request, paths);
    if (reply.length)
        variant_install_traces(variant, reply.data, reply.data + reply.length);
    free(reply.data);
    wait_longer(variant);
}

bool variant_wants_path(struct variant *variant)
{
    bool is_hot = settings.tier == TIER_TRACED || (settings.tier == TIER_AUTO && variant->version);
    return is_hot && has_room(variant) && ++variant->untraced > variant->sampled_from &&
           !variant->is_compiling;
}

static void keep_path(struct variant *variant, const struct path *path,
                      const uint32_t shape[SHAPE_WORDS], const struct wave_ids *ids)
{
    if (!variant->paths)
        variant->paths = allocate(sizeof *variant->paths + variant->unit->header->code_size);
    struct trace_request *request = variant->paths;
    if (memcmp(request->shape, shape, sizeof request->shape))
        request->path_count = 0;
    memcpy(request->shape, shape, sizeof request->shape);
    memcpy(request->ids, ids, sizeof request->ids);
    request->paths[request->path_count++] = *path;
}

void variant_add_path(struct variant *variant, const struct path *path,
                      const uint32_t shape[SHAPE_WORDS], const struct wave_ids *ids)
{
    if (atomic_exchange(&variant->is_compiling, true))
        return;
    if (!path->length) {
        wait_longer(variant);
    } else {
        keep_path(variant, path, shape, ids);
        if (variant->paths->path_count == PATH_SAMPLES) {
            variant_compile_later(variant, request_trace);
            return;
        }
        if (settings.tier == TIER_TRACED)
            request_trace(variant, CONNECTION_CODE);
    }
    variant->is_compiling = false;
}
