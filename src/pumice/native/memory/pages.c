/* Which of the process's pages each GPU may touch: a byte for each, in a sparse table.
 *
 * The low bits count the allocations that cover the page. The high bit is for shared virtual
 * memory, which lasts until the process unmaps it. An entry past the end stays zero, and ends a
 * scan.
 */
#include <sys/resource.h>

#include "memory.h"

enum { MOST_MAPPINGS = PAGE_IS_SHARED - 1, REGION_BITS = 21 };

static const size_t table_size = (1ull << (ADDRESS_BITS - PAGE_BITS)) + PAGE;
__thread const uint8_t *gpu_pages;
static __thread struct {
    uint32_t gpu;
    uint64_t changes; /* when the thread entered it */
} entered __attribute__((tls_model("initial-exec")));
static _Atomic uint8_t *_Atomic tables[MOST_GPUS];
/* A bit for each region that has held shared memory, so that most calls to munmap cost nothing. */
static _Atomic uint64_t *_Atomic watched;
static _Atomic uint64_t changes;
static _Atomic bool is_watching;

static void forget_pages(void)
{
    for (int gpu = 0; gpu < MOST_GPUS; gpu++)
        tables[gpu] = NULL;
    watched = NULL;
    is_watching = false;
}
AFTER_FORK(forget_pages)

static void *reserve_table(size_t size, int protection)
{
    void *table = reserve_pages(size, protection);
    madvise(table, size, MADV_DONTDUMP);
    madvise(table, size, MADV_DONTFORK);
    madvise(table, size, MADV_NOHUGEPAGE);
    return table;
}

/* ROCr reserves much for itself too, and would abort without naming the limit. */
void pages_check_room(void)
{
    struct rlimit limit;
    size_t wanted = table_size + table_size / 2;
    if (!getrlimit(RLIMIT_AS, &limit) && limit.rlim_cur < wanted)
        fatal("a GPU takes about %zu GiB of address space, though little memory; raise `ulimit -v`",
              wanted >> 30);
}

void pages_start(void)
{
    watched = reserve_table(1ull << (ADDRESS_BITS - REGION_BITS - 3), PROT_READ | PROT_WRITE);
}

const uint8_t *pages_of(uint32_t gpu)
{
    if (!tables[gpu]) /* read-only until used, so that it does not count where overcommit is off */
        tables[gpu] = reserve_table(table_size, PROT_READ);
    return (const uint8_t *)tables[gpu];
}

void pages_enter(uint32_t gpu)
{
    if (gpu_pages != (const uint8_t *)tables[gpu])
        runs_forget_own();
    gpu_pages = (const uint8_t *)tables[gpu];
    entered.gpu = gpu;
    entered.changes = changes;
}

/* The process can protect or unmap a page behind the table's back, or free it under a kernel. */
bool pages_explain_fault(uint64_t address)
{
    return is_mapped(address) || alias_was_last(address) || entered.changes != changes;
}

#define FOR_EACH_PAGE(page, table, address, size)                                                  \
    for (_Atomic uint8_t *page = (_Atomic uint8_t *)(table) + ((address) >> PAGE_BITS),            \
                         *end = page + ((address) % PAGE + (size) + PAGE - 1) / PAGE;              \
         page < end; page++)

static void make_writable(const uint8_t *table, uint64_t address, uint64_t size)
{
    uintptr_t start = ((uintptr_t)table + (address >> PAGE_BITS)) & -PAGE;
    uintptr_t end = (uintptr_t)table + ((address + size + PAGE - 1) >> PAGE_BITS);
    if (mprotect((void *)start, end - start, PROT_READ | PROT_WRITE))
        fatal("out of memory for the GPU's page table");
}

void pages_map(const uint8_t *table, uint64_t address, uint64_t size)
{
    make_writable(table, address, size);
    FOR_EACH_PAGE(page, table, address, size)
    if ((*page & MOST_MAPPINGS) != MOST_MAPPINGS) /* beyond that, it stays mapped */
        ++*page;
    changes++;
}

void pages_unmap(const uint8_t *table, uint64_t address, uint64_t size)
{
    FOR_EACH_PAGE(page, table, address, size)
    if ((*page & MOST_MAPPINGS) % MOST_MAPPINGS)
        --*page;
    changes++;
    runs_forget_all();
}

void pages_allow(const uint8_t *table, uint64_t address, uint64_t size)
{
    make_writable(table, address, size);
    FOR_EACH_PAGE(page, table, address, size)
    if (!(*page & PAGE_IS_SHARED))
        *page |= PAGE_IS_SHARED;
    changes++;
}

void pages_forbid(const uint8_t *table, uint64_t address, uint64_t size)
{
    FOR_EACH_PAGE(page, table, address, size)
    if (*page & PAGE_IS_SHARED)
        *page &= MOST_MAPPINGS;
    changes++;
    runs_forget_all();
}

void pages_watch(uint64_t address, uint64_t size)
{
    for (uint64_t n = address >> REGION_BITS; n <= (address + size - 1) >> REGION_BITS; n++)
        watched[n / 64] |= 1ull << n % 64;
    is_watching = true;
}

bool pages_are_watched(void)
{
    return is_watching;
}

bool pages_forget(uint64_t address, uint64_t size)
{
    uint64_t end = address + size;
    if (!watched || end <= address || end >> ADDRESS_BITS)
        return false;
    bool was_watched = false;
    for (uint64_t n = address >> REGION_BITS; n <= (end - 1) >> REGION_BITS; n++) {
        if (!(watched[n / 64] >> n % 64 & 1))
            continue;
        was_watched = true;
        uint64_t from = MAX(address, n << REGION_BITS), to = MIN(end, (n + 1) << REGION_BITS);
        for (int gpu = 0; gpu < MOST_GPUS; gpu++)
            if (tables[gpu])
                pages_forbid((const uint8_t *)tables[gpu], from, to - from);
    }
    return was_watched;
}

/* XNACK maps a whole region, as Linux does. Its holes then fault on the host, with the same end. */
void *pages_miss(uint64_t address)
{
    char byte, *host = alias_find(address, 1);
    if (host)
        return host;
    bool retries = process_page->xnack_gpus >> entered.gpu & 1;
    if (!retries || address >> ADDRESS_BITS || copy_from_user(&byte, address, 1))
        return NULL;
    pages_allow(gpu_pages, address >> REGION_BITS << REGION_BITS, 1 << REGION_BITS);
    return (void *)address;
}
