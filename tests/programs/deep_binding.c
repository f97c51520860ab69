// Counts the GPUs in the constructor of a library that it opens with RTLD_DEEPBIND. With -DLIBRARY,
// it is that library.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

#ifdef LIBRARY
int hipGetDeviceCount(int *count);

static int early_count;

const char *owner(void)
{
    return "library";
}

__attribute__((constructor)) static void count_early(void)
{
    hipGetDeviceCount(&early_count);
}

void describe(void)
{
    printf("%d GPUs, and the %s's own function\n", early_count, owner());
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
