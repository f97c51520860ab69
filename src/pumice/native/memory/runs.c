/* Runs of mapped pages that a thread has come across, so that a check takes two comparisons.
 *
 * Each access in a kernel's code has a slot with the run that it last fell into. A slot that misses
 * is filled from the thread's recent runs, or else by a scan of the table. Whoever takes a page
 * away empties every thread's runs.
 */
#include "memory.h"

enum { RECENT = 16, SHORT_SCAN = 128 };
enum { MARGIN = 1 << (30 - PAGE_BITS) }; /* pages to each side, so that a gather spans the run */

/* The first index says whether a run is of allocated pages alone, without shared ones. */
struct runs {
    struct run slots[2][RUN_SLOTS], recent[2][RECENT];
    uint32_t scans;
    struct runs *next;
};

static __thread struct runs *own __attribute__((tls_model("initial-exec")));
static struct runs *_Atomic all;
static _Atomic uint64_t removals;

static void empty(struct runs *runs)
{
    for (int is_allocated = 0; is_allocated < 2; is_allocated++) {
        for (int n = 0; n < RUN_SLOTS; n++)
            atomic_store_explicit(&runs->slots[is_allocated][n].end, 0, memory_order_relaxed);
        for (int n = 0; n < RECENT; n++)
            atomic_store_explicit(&runs->recent[is_allocated][n].end, 0, memory_order_relaxed);
    }
}

struct run *runs_of_thread(void)
{
    if (!own) {
        own = allocate(sizeof *own);
        for (own->next = all; !atomic_compare_exchange_weak(&all, &own->next, own);)
            continue;
    }
    return own->slots[false];
}

void runs_forget_own(void)
{
    if (own)
        empty(own);
}

void runs_forget_all(void)
{
    removals++;
    for (struct runs *runs = all; runs; runs = runs->next)
        empty(runs);
}

static struct run scan(uint64_t address, uint64_t extent, bool must_be_allocated)
{
    const uint8_t *page = gpu_pages + (address >> PAGE_BITS);
    const uint8_t *start = page - MIN(page - gpu_pages, MARGIN);
    const uint8_t *end = page + MAX((extent >> PAGE_BITS) + 2, MARGIN);
    for (int n = 0; n <= must_be_allocated; n++) {
        const uint8_t hole = n ? PAGE_IS_SHARED : 0, *below = memrchr(start, hole, page - start);
        start = below ? below + 1 : start;
        end = memchr(page, hole, end - page) ?: end;
    }
    return (struct run){(start - gpu_pages) << PAGE_BITS, (end - gpu_pages) << PAGE_BITS};
}

static const struct run *run_around(uint64_t address, uint64_t extent, bool must_be_allocated)
{
    struct run *recent = own->recent[must_be_allocated];
    for (int n = 0; n < RECENT; n++)
        if (run_holds(&recent[n], address, extent))
            return &recent[n];
    struct run *run = &recent[own->scans++ % RECENT];
    *run = scan(address, extent, must_be_allocated);
    return run;
}

bool run_find(struct run *slot, uint64_t address, uint64_t extent)
{
    bool must_be_allocated = slot >= own->slots[true];
    for (;;) {
        uint64_t seen = removals;
        if (!is_mapped(address))
            return false;
        if (must_be_allocated && gpu_pages[address >> PAGE_BITS] == PAGE_IS_SHARED)
            return false;
        const struct run *found = run_around(address, extent, must_be_allocated);
        struct run run = {found->start, found->end};
        *slot = run;
        atomic_thread_fence(memory_order_seq_cst);
        if (seen == removals)
            return run_holds(&run, address, extent);
        empty(own);
    }
}

bool pages_are_contiguous(uint64_t first_page, uint64_t last_page)
{
    uint64_t pages = last_page - first_page;
    if (pages <= SHORT_SCAN)
        return !memchr(gpu_pages + first_page, 0, pages);
    return run_find(runs_of_thread(), first_page << PAGE_BITS, pages << PAGE_BITS);
}
