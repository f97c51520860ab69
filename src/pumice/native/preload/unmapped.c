/* Host memory that was shared with the GPU stops being so when the process unmaps it.
 *
 * Linux tells the real driver. Here the calls are watched, and glibc's allocator, whose own calls
 * pass by this library, is watched from outside.
 */
#include <gnu/libc-version.h>

#include "preload.h"

/* What precedes each of glibc's blocks. A mapped one lies `offset` bytes into its own mapping. */
struct chunk {
    size_t offset, size;
};
enum { IS_MAPPED = 2, IN_OTHER_ARENA = 4, CHUNK_FLAGS = 7 };

extern char *__curbrk;

/* Ranges of which the driver has yet to hear. It cannot be told at once, since an allocator may be
 * the caller. If there are too many, some hints live on. */
static struct extent untold[256];
static size_t untold_count;
LOCK(untold_lock);
/* Held for reading from a call that may shrink the heap until that has been noted. */
static pthread_rwlock_t shrinking = PTHREAD_RWLOCK_INITIALIZER;

static void forget_untold(void)
{
    shrinking = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
    untold_count = 0;
}
AFTER_FORK(forget_untold)

void unmapped_note(uint64_t address, uint64_t size)
{
    struct extent range = {address, (size + PAGE - 1) & -PAGE};
    if (!pages_forget(range.address, range.size))
        return;
    OBSERVE(unmapped, range.address, range.size);
    HOLD(untold_lock);
    if (untold_count < LENGTH(untold))
        untold[untold_count++] = range;
}

void unmapped_tell_driver(void)
{
    struct extent extents[LENGTH(untold)];
    pthread_mutex_lock(&untold_lock);
    size_t length = untold_count * sizeof *untold;
    memcpy(extents, untold, length);
    untold_count = 0;
    pthread_mutex_unlock(&untold_lock);
    if (length)
        tell_driver(CONNECTION_IOCTL, (struct message){REQUEST_UNMAPPED, .length = length},
                    extents);
}

void unmapped_settle(void)
{
    pthread_rwlock_wrlock(&shrinking);
    pthread_rwlock_unlock(&shrinking);
}

static void (*_Atomic real_free)(void *);
static void *(*_Atomic real_realloc)(void *, size_t);
static _Atomic bool is_glibcs;

/* A mapped block is about to go. One in the main heap may take the heap's end with it, so then this
 * gives that end. Other allocators call munmap, as any library does. */
static char *before_release(void *block)
{
    if (!block || !pages_are_watched() || !is_glibcs)
        return NULL;
    const struct chunk *chunk = (struct chunk *)block - 1;
    if (chunk->size & IS_MAPPED)
        unmapped_note((uintptr_t)chunk - chunk->offset,
                      chunk->offset + (chunk->size & ~CHUNK_FLAGS));
    if (chunk->size & (IS_MAPPED | IN_OTHER_ARENA))
        return NULL;
    pthread_rwlock_rdlock(&shrinking);
    return __curbrk;
}

static void after_release(char *old_end)
{
    uintptr_t end = ((uintptr_t)__curbrk + PAGE - 1) & -PAGE;
    if (end < (uintptr_t)old_end)
        unmapped_note(end, (uintptr_t)old_end - end);
    pthread_rwlock_unlock(&shrinking);
}

/* dlsym may itself free the text of an earlier error, which is then lost. */
static bool find_free(void)
{
    static __thread bool is_looking __attribute__((tls_model("initial-exec")));
    if (!real_free && !is_looking) {
        is_looking = true;
        Dl_info allocator, libc;
        is_glibcs = dladdr(REAL(free), &allocator) && dladdr(REAL(gnu_get_libc_version), &libc) &&
                    allocator.dli_fbase == libc.dli_fbase;
        real_free = REAL(free);
    }
    return real_free;
}

/* Before they are needed, since dlerror calls both, and dlsym would free the error under it. */
__attribute__((constructor)) static void find_allocator(void)
{
    real_realloc = REAL(realloc);
    find_free();
}

EXPORT void free(void *block)
{
    if (!find_free())
        return;
    OBSERVE(freed, block);
    char *old_end = before_release(block);
    if (!old_end)
        return real_free(block);
    real_free(block);
    after_release(old_end);
}

EXPORT void *realloc(void *block, size_t size)
{
    if (!real_realloc)
        find_allocator();
    char *old_end = before_release(block);
    if (!old_end)
        return real_realloc(block, size);
    block = real_realloc(block, size);
    after_release(old_end);
    return block;
}
