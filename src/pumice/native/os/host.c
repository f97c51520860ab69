/* Memory, time and threads, and the end of the process when Pumice cannot go on. */
#include <fenv.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/uio.h>

#include "os.h"

struct backend backend;

static void forget_backend(void)
{
    backend = (struct backend){0};
}
AFTER_FORK(forget_backend)

void fatal(const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    dprintf(STDERR_FILENO, "pumice: %s\n", text);
    exit_now(OWN_FAILURE);
}

long system_call(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    if (number >= 0 || number < -4095)
        return number;
    errno = -number;
    return -1;
}

__typeof__(&dlsym) libc_dlsym(void)
{
    static void *_Atomic found;
    return found = found ?: dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
}

/* No tail call, since libc takes the caller from the return address. */
__attribute__((disable_tail_calls)) void *real_dlsym(void *library, const char *name)
{
    return libc_dlsym()(library, name);
}

void exit_now(int status)
{
    for (;;)
        syscall(SYS_exit_group, status);
}

void *allocate(size_t size)
{
    void *memory = calloc(1, size ? size : 1);
    if (!memory)
        fatal("out of memory");
    return memory;
}

void *reserve_pages(size_t size, int protection)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *memory = mmap(NULL, size, protection, flags, -1, 0);
    if (memory == MAP_FAILED)
        fatal("cannot map %zu bytes (%s); is `ulimit -v` set?", size, strerror(errno));
    return memory;
}

void *map_pages(size_t size)
{
    return reserve_pages(size, PROT_READ | PROT_WRITE);
}

/* Linux checks the application's pointers for us, unless a sandbox forbids the call. */
static int copy_user(__typeof__(&process_vm_readv) copy, void *ours, uint64_t theirs, size_t size)
{
    struct iovec local = {ours, size}, remote = {(void *)theirs, size};
    ssize_t copied = size ? copy(getpid(), &local, 1, &remote, 1, 0) : 0;
    if (copied >= 0 || errno == EFAULT)
        return copied == (ssize_t)size ? 0 : -EFAULT;
    if (!theirs)
        return -EFAULT;
    if (copy == process_vm_readv)
        memcpy(ours, remote.iov_base, size);
    else
        memcpy(remote.iov_base, ours, size);
    return 0;
}

int copy_from_user(void *to, uint64_t from, size_t size)
{
    return IF_SET(backend.copy, to, (void *)from, size)
               ? 0
               : copy_user(process_vm_readv, to, from, size);
}

int copy_to_user(uint64_t to, const void *from, size_t size)
{
    return IF_SET(backend.copy, (void *)to, from, size)
               ? 0
               : copy_user(process_vm_writev, (void *)from, to, size);
}

/* libc's getenv is out of reach, since dlsym may call an allocator that is asking. */
char *variable(const char *name)
{
    for (char **each = environ; each && *each && *name; each++) {
        size_t same = 0;
        while (name[same] && name[same] == (*each)[same])
            same++;
        if (!name[same] && (*each)[same] == '=')
            return *each + same + 1;
    }
    return NULL;
}

uint64_t nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (uint64_t)now.tv_sec * SECOND + now.tv_nsec;
}

uint64_t gpu_clock(void)
{
    return nanoseconds() / 10;
}

struct start {
    const char *name;
    void (*run)(void *);
    void *argument;
};

static void *begin_thread(void *argument)
{
    struct start start = *(struct start *)argument;
    free(argument);
    pthread_setname_np(pthread_self(), start.name);
    fesetenv(FE_DFL_ENV);
    __builtin_ia32_ldmxcsr(0x1F80); /* older libcs leave flush-to-zero as it was */
    start.run(start.argument);
    return NULL;
}

void start_thread(const char *name, void (*run)(void *), void *argument)
{
    struct start *start = allocate(sizeof *start);
    *start = (struct start){name, run, argument};
    sigset_t blocked, old;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &old);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, 8 << 20);
    pthread_t thread;
    int error = pthread_create(&thread, &attributes, begin_thread, start);
    if (error)
        fatal("cannot start a thread (%s); try fewer --threads, or raise `ulimit -u` and `-v`",
              strerror(error));
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
}

/* On a busy machine each yield loses a whole time slice, where a sleeper would be woken at once. */
bool give_way(void)
{
    static _Atomic uint64_t crowded_until;
    uint64_t start = nanoseconds();
    if (start < crowded_until)
        return false;
    sched_yield();
    uint64_t lost = nanoseconds() - start;
    if (lost > MILLISECOND)
        crowded_until = start + MIN(16 * lost, 100 * MILLISECOND);
    return true;
}

void eventcount_advance(struct eventcount *events)
{
    events->count++;
    if (events->sleepers)
        syscall(SYS_futex, &events->count, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void eventcount_await(struct eventcount *events, uint32_t count, uint64_t timeout)
{
    struct timespec limit = {timeout / SECOND, timeout % SECOND};
    events->sleepers++;
    syscall(SYS_futex, &events->count, FUTEX_WAIT_PRIVATE, count, timeout ? &limit : NULL);
    events->sleepers--;
}

/* For the Python runtime, which shares a stack with kernels and has no atomics of its own. */
EXPORT uint64_t pumice_exchange(_Atomic uint64_t *word, uint64_t value)
{
    return atomic_exchange(word, value);
}
