/* As a library it has an answer. As a program it succeeds if that of a library is ANSWER, or 42. */
#ifdef VALUE
int answer(void)
{
    return VALUE;
}
#else
#include <dlfcn.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    void *library = dlopen(argv[argc - 1], RTLD_NOW);
    int answer = ((int (*)(void))dlsym(library, "answer"))();
    dlclose(library);
    return answer != atoi(getenv("ANSWER") ?: "42");
}
#endif
