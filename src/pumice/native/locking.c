/* Without shared virtual memory, as in ROCm 5.2 or with HSA_USE_SVM=0, the thunk gives locked host
 * memory a second address for the GPU. Here the GPU sees it at the first, so that is handed out. */
#include "shim.h"

static void *find_in_runtime(const char *name)
{
    void *library = dlopen("libhsa-runtime64.so.1", RTLD_LAZY | RTLD_NOLOAD);
    void *function = dlsym(library ?: RTLD_NEXT, name);
    if (library)
        dlclose(library);
    if (!function)
        fatal("%s was called, but the HSA runtime is not loaded", name);
    return function;
}

#define HIDDEN_BY(name) ((__typeof__(&name))find_in_runtime(#name))

static int in_place(int status, void *host, void **place)
{
    if (!status && settings.process)
        *place = host;
    return status;
}

EXPORT int hsa_amd_memory_lock(void *host, size_t size, void *agents, int count, void **place)
{
    return in_place(HIDDEN_BY(hsa_amd_memory_lock)(host, size, agents, count, place), host, place);
}

EXPORT int hsa_amd_memory_lock_to_pool(void *host, size_t size, void *agents, int count,
                                       uint64_t pool, uint32_t flags, void **place)
{
    int status =
        HIDDEN_BY(hsa_amd_memory_lock_to_pool)(host, size, agents, count, pool, flags, place);
    return in_place(status, host, place);
}
