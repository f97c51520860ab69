/* What the library needs of Linux and libc, while it stands in front of both. Every file has it. */
#pragma once

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "abi/abi.h"

#define EXPORT __attribute__((visibility("default")))
#define HIDDEN __attribute__((visibility("hidden")))
#define INLINE static inline __attribute__((always_inline))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* Calls an entry of a table of functions, or gives zero if the table has none. */
#define IF_SET(function, ...)                                                                      \
    (__builtin_expect((function) != NULL, false) ? (function)(__VA_ARGS__)                         \
                                                 : (__typeof__((function)(__VA_ARGS__)))0)

/* The definition that this library hides. */
#define REAL(name)                                                                                 \
    ({                                                                                             \
        static void *_Atomic real;                                                                 \
        if (!real)                                                                                 \
            real = dlsym(RTLD_NEXT, #name);                                                        \
        (__typeof__(&name))(void *)real;                                                           \
    })

__typeof__(&dlsym) libc_dlsym(void);
void *real_dlsym(void *library, const char *name);

/* This library stands in front of `syscall` too, so its own calls go straight to Linux. */
long system_call(long number, long a, long b, long c, long d, long e, long f);
#define SYSTEM_CALL(number, a, b, c, d, e, f, ...)                                                 \
    system_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define syscall(...) SYSTEM_CALL(__VA_ARGS__, 0, 0, 0, 0, 0, 0)

enum { NO_FILE = -1, PAGE = 1 << PAGE_BITS };
enum { OWN_FAILURE = 125, MICROSECOND = 1000, MILLISECOND = 1000000, SECOND = 1000000000 };

_Noreturn void fatal(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void exit_now(int status); /* where _exit would wait for the queues */

/* These three give zeroed memory or end the process. */
void *allocate(size_t size);
void *map_pages(size_t size);
void *reserve_pages(size_t size, int protection);

/* What a back end with memory of its own must be asked. The CPU's has none, so all are NULL. */
struct backend {
    bool (*holds)(uint64_t address);
    bool (*copy)(void *to, const void *from, size_t size); /* if either side is its own */
    void *(*reserve)(void *address, size_t size, int protection, int flags, const void *caller);
    void (*note)(const struct message *order, const void *data); /* of any kind */
    int (*change)(const struct message *order);                  /* ORDER_BACKEND */
};
extern HIDDEN struct backend backend;

/* Zero or -EFAULT, for pointers that come from the application. */
int copy_from_user(void *to, uint64_t from, size_t size);
int copy_to_user(uint64_t to, const void *from, size_t size);

char *variable(const char *name); /* of the environment */

uint64_t nanoseconds(void);
uint64_t gpu_clock(void);

/* A thread with asynchronous signals blocked and the default floating-point mode. */
void start_thread(const char *name, void (*run)(void *), void *argument);

/* Take its count, check for work, then await it. That returns at once if the count has moved. */
struct eventcount {
    _Atomic uint32_t count, sleepers;
};
bool give_way(void); /* one step of a spin; false if the caller had better sleep */
void eventcount_advance(struct eventcount *events);
void eventcount_await(struct eventcount *events, uint32_t count, uint64_t timeout /* zero: none */);

/* signals.c. Each handler in turn may mend a SIGSEGV or SIGBUS, or jump away. NULL ends them. */
typedef bool signal_handler(const siginfo_t *info);
extern HIDDEN signal_handler *const *signal_handlers;
/* A tool's comes before those, and gets SIGTRAP too. It is set before they are installed. */
extern HIDDEN bool (*trap_handler)(const siginfo_t *info, ucontext_t *context);
void signals_install(void);

/* Fork leaves the child no threads, so each module that has state registers a fresh start. */
#define AFTER_FORK(reset)                                                                          \
    __attribute__((constructor)) static void register_##reset(void)                                \
    {                                                                                              \
        pthread_atfork(NULL, NULL, reset);                                                         \
    }

/* Declares a mutex that a forked child finds free. */
#define LOCK(name)                                                                                 \
    static pthread_mutex_t name;                                                                   \
    static void free_##name(void)                                                                  \
    {                                                                                              \
        name = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;                                         \
    }                                                                                              \
    AFTER_FORK(free_##name)                                                                        \
    static pthread_mutex_t name = PTHREAD_MUTEX_INITIALIZER

INLINE void unlock_held(pthread_mutex_t **held)
{
    pthread_mutex_unlock(*held);
}

/* Takes a mutex until the end of the block. */
#define HOLD(mutex)                                                                                \
    pthread_mutex_t *held_##mutex __attribute__((cleanup(unlock_held))) = &(mutex);                \
    pthread_mutex_lock(held_##mutex)
