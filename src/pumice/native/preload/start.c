/* The one place that names every back end, kind of queue and tool, and fills in the core's tables.
 */
#include "cuda/cuda.h"
#include "preload.h"

static void start_client(void)
{
    pages_start();
    if (settings.uses_cuda)
        backend = cuda_backend;
}

/* Not a constructor, since another library's may come first. */
void start_library(void)
{
    static signal_handler *const handlers[] = {cuda_fetch, view_wait_for_move, wave_catch_fault,
                                               command_catch_fault, NULL};
    if (channel_handlers.obey)
        return;
    signal_handlers = handlers;
    resolve_import = find_import;
    channel_handlers.greeted = start_client;
    channel_handlers.obey = obey_order;
}

void start_tools(void)
{
    static const struct observer *const observers[] = {
        [TOOL_CHECK] = &checker,
        [TOOL_CHECK_LEAKS] = &checker,
        [TOOL_TRACE] = &tracer,
        [TOOL_PROFILE] = &profiler,
    };
    if (settings.tool && !observer.access)
        observer = *observers[settings.tool];
    if (settings.debugs && !observer.holds_back)
        debugger_attach();
    if (settings.tallies)
        observer.unit_entered = tallies_enter;
    if (settings.shuffles && !scheduler.delays)
        scheduler = shuffler;
}

void start_queue(uint32_t id, const struct queue_setup *setup)
{
    const struct queue_ops *const kinds[] = {
        [QUEUE_AQL] = settings.uses_cuda ? cuda_queue() : &aql_queue,
        [QUEUE_SDMA] = &sdma_queue,
        [QUEUE_PM4] = &pm4_queue,
    };
    start_tools();
    queue_start(id, setup, kinds[setup->kind]);
}

/* For the Python runtime, which may load code before it has a queue. */
EXPORT void pumice_code_loaded(void)
{
    start_tools();
    tools_code_loaded();
}

/* For the Python runtime, whose own copies would fault VRAM in piece by piece. */
EXPORT void pumice_copy(void *to, const void *from, size_t size)
{
    if (!IF_SET(backend.copy, to, from, size))
        memmove(to, from, size);
}

EXPORT void pumice_lend_cuda_memory(const struct extent *ranges, size_t count)
{
    cuda_lend(ranges, count);
}

EXPORT int pumice_uses_cuda(void)
{
    return settings.uses_cuda;
}
