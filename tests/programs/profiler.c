/* Preloaded, it makes ROCr pass over its tools, as AMD's build does beside a profiler unless
 * HSA_TOOLS_ROCPROFILER_V1_TOOLS is set. With STUBBORN set, that does not help. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

struct visit {
    int (*callback)(struct dl_phdr_info *, size_t, void *);
    void *data;
};

static int skip_tools(struct dl_phdr_info *library, size_t size, void *data)
{
    struct visit *visit = data;
    return strstr(library->dlpi_name, "libpumice") ? 0
                                                   : visit->callback(library, size, visit->data);
}

int dl_iterate_phdr(int (*callback)(struct dl_phdr_info *, size_t, void *), void *data)
{
    __typeof__(&dl_iterate_phdr) real = dlsym(RTLD_NEXT, "dl_iterate_phdr");
    Dl_info caller;
    if (!dladdr(callback, &caller) || !strstr(caller.dli_fname, "libhsa-runtime64") ||
        (atoi(getenv("HSA_TOOLS_ROCPROFILER_V1_TOOLS") ?: "0") && !getenv("STUBBORN")))
        return real(callback, data);
    return real(skip_tools, &(struct visit){callback, data});
}
