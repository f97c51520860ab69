/* VRAM as the NVIDIA GPU's memory, at the addresses that the thunk picks.
 *
 * The NVIDIA GPU can put memory only in a range that NVIDIA's driver has reserved. So one arena is
 * reserved there and then left empty for the CPU, and the thunk's own reservations are steered into
 * it. Linux fills the address space from the top, so nothing else lands in its holes.
 */
#include "nvidia.h"

#ifndef MAP_FIXED_NOREPLACE
#define MAP_FIXED_NOREPLACE 0x100000
#endif

enum { GRANULE = 2 << 20, RESERVATION = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE };
enum { ON_DEVICE = 1, PINNED = 1, READ_WRITE = 3 };
static const uint64_t WANTED_ARENA = 0x200000000000, ARENA_SIZE = 1ull << 40;

static uint64_t arena, cursor;
/* For each granule, the allocation that has it. */
static struct {
    _Atomic uint64_t address, size;
} *_Atomic granules;

static void forget_vram(void)
{
    granules = NULL;
}
AFTER_FORK(forget_vram)

void vram_start(void)
{
    CU(MemAddressReserve, &arena, ARENA_SIZE, GRANULE, WANTED_ARENA, 0);
    if (arena != WANTED_ARENA)
        fatal("NVIDIA's driver cannot reserve the addresses for VRAM; is `ulimit -v` set?");
    syscall(SYS_munmap, arena, ARENA_SIZE);
    granules = map_pages(ARENA_SIZE / GRANULE * sizeof *granules);
}

static uint64_t round_up(uint64_t size)
{
    return (size + GRANULE - 1) & -GRANULE;
}

static bool is_nvidias(const void *code)
{
    Dl_info object;
    return dladdr(code, &object) && object.dli_fname &&
           (strstr(object.dli_fname, "libcuda") || strstr(object.dli_fname, "libnvidia"));
}

/* Each gets granules of its own. Addresses are used again as late as possible. */
static void *reserve(void *address, size_t size, int protection, int flags, const void *caller)
{
    if (address || protection != PROT_NONE || flags != RESERVATION || !size ||
        size > ARENA_SIZE / 4 || is_nvidias(caller))
        return NULL;
    nvidia_lock();
    uint64_t span = round_up(size) + GRANULE, found = 0;
    for (uint64_t tried = 0; !found && tried < ARENA_SIZE; tried += span, cursor += span) {
        cursor *= cursor + span <= ARENA_SIZE;
        long got = syscall(SYS_mmap, arena + cursor, span, PROT_NONE,
                           RESERVATION | MAP_FIXED_NOREPLACE, -1, 0);
        if (got == (long)(arena + cursor))
            found = got;
        else if (got != -1) /* before Linux 4.17 the address is only a hint */
            syscall(SYS_munmap, got, span);
    }
    size = (size + PAGE - 1) & -PAGE;
    if (found)
        syscall(SYS_munmap, found + size, span - size);
    nvidia_unlock();
    return (void *)found;
}

struct extent vram_around(uint64_t address)
{
    if (!granules || address - arena >= ARENA_SIZE)
        return (struct extent){0};
    size_t index = (address - arena) / GRANULE;
    return (struct extent){granules[index].address, granules[index].size};
}

bool cuda_holds(uint64_t address)
{
    struct extent range = vram_around(address);
    return address - range.address < range.size;
}

static struct extent granules_of(struct extent range)
{
    uint64_t start = range.address & -GRANULE;
    return (struct extent){start, round_up(range.address + range.size) - start};
}

bool vram_has_slack(uint64_t address)
{
    struct extent range = vram_around(address);
    return granules_of(range).size != range.size;
}

static void assign(struct extent whole, struct extent owner)
{
    for (uint64_t at = whole.address - arena; at < whole.address + whole.size - arena;
         at += GRANULE) {
        granules[at / GRANULE].address = owner.address;
        granules[at / GRANULE].size = owner.size;
    }
}

static int map_memory(struct extent whole)
{
    struct cuda_place place = {ON_DEVICE, 0};
    uint64_t handle;
    int error = cu.MemCreate(&handle, whole.size, &(struct cuda_properties){PINNED, 0, place}, 0);
    if (error)
        return error;
    error = cu.MemMap(whole.address, whole.size, 0, handle, 0);
    cu.MemRelease(handle); /* the mapping keeps it */
    if (error)
        return error;
    if ((error =
             cu.MemSetAccess(whole.address, whole.size, &(struct cuda_access){place, READ_WRITE}, 1)
                 ?: cu.MemsetD8Async(whole.address, 0, whole.size, nvidia_stream)))
        cu.MemUnmap(whole.address, whole.size);
    return error;
}

/* What shares a granule with other VRAM, or lies outside the arena, stays in the host's memory. */
static int create(struct extent range)
{
    struct extent whole = granules_of(range);
    if (whole.address < arena || whole.address + whole.size > arena + ARENA_SIZE ||
        vram_around(whole.address).size || vram_around(whole.address + whole.size - 1).size)
        return 0;
    pins_forget(whole, true);
    int error = map_memory(whole);
    if (error == CUDA_OUT_OF_MEMORY)
        return -ENOMEM;
    nvidia_check(error, "an allocation");
    nvidia_pages_set(range, PAGE_OF_NVIDIA);
    assign(whole, range);
    signals_install();
    return 1;
}

static void destroy(struct extent range)
{
    struct extent whole = granules_of(range);
    host_copies_release();
    assign(whole, (struct extent){0});
    nvidia_pages_set(range, 0);
    cu.MemUnmap(whole.address, whole.size);
}

static int change(const struct message *order)
{
    struct extent range = {order->address, (order->size + PAGE - 1) & -PAGE};
    int result = 0;
    nvidia_lock();
    if (order->value == CHANGE_ALLOCATE)
        result = create(range);
    else if (order->value == CHANGE_FREE)
        destroy(range);
    else if (order->value == CHANGE_COOPERATE)
        queues_cooperate[order->address] = order->size;
    else
        pins_forget(range, false);
    nvidia_unlock();
    return result;
}

const struct backend cuda_backend = {cuda_holds, cuda_copy, reserve, cuda_note, change};
