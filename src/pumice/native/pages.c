/* Which of the process's pages the GPU may touch: a byte for each, in a sparse table.
 *
 * The low bits count the allocations that cover the page. An entry past the end stays zero, so that
 * generated code can clamp an index rather than test it.
 */
#include <sys/mman.h>

#include "shim.h"

enum { MOST_MAPPINGS = 0x7F, PAGE = 1 << PAGE_BITS };

static const size_t table_size = (1ull << (ADDRESS_BITS - PAGE_BITS)) + PAGE;
const uint8_t *gpu_pages;

void pages_reserve(void)
{
    /* Read-only until used, so that it does not count where overcommit is off. */
    uint8_t *table = reserve_pages(table_size, PROT_READ);
    madvise(table, table_size, MADV_DONTDUMP);
    madvise(table, table_size, MADV_DONTFORK);
    madvise(table, table_size, MADV_NOHUGEPAGE);
    gpu_pages = table;
}

static uint8_t *entry(uint64_t address)
{
    return (uint8_t *)gpu_pages + (address >> PAGE_BITS);
}

void pages_map(uint64_t address, uint64_t size, bool for_good)
{
    uint8_t *first = entry(address), *end = entry(address + size + PAGE - 1);
    uintptr_t start = (uintptr_t)first & -PAGE;
    if (mprotect((void *)start, (uintptr_t)end - start, PROT_READ | PROT_WRITE))
        fatal("out of memory for the GPU's page table");
    for (uint8_t *page = first; page < end; page++)
        *page = for_good || (*page & MOST_MAPPINGS) == MOST_MAPPINGS ? *page | FOR_GOOD : *page + 1;
}

void pages_unmap(uint64_t address, uint64_t size)
{
    for (uint8_t *page = entry(address), *end = entry(address + size + PAGE - 1); page < end;
         page++)
        *page -= (*page & MOST_MAPPINGS) != 0;
}
