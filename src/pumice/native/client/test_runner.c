/* Under `pumice test` and the pytest plugin, what goes wrong is recorded for the running case.
 *
 * PUMICE_TEST names the runner's directory, whose files testing/monitor.py describes.
 */
#include "client.h"

static char directory[PATH_MAX - NAME_MAX];
static _Atomic bool is_known;

/* For pytest, which may have loaded this library before it has a directory. */
EXPORT void pumice_test(const char *path)
{
    snprintf(directory, sizeof directory, "%s", path);
    is_known = true;
}

const char *test_directory(void)
{
    if (!is_known && environ) {
        const char *path = variable("PUMICE_TEST");
        if (path)
            pumice_test(path);
        is_known = true;
    }
    return directory;
}

/* Early, because a program may clear its environment. */
__attribute__((constructor)) static void find_test(void)
{
    test_directory();
}

static int open_test_file(const char *name, int flags)
{
    char path[PATH_MAX];
    if (!*test_directory())
        return NO_FILE;
    snprintf(path, sizeof path, "%s/%s", directory, name);
    return syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC);
}

long test_file_size(const char *name)
{
    int fd = open_test_file(name, O_RDONLY);
    if (fd < 0)
        return -1;
    long size = syscall(SYS_lseek, fd, 0, SEEK_END);
    syscall(SYS_close, fd);
    return size;
}

bool test_file_append(const char *name, const void *data, size_t size)
{
    int fd = open_test_file(name, O_WRONLY | O_APPEND);
    if (fd < 0)
        return false;
    bool is_whole = syscall(SYS_write, fd, data, size) == (long)size;
    syscall(SYS_close, fd);
    return is_whole;
}
