/* Starts HIP, and only then opens the library with its kernels. */
#include <dlfcn.h>

int main(int argc, char **argv)
{
    int (*start)(unsigned) = dlsym(dlopen("libamdhip64.so", RTLD_NOW), "hipInit");
    if (start(0))
        return 1;
    int (*run)(int, char **) = dlsym(dlopen("./libkernels.so", RTLD_NOW), "main");
    return run(argc, argv);
}
