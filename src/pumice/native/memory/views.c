/* The process's own mappings of GPU memory, which the GPU uses too.
 *
 * Memory starts out private, since only that gets huge pages by default. When it is to be seen at a
 * second place, it moves into a file, under the feet of the threads that use it.
 */
#include <sched.h>

#include "memory.h"

enum { HUGE_PAGE = 2 << 20, MOVING_STEP = 16 << 20, READ_WRITE = PROT_READ | PROT_WRITE };
enum { PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE };

static _Atomic uint32_t moves; /* odd during one */
static __thread uint32_t moves_seen __attribute__((tls_model("initial-exec")));

static void forget_moves(void)
{
    moves = moves_seen = 0;
}
AFTER_FORK(forget_moves)

void *view_create(void *address, size_t size, int flags, int file)
{
    if (IF_SET(backend.holds, (uintptr_t)address))
        return address;
    if (file >= 0)
        return mmap(address, size, READ_WRITE, (flags & MAP_FIXED) | MAP_SHARED, file, 0);
    void *memory = mmap(address, size, READ_WRITE, (flags & MAP_FIXED) | PRIVATE, -1, 0);
    if (memory != MAP_FAILED && size >= HUGE_PAGE)
        madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

int view_replace(uint64_t address, uint64_t size, int file, uint64_t offset, bool is_writable)
{
    int protection = file < 0 ? PROT_NONE : is_writable ? READ_WRITE : PROT_READ;
    int flags = MAP_FIXED | (file < 0 ? PRIVATE : MAP_SHARED);
    return mmap((void *)address, size, protection, flags, file, offset) == MAP_FAILED ? -errno : 0;
}

static bool is_zero(const char *page)
{
    static const char zeros[PAGE];
    return !memcmp(page, zeros, PAGE);
}

/* Pages of zeros are left out, so that what was never touched stays without backing. */
static int save(const char *memory, size_t size, int file, off_t offset)
{
    for (size_t start = 0, end; start < size; start = end + PAGE) {
        for (end = start; end < size && !is_zero(memory + end);)
            end += PAGE;
        for (ssize_t done; start < end; start += MAX(done, 0))
            if ((done = pwrite(file, memory + start, end - start, offset + start)) < 0 &&
                errno != EINTR)
                return -errno;
    }
    return 0;
}

int view_move(uint64_t address, uint64_t size, int file)
{
    signals_install();
    int error = 0;
    for (uint64_t done = 0; done < size && !error; done += MOVING_STEP) {
        size_t step = MIN(size - done, MOVING_STEP);
        char *memory = (char *)address + done;
        moves++;
        if (mprotect(memory, step, PROT_READ))
            error = -errno;
        else if ((error = save(memory, step, file, done)
                              ?: view_replace(address + done, step, file, done, true)))
            mprotect(memory, step, READ_WRITE);
        moves++;
    }
    return error;
}

/* If anything has moved since this thread last faulted, the access is worth another try. */
bool view_wait_for_move(const siginfo_t *info)
{
    if (info->si_signo != SIGSEGV || info->si_code != SEGV_ACCERR)
        return false;
    uint32_t now;
    while ((now = moves) % 2)
        sched_yield();
    bool has_moved = now != moves_seen;
    moves_seen = now;
    return has_moved;
}
