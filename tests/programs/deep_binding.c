// Counts the GPUs through a library that it opens with RTLD_DEEPBIND. With -DLIBRARY, it is that
// one.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

#ifdef LIBRARY
int hipGetDeviceCount(int *count);

const char *owner(void)
{
    return "library";
}

void describe(void)
{
    int count = 0;
    hipGetDeviceCount(&count);
    printf("%d GPUs, and the %s's own function\n", count, owner());
}
#else
const char *owner(void)
{
    return "program";
}

int main(int count, char **arguments)
{
    if (dlopen("libabsent.so", RTLD_NOW | RTLD_DEEPBIND) || !dlerror())
        return 1;
    void *library = dlopen(arguments[count - 1], RTLD_LAZY | RTLD_DEEPBIND);
    ((void (*)(void))dlsym(library, "describe"))();
}
#endif
