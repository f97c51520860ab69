// The process's first realloc is dlerror's own, in the middle of which dlsym must not be called.
#include <dlfcn.h>
#include <stdio.h>

int main(void)
{
    for (int round = 0; round < 2; round++)
        if (!dlopen("libabsent.so", RTLD_NOW))
            puts(dlerror());
}
