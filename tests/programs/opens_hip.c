/* Uses HIP without being linked to it, and clears memory that it has freed. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
#include <stdio.h>

int main(void)
{
    if (dlsym(RTLD_DEFAULT, "hipMalloc"))
        return puts("HIP seems to be there before it is opened");
    void *hip = dlopen("libamdhip64.so", RTLD_NOW | RTLD_LOCAL), *stream = NULL, *memory;
    int (*allocate)(void **, size_t, void *) = dlsym(hip, "hipMallocAsync");
    int (*release)(void *, void *) = dlsym(hip, "hipFreeAsync");
    int (*clear)(void *, int, size_t, void *) = dlsym(hip, "hipMemsetAsync");
    return allocate(&memory, 1000, stream) || clear(memory, 0, 1000, stream) ||
           release(memory, stream) || clear(memory, 0, 1000, stream);
}
