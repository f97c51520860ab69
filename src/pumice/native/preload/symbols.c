/* dlsym. A program that asks a library's own handle for a function that we hide gets ours. */
#include <gnu/lib-names.h>

#include "preload.h"

static void *loaded(void *_Atomic *handle, const char *path)
{
    return *handle = *handle ?: dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
}

void *own_library(void)
{
    static void *_Atomic handle;
    return loaded(&handle, preloaded_path());
}

/* As ctypes.CDLL("libc.so.6") does. A library that stands between us and libc may ask in the same
 * way, and must not be sent back here. */
__attribute__((noinline)) static void *symbol_in(void *library, const char *name)
{
    static void *_Atomic libc;
    if (!strcmp(name, "PyInit_memory"))
        python_notice_cupy();
    void *found = real_dlsym(library, name);
    if (!found || !is_preloaded())
        return found;
    if (found == real_dlsym(loaded(&libc, LIBC_SO), name) && found == real_dlsym(RTLD_NEXT, name))
        found = real_dlsym(own_library(), name) ?: found;
    dlerror();
    return found;
}

/* libc takes the caller from the return address. A sanitizer calls this before strcmp works. */
EXPORT void *dlsym(void *library, const char *name)
{
    if (library != RTLD_NEXT && hip_is_wrapped(name))
        return hip_symbol(library, name);
    if (library != RTLD_NEXT && library != RTLD_DEFAULT)
        return symbol_in(library, name);
    __attribute__((musttail)) return libc_dlsym()(library, name);
}
