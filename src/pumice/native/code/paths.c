/* When the paths of a variant's workgroups are recorded, and asking for a trace of them. */
#include "code.h"

/* Each time that no new trace comes of it, twice as many workgroups go by before the next. */
static void wait_longer(struct variant *variant)
{
    free(variant->paths);
    variant->paths = NULL;
    variant->sampled_from = 2 * MIN(variant->untraced, UINT32_MAX / 2);
}

bool variant_wants_path(struct variant *variant)
{
    bool is_watched = settings.tool || settings.shuffles || settings.tallies || settings.debugs;
    if (is_watched || variant->trace_count == MOST_TRACES)
        return false;
    bool is_hot = settings.tier == TIER_TRACED || (settings.tier == TIER_AUTO && variant->version);
    return is_hot && ++variant->untraced > variant->sampled_from && !variant->is_compiling;
}

static void keep_path(struct variant *variant, const struct path *path,
                      const uint32_t shape[SHAPE_WORDS], const struct wave_ids *ids)
{
    const struct unit *unit = variant->unit;
    if (!variant->paths)
        variant->paths = allocate(sizeof *variant->paths + unit->header->code_size);
    struct trace_request *request = variant->paths;
    if (memcmp(variant->path_shape, shape, sizeof variant->path_shape))
        request->path_count = 0;
    memcpy(variant->path_shape, shape, sizeof variant->path_shape);
    memcpy(request->ids, ids, sizeof request->ids);
    request->paths[request->path_count++] = *path;
}

/* A trace whose guards on values fail leaves workgroups that have its own path. */
static bool is_new(const struct variant *variant, struct reply reply)
{
    for (uint32_t n = 0; reply.length && n < variant->trace_count; n++) {
        const struct workgroup_trace *old = &variant->traces[n];
        if (old->size == reply.length && !memcmp(old->blob, reply.data, reply.length) &&
            !memcmp(old->shape, variant->path_shape, sizeof old->shape))
            return false;
    }
    return reply.length;
}

static void request_trace(struct variant *variant, enum connection connection)
{
    const struct unit *unit = variant->unit;
    struct trace_request *paths = variant->paths;
    paths->key = unit->key;
    paths->unit = *unit->header;
    paths->layout = variant->layout;
    uint32_t untraced = variant->untraced;
    paths->untraced = MIN(untraced - variant->asked_at, UINT32_MAX / SAMPLE_STEP) * SAMPLE_STEP;
    variant->asked_at = untraced;
    memcpy(paths + 1, unit->code, unit->header->code_size);
    struct message request = {REQUEST_TRACE, .length = sizeof *paths + unit->header->code_size};
    struct reply reply = ask_driver(connection, request, paths);
    if (is_new(variant, reply)) {
        struct workgroup_trace *trace = &variant->traces[variant->trace_count];
        trace->run = blob_load(trace->blob = reply.data);
        trace->size = reply.length;
        memcpy(trace->shape, variant->path_shape, sizeof trace->shape);
        variant->trace_count++;
        variant->untraced = variant->asked_at = 0;
    } else {
        free(reply.data);
    }
    wait_longer(variant);
}

void variant_add_path(struct variant *variant, const struct path *path,
                      const uint32_t shape[SHAPE_WORDS], const struct wave_ids *ids)
{
    if (atomic_exchange(&variant->is_compiling, true))
        return;
    if (!path->length || variant->trace_count == MOST_TRACES) {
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
