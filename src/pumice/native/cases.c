/* Under `pumice test` and the pytest plugin, what goes wrong is recorded for the running case.
 *
 * PUMICE_TEST names the runner's directory, whose files testing/monitor.py describes.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "gpu.h"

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

/* GoogleTest has no hook outside the program, but it prints these as a case or a suite begins or
 * ends. Kernels that are still queued belong to what came before, and so does all that has been
 * recorded by then. */
static void notice_boundary(const char *format)
{
    static const char *const tags[] = {"[ RUN      ] ", "[       OK ] ", "[  FAILED  ] ",
                                       "[  SKIPPED ] ", "[----------] "};
    if (!*directory || !format || *format != '[')
        return;
    int error = errno;
    for (size_t i = 0; i < LENGTH(tags); i++) {
        if (!strcmp(format, tags[i]) && test_file_size("boundaries") >= 0) {
            pumice_drain_case();
            printf("pumice: boundary %ld %ld\n", test_file_size("journal"),
                   test_file_size("inputs"));
        }
    }
    errno = error;
}

/* Its call to vprintf becomes one of these four, as the compiler and _FORTIFY_SOURCE have it. */
EXPORT int __vfprintf_chk(FILE *stream, int level, const char *format, va_list arguments);
EXPORT int __vprintf_chk(int level, const char *format, va_list arguments);
EXPORT int print_to_stdout(const char *format, va_list arguments) __asm__("vprintf");

EXPORT int vfprintf(FILE *stream, const char *format, va_list arguments)
{
    if (stream == stdout)
        notice_boundary(format);
    return REAL(vfprintf)(stream, format, arguments);
}

int __vfprintf_chk(FILE *stream, int level, const char *format, va_list arguments)
{
    if (stream == stdout)
        notice_boundary(format);
    return REAL(__vfprintf_chk)(stream, level, format, arguments);
}

int print_to_stdout(const char *format, va_list arguments)
{
    return vfprintf(stdout, format, arguments);
}

int __vprintf_chk(int level, const char *format, va_list arguments)
{
    return __vfprintf_chk(stdout, level, format, arguments);
}
