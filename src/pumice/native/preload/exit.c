/* The ways out of a process that run no handlers. */
#include "preload.h"

/* dlsym is not safe after fork. */
static void (*real_exit)(int);

__attribute__((constructor)) static void find_exit(void)
{
    real_exit = REAL(_exit);
}

/* A forked child, such as one of Python's multiprocessing, ends this way. */
EXPORT void _exit(int status)
{
    drain_at_last();
    (real_exit ?: exit_now)(status);
    __builtin_unreachable();
}

EXPORT void _Exit(int status)
{
    _exit(status);
}
