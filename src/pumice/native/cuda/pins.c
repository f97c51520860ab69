/* The host's memory that the GPU may touch. The NVIDIA GPU sees it only once it is pinned.
 *
 * Pinning is slow, and most shared memory is only ever copied, so it waits until a kernel may need
 * it. A pin holds on to pages, not to addresses: when a range is announced anew, old pins must go.
 */
#include "nvidia.h"

enum { PORTABLE_AND_MAPPED = 3, READ_ONLY = 8 };

/* As the driver announced it. Regions may overlap. */
struct region {
    struct extent range;
    uint32_t mappings; /* of an allocation: one for each GPU */
    bool is_shared, is_tried;
    struct region *next;
};

struct pin {
    struct extent range;
    bool is_spare;    /* no region needs it */
    struct pin *next; /* by address */
};

static struct region *regions;
static struct pin *pins;
_Atomic int host_aliases;
static bool has_spares;
static bool has_untried[2]; /* by `is_shared` */

static struct pin *pin_at(uint64_t address)
{
    struct pin *pin = pins;
    while (pin && address - pin->range.address >= pin->range.size)
        pin = pin->next;
    return pin;
}

static void pin_region(struct region *region)
{
    uint64_t at = region->range.address, end = at + region->range.size;
    region->is_tried = true;
    for (struct pin **link = &pins; at < end; link = &(*link)->next) {
        struct pin *next = *link;
        struct extent gap = {at, MIN(end, next ? MAX(next->range.address, at) : end) - at};
        if (gap.size && (!cu.MemHostRegister_v2(at, gap.size, PORTABLE_AND_MAPPED) ||
                         !cu.MemHostRegister_v2(at, gap.size, PORTABLE_AND_MAPPED | READ_ONLY))) {
            *link = allocate(sizeof **link);
            **link = (struct pin){gap, .next = next};
            link = &(*link)->next;
            nvidia_pages_set(gap, PAGE_OF_HOST);
        }
        if (!next)
            break;
        at = MAX(at, next->range.address + next->range.size);
    }
}

static void drop(struct pin **link)
{
    struct pin *pin = *link;
    cu.MemHostUnregister(pin->range.address);
    *link = pin->next;
    free(pin);
}

/* That waits for all running kernels, so it is put off unless the addresses are wanted again. */
static void unpin(struct extent range, bool is_urgent)
{
    for (struct pin **link = &pins, *pin; (pin = *link);) {
        bool must_go = false;
        if (overlaps(pin->range, range)) {
            for (struct region *each = regions; each; each = each->next) {
                if (each->is_tried && overlaps(each->range, pin->range)) {
                    nvidia_synchronize(); /* a kernel may be using that one */
                    each->is_tried = false;
                    has_untried[each->is_shared] = true;
                }
                must_go |= overlaps(each->range, pin->range);
            }
            nvidia_pages_set(pin->range, 0);
            must_go |= is_urgent || !kernels_in_flight;
            has_spares |= pin->is_spare = !must_go;
        }
        if (must_go)
            drop(link);
        else
            link = &pin->next;
    }
}

static void drop_spares(void)
{
    for (struct pin **link = &pins; *link;)
        if ((*link)->is_spare)
            drop(link);
        else
            link = &(*link)->next;
    has_spares = false;
}

void pins_make(bool of_shared_memory_too)
{
    if (has_spares && !kernels_in_flight)
        drop_spares();
    for (int is_shared = 0; is_shared <= of_shared_memory_too; is_shared++) {
        for (struct region *each = regions; each && has_untried[is_shared]; each = each->next)
            if (!each->is_tried && each->is_shared == is_shared)
                pin_region(each);
        has_untried[is_shared] = false;
    }
}

bool pins_reach(uint64_t address)
{
    if (cuda_holds(address) || loans_hold(address))
        return true;
    for (struct region *each = regions; each; each = each->next)
        if (!each->is_tried && address - each->range.address < each->range.size)
            pin_region(each);
    return pin_at(address);
}

/* The process may have unmapped shared memory without our hearing of it. */
bool pins_hold(uint64_t address, size_t size)
{
    struct region *region = regions;
    while (region && (region->is_shared || address - region->range.address >= region->range.size))
        region = region->next;
    struct pin *pin = region && pins_reach(address) ? pin_at(address) : NULL;
    return pin && address + size <= pin->range.address + pin->range.size;
}

void pins_forget(struct extent range, bool is_urgent)
{
    for (struct region **link = &regions, *region; (region = *link);) {
        if (region->is_shared && region->range.address >= range.address &&
            region->range.address + region->range.size <= range.address + range.size) {
            *link = region->next;
            free(region);
        } else {
            link = &region->next;
        }
    }
    unpin(range, is_urgent);
}

static struct region **find(struct extent range, bool is_shared)
{
    struct region **link = &regions;
    while (*link && ((*link)->range.address != range.address || (*link)->range.size != range.size ||
                     (*link)->is_shared != is_shared))
        link = &(*link)->next;
    return link;
}

static void add(struct extent range, bool is_shared)
{
    struct region **link = find(range, is_shared);
    if (is_shared || !*link)
        unpin(range, true);
    if (!*link) {
        *link = allocate(sizeof **link);
        **link = (struct region){range, .is_shared = is_shared};
    }
    (*link)->mappings++;
    (*link)->is_tried &= !is_shared;
    has_untried[is_shared] = true;
}

static void withdraw(struct extent range)
{
    struct region **link = find(range, false), *region = *link;
    if (region && !--region->mappings) {
        *link = region->next;
        free(region);
        unpin(range, false);
    }
}

/* A queue's save area is large, and no kernel touches it. */
static void ignore(uint64_t address)
{
    for (struct region *each = regions; each; each = each->next)
        each->is_tried |= each->is_shared && each->range.address == address;
}

void cuda_note(const struct message *order, const void *data)
{
    uint32_t kind = order->kind;
    if (kind == ORDER_ALIAS)
        host_aliases += *(const uint64_t *)data ? 1 : -1;
    if (cuda_holds(order->address) || (kind != ORDER_MAP && kind != ORDER_UNMAP &&
                                       kind != ORDER_ALLOW && kind != ORDER_START_QUEUE))
        return;
    uint64_t start = order->address & -PAGE;
    struct extent range = {start, ((order->address + order->size + PAGE - 1) & -PAGE) - start};
    nvidia_lock();
    if (kind == ORDER_START_QUEUE)
        ignore(((const struct queue_setup *)data)->save_area);
    else if (kind == ORDER_UNMAP)
        withdraw(range);
    else
        add(range, kind == ORDER_ALLOW);
    nvidia_unlock();
}
