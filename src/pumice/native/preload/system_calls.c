/* libc's `syscall`. A call that concerns the GPU goes to the function that stands for it here. */
#include <sys/ioctl.h>

#include "paths.h"

static bool is_ours(long at, long path)
{
    const char *text = (char *)path;
    return text && (*text ? REDIRECTED_AT(at, text) != text : node_of(at));
}

/* An allocator may be the caller before dlsym can work. */
static __typeof__(&system_call) real_syscall = system_call;

__attribute__((constructor)) static void find_syscall(void)
{
    real_syscall = dlsym(RTLD_NEXT, "syscall");
}

/* Whether the call has been made. It has its own frame, so that the caller can make a tail call. */
__attribute__((noinline)) static bool divert(long number, long a, long b, long c, long d, long e,
                                             long f, long *result)
{
#define DIVERT(name, condition, call)                                                              \
    case name:                                                                                     \
        return (condition) && (*result = (long)(call), true)
    switch (number) {
        DIVERT(SYS_open, is_ours(AT_FDCWD, a), open((char *)a, b, c));
        DIVERT(SYS_openat, is_ours(a, b), openat(a, (char *)b, c, d));
        DIVERT(SYS_stat, is_ours(AT_FDCWD, a), stat((char *)a, (void *)b));
        DIVERT(SYS_lstat, is_ours(AT_FDCWD, a), lstat((char *)a, (void *)b));
        DIVERT(SYS_fstat, node_of(a), fstat(a, (void *)b));
        DIVERT(SYS_newfstatat, is_ours(a, b), fstatat(a, (char *)b, (void *)c, d));
        DIVERT(SYS_statx, is_ours(a, b), statx(a, (char *)b, c, d, (void *)e));
        DIVERT(SYS_access, is_ours(AT_FDCWD, a), access((char *)a, b));
        DIVERT(SYS_faccessat, is_ours(a, b), faccessat(a, (char *)b, c, 0));
        DIVERT(SYS_faccessat2, is_ours(a, b), faccessat(a, (char *)b, c, d));
        DIVERT(SYS_readlink, is_ours(AT_FDCWD, a), readlink((char *)a, (char *)b, c));
        DIVERT(SYS_readlinkat, is_ours(a, b), readlinkat(a, (char *)b, (char *)c, d));
        DIVERT(SYS_chdir, is_ours(AT_FDCWD, a), chdir((char *)a));
        DIVERT(SYS_ioctl, node_of(a), ioctl(a, b, c));
        DIVERT(SYS_mmap, !(d & MAP_ANONYMOUS) && node_of(e), mmap((void *)a, b, c, d, e, f));
    }
    if (number == SYS_munmap && a % PAGE == 0)
        unmapped_note(a, b);
    return false;
}

/* With fixed arguments for the tail call, without which vfork and clone could not return. */
EXPORT __typeof__(system_call) diverting_syscall __asm__("syscall");
long diverting_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    long result;
    if (divert(number, a, b, c, d, e, f, &result))
        return result;
    __attribute__((musttail)) return real_syscall(number, a, b, c, d, e, f);
}
