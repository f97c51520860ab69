/* The CPU's view of VRAM, for kernels that fall back to it and for whoever else uses a pointer.
 *
 * A fault brings in a copy of the piece around it. Before the card next does anything, and after it
 * has, what changed is sent back and the copies are dropped.
 */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "nvidia.h"

enum { PIECE = 256 << 10, MOST_VIEWS = 8192 };

static struct view {
    struct extent range;
    char *original;
    bool is_contended; /* a kernel was running, so the card's bytes may have changed too */
} *views;
static size_t view_count;
static _Atomic uint64_t wanted;
static struct bell asked, answered;
_Atomic uint32_t kernels_in_flight;

static void send_changes(const struct view *view)
{
    char *memory = (char *)view->range.address, *changed = view->original;
    size_t size = view->range.size;
    if (!memcmp(memory, changed, size))
        return;
    if (!view->is_contended)
        return card_copy(memory, memcpy(changed, memory, size), size);
    for (size_t start = 0, end; start < size; start = end + 1) {
        for (end = start; end < size && memory[end] != changed[end]; end++)
            changed[end] = memory[end];
        if (end > start)
            card_copy(memory + start, changed + start, end - start);
    }
}

void views_release(void)
{
    for (; view_count; view_count--) {
        const struct view *view = &views[view_count - 1];
        mprotect((void *)view->range.address, view->range.size, PROT_READ);
        send_changes(view);
        view_replace(view->range.address, view->range.size, NO_FILE, 0, false);
        syscall(SYS_munmap, view->original, view->range.size);
    }
}

/* Other threads must never see it half filled, so it is filled elsewhere and moved into place. */
static void bring_in(uint64_t address)
{
    struct extent whole = vram_around(address);
    uint64_t start = MAX(address & -PIECE, whole.address);
    size_t size = MIN((address & -PIECE) + PIECE, whole.address + whole.size) - start;
    for (size_t i = 0; i < view_count; i++)
        if (views[i].range.address == start)
            return;
    if (view_count == MOST_VIEWS)
        views_release();
    struct view *view = &views[view_count++];
    *view = (struct view){{start, size}, map_pages(size), kernels_in_flight};
    card_copy(view->original, (void *)start, size);
    void *copy = memcpy(map_pages(size), view->original, size);
    if (syscall(SYS_mremap, copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == -1)
        fatal("cannot map a copy of VRAM (%s)", strerror(errno));
}

/* A signal handler may be on a small stack, and is no place to call libcuda from. */
static void serve(void *unused)
{
    (void)unused;
    for (;;) {
        uint32_t rung = asked.count;
        if (!wanted) {
            bell_sleep(&asked, rung, 0);
            continue;
        }
        card_lock();
        if (cuda_holds(wanted))
            bring_in(wanted);
        card_unlock();
        wanted = 0;
        bell_ring(&answered);
    }
}

void views_start(void)
{
    views = map_pages(MOST_VIEWS * sizeof *views);
    start_thread("pumice-vram", serve, NULL);
}

/* If another thread has asked first, this one waits for that answer and faults again. */
bool cuda_fetch(const siginfo_t *info)
{
    uint64_t address = (uintptr_t)info->si_addr;
    if (info->si_signo != SIGSEGV || info->si_code != SEGV_ACCERR || !cuda_holds(address))
        return false;
    int saved = errno;
    uint32_t rung = answered.count;
    if (atomic_compare_exchange_strong(&wanted, &(uint64_t){0}, address))
        bell_ring(&asked);
    bell_sleep(&answered, rung, MILLISECOND);
    errno = saved;
    return true;
}
