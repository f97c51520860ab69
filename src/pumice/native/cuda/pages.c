/* The NVIDIA GPU's own page table, for the accesses that a kernel checks: a byte for each page. */
#include "nvidia.h"

enum { LEAVES = 1 << (ADDRESS_BITS - LEAF_BITS), LEAF_SIZE = 1 << (LEAF_BITS - PAGE_BITS) };

static uint64_t table, *leaves;

/* An entry past the end stays zero, so that a kernel can clamp an index rather than test it. */
uint64_t nvidia_pages(void)
{
    if (!table) {
        table = nvidia_allocate(ROOT_OFFSET + sizeof *leaves * (LEAVES + 1));
        leaves = map_pages(sizeof *leaves * LEAVES);
    }
    return table;
}

static uint64_t leaf_of(uint64_t address)
{
    uint64_t index = address >> LEAF_BITS, root = nvidia_pages() + ROOT_OFFSET;
    if (!leaves[index]) {
        uint64_t distance = (leaves[index] = nvidia_allocate(LEAF_SIZE)) - table;
        CU(MemcpyAsync, (uint64_t *)root + index, &distance, sizeof distance, nvidia_stream);
        CU(StreamSynchronize, nvidia_stream);
    }
    return leaves[index];
}

/* Errors are let pass, so that memory can still be freed after a kernel has cost the context. */
void nvidia_pages_set(struct extent range, uint8_t kind)
{
    for (uint64_t at = range.address, end = at + range.size, next; at < end; at = next) {
        next = MIN(end, (at | ((1 << LEAF_BITS) - 1)) + 1);
        uint64_t first = leaf_of(at) + at / PAGE % LEAF_SIZE;
        cu.MemsetD8Async(first, kind, (next - at + PAGE - 1) / PAGE, nvidia_stream);
    }
    cu.StreamSynchronize(nvidia_stream);
}
