/* Copies to, from and within the NVIDIA GPU's memory. */
#include "nvidia.h"

enum { STAGE_SIZE = 2 << 20 };

/* libcuda would take any other host memory for pinned if an old pin happened to lie there. So that
 * goes through two stages, of which the CPU works on one while the GPU works on the other. */
static char *stage(size_t offset)
{
    static char *stages;
    stages = stages ?: nvidia_allocate_pinned(2 * STAGE_SIZE);
    return stages + offset % (2 * STAGE_SIZE);
}

static void send(char *to, const char *from, size_t size)
{
    for (size_t at = 0; at < size; at += STAGE_SIZE) {
        size_t step = MIN(size - at, STAGE_SIZE);
        memcpy(stage(at), from + at, step);
        CU(StreamSynchronize, nvidia_stream);
        CU(MemcpyAsync, to + at, stage(at), step, nvidia_stream);
    }
}

static void receive(char *to, const char *from, size_t size)
{
    CU(MemcpyAsync, stage(0), from, MIN(size, STAGE_SIZE), nvidia_stream);
    for (size_t at = 0, next; at < size; at = next) {
        CU(StreamSynchronize, nvidia_stream);
        if ((next = at + STAGE_SIZE) < size)
            CU(MemcpyAsync, stage(next), from + next, MIN(size - next, STAGE_SIZE), nvidia_stream);
        memcpy(to + at, stage(at), MIN(size - at, STAGE_SIZE));
    }
}

static bool is_in_reach(const void *memory, size_t size)
{
    return cuda_holds((uintptr_t)memory) || pins_hold((uintptr_t)memory, size);
}

void nvidia_copy(void *to, const void *from, size_t size)
{
    if (!is_in_reach(from, size))
        send(to, from, size);
    else if (!is_in_reach(to, size))
        receive(to, from, size);
    else
        CU(MemcpyAsync, to, from, size, nvidia_stream);
    CU(StreamSynchronize, nvidia_stream);
}

static bool is_cut_short(const void *memory, size_t size)
{
    struct extent range = vram_around((uintptr_t)memory);
    return cuda_holds((uintptr_t)memory) && size > range.address + range.size - (uintptr_t)memory;
}

bool cuda_copy(void *to, const void *from, size_t size)
{
    if (!size || !(cuda_holds((uintptr_t)to) || cuda_holds((uintptr_t)from)) ||
        is_cut_short(to, size) || is_cut_short(from, size))
        return false;
    nvidia_lock();
    host_copies_release();
    nvidia_copy(to, from, size);
    nvidia_unlock();
    return true;
}
