/* For `pumice test --resume`: the files and variables that a process uses.
 *
 * A record is a letter of `enum use`, a path or a name, and a zero. These functions also run inside
 * allocators and after vfork, so they neither allocate nor lock.
 */
#include <link.h>
#include <sys/auxv.h>

#include "preload.h"

static bool is_wanted(void)
{
    static _Atomic enum { UNKNOWN, NO, YES } answer;
    if (!*test_directory())
        return false;
    if (!answer) {
        int error = errno;
        answer = test_file_size("inputs") < 0 ? NO : YES;
        errno = error;
    }
    return answer == YES;
}

/* Some libraries read a variable in every call. */
static bool is_recent(const char *record)
{
    static _Atomic uint64_t hashes[4096];
    uint64_t hash = 0xCBF29CE484222325; /* FNV-1a */
    while (*record)
        hash = (hash ^ (uint8_t)*record++) * 0x100000001B3;
    return atomic_exchange(&hashes[hash % LENGTH(hashes)], hash) == hash;
}

void note_use(enum use use, int at, const char *name)
{
    if (!name || !*name || !is_wanted())
        return;
    int error = errno;
    char record[PATH_MAX + 2] = {use};
    size_t length = 1;
    if (use != USE_VARIABLE && *name != '/') {
        char link[32] = "/proc/self/cwd";
        if (at != AT_FDCWD)
            snprintf(link, sizeof link, "/proc/self/fd/%d", at);
        long base = syscall(SYS_readlinkat, AT_FDCWD, link, record + 1, PATH_MAX - 1);
        length += MAX(base, 0);
        record[length++] = '/';
    }
    snprintf(record + length, sizeof record - length, "%s", name);
    if (!is_recent(record))
        test_file_append("inputs", record, strlen(record) + 1);
    errno = error;
}

static int note_library(struct dl_phdr_info *library, size_t size, void *unused)
{
    (void)size, (void)unused;
    char program[PATH_MAX] = "";
    if (!*library->dlpi_name)
        syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", program, sizeof program - 1);
    const char *path = *program ? program : library->dlpi_name;
    if (strchr(path, '/') && path != preloaded_path()) /* the vDSO is no file */
        note_use(USE_CODE, AT_FDCWD, path);
    return 0;
}

__attribute__((constructor)) static void note_libraries(void)
{
    if (is_wanted())
        dl_iterate_phdr(note_library, NULL);
}

/* The loader opens its files past libc, and a wrapper that outlasts dlopen would lose the caller's
 * search path. But the _init of every library calls this hook, which is gprof's, if it exists. */
EXPORT void __gmon_start__(void)
{
    bind_before_constructors();
    note_libraries();
}

EXPORT char *getenv(const char *name)
{
    note_use(USE_VARIABLE, AT_FDCWD, name);
    return variable(name);
}

EXPORT char *secure_getenv(const char *name)
{
    return getauxval(AT_SECURE) ? NULL : getenv(name);
}

EXPORT int chroot(const char *path)
{
    note_use(USE_ROOT, AT_FDCWD, path);
    return REAL(chroot)(path);
}
