/* The ways out of a process. */
#include <sys/stat.h>

#include "preload.h"

/* dlsym is not safe after fork. */
static void (*real_exit)(int);

/* ROCm 7 does not abort at a fault, and a program that checks no error then seems to succeed. Any
 * other status is its parent's to judge, and under a test runner so is the fault. */
static void note_ignored_fault(int status, void *unused)
{
    (void)unused;
    char path[PATH_MAX];
    if (status & 0xFF || !drain_has_fault() || !has_hsa_runtime() || *test_directory())
        return;
    snprintf(path, sizeof path, "%s/ignored-fault", driver_directory());
    syscall(SYS_mknodat, AT_FDCWD, path, S_IFREG | 0600, 0);
}

/* The first handler runs last, when the queues have run dry. */
__attribute__((constructor)) static void prepare_exit(void)
{
    real_exit = REAL(_exit);
    if (is_preloaded())
        on_exit(note_ignored_fault, NULL);
}

/* A forked child, such as one of Python's multiprocessing, ends this way, with no handlers. */
EXPORT void _exit(int status)
{
    drain_at_last();
    note_ignored_fault(status, NULL);
    (real_exit ?: exit_now)(status);
    __builtin_unreachable();
}

EXPORT void _Exit(int status)
{
    _exit(status);
}
