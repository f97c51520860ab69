/* The CPU's copies of VRAM, for kernels that fall back to it and for whoever else uses a pointer.
 *
 * A fault brings in a copy of the piece around it. Before the NVIDIA GPU next does anything, and
 * after it has, what changed is sent back and the copies are dropped.
 */
#include "nvidia.h"

enum { PIECE = 256 << 10, MOST_COPIES = 8192 };

static struct copy {
    struct extent range;
    char *original;
    bool is_contended; /* a kernel was running, so the NVIDIA GPU's bytes may have changed too */
} *copies;
static size_t copy_count;
static _Atomic uint64_t wanted;
static struct eventcount asked, answered;
_Atomic uint32_t kernels_in_flight;

static void send_changes(const struct copy *copy)
{
    char *memory = (char *)copy->range.address, *changed = copy->original;
    size_t size = copy->range.size;
    if (!memcmp(memory, changed, size))
        return;
    if (!copy->is_contended)
        return nvidia_copy(memory, memcpy(changed, memory, size), size);
    for (size_t start = 0, end; start < size; start = end + 1) {
        for (end = start; end < size && memory[end] != changed[end]; end++)
            changed[end] = memory[end];
        if (end > start)
            nvidia_copy(memory + start, changed + start, end - start);
    }
}

void host_copies_release(void)
{
    for (; copy_count; copy_count--) {
        const struct copy *copy = &copies[copy_count - 1];
        mprotect((void *)copy->range.address, copy->range.size, PROT_READ);
        send_changes(copy);
        view_replace(copy->range.address, copy->range.size, NO_FILE, 0, false);
        syscall(SYS_munmap, copy->original, copy->range.size);
    }
}

/* Other threads must never see it half filled, so it is filled elsewhere and moved into place. */
static void bring_in(uint64_t address)
{
    struct extent whole = vram_around(address);
    uint64_t start = MAX(address & -PIECE, whole.address);
    size_t size = MIN((address & -PIECE) + PIECE, whole.address + whole.size) - start;
    for (size_t i = 0; i < copy_count; i++)
        if (copies[i].range.address == start)
            return;
    if (copy_count == MOST_COPIES)
        host_copies_release();
    struct copy *copy = &copies[copy_count++];
    *copy = (struct copy){{start, size}, map_pages(size), kernels_in_flight};
    nvidia_copy(copy->original, (void *)start, size);
    void *filled = memcpy(map_pages(size), copy->original, size);
    if (syscall(SYS_mremap, filled, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == -1)
        fatal("cannot map a copy of VRAM (%s)", strerror(errno));
}

/* A signal handler may be on a small stack, and is no place to call libcuda from. */
static void serve(void *unused)
{
    (void)unused;
    for (;;) {
        uint32_t seen = asked.count;
        if (!wanted) {
            eventcount_await(&asked, seen, 0);
            continue;
        }
        nvidia_lock();
        if (cuda_holds(wanted))
            bring_in(wanted);
        nvidia_unlock();
        wanted = 0;
        eventcount_advance(&answered);
    }
}

void host_copies_start(void)
{
    copies = map_pages(MOST_COPIES * sizeof *copies);
    start_thread("pumice-vram", serve, NULL);
}

/* If another thread has asked first, this one waits for that answer and faults again. */
bool cuda_fetch(const siginfo_t *info)
{
    uint64_t address = (uintptr_t)info->si_addr;
    if (info->si_signo != SIGSEGV || info->si_code != SEGV_ACCERR || !cuda_holds(address))
        return false;
    int saved = errno;
    uint32_t seen = answered.count;
    if (atomic_compare_exchange_strong(&wanted, &(uint64_t){0}, address))
        eventcount_advance(&asked);
    eventcount_await(&answered, seen, MILLISECOND);
    errno = saved;
    return true;
}
