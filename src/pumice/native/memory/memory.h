/* The process's memory as each GPU sees it. */
#pragma once

#include "client/client.h"

/* pages.c. `gpu_pages` is the table of the GPU that this worker is playing. */
extern HIDDEN __thread const uint8_t *gpu_pages __attribute__((tls_model("initial-exec")));
void pages_enter(uint32_t gpu); /* sets it */
void pages_check_room(void);
void pages_start(void);
const uint8_t *pages_of(uint32_t gpu);
void pages_map(const uint8_t *table, uint64_t address, uint64_t size);
void pages_unmap(const uint8_t *table, uint64_t address, uint64_t size);
void pages_allow(const uint8_t *table, uint64_t address, uint64_t size);
void pages_forbid(const uint8_t *table, uint64_t address, uint64_t size);
void pages_watch(uint64_t address, uint64_t size);
bool pages_are_watched(void);                       /* any at all */
bool pages_forget(uint64_t address, uint64_t size); /* whether any of it was watched */
void *pages_miss(uint64_t address);                 /* what a wave reaches there, or NULL */
bool pages_explain_fault(uint64_t address); /* whether it may have passed this thread's checks */

INLINE bool is_mapped(uint64_t address)
{
    return address >> ADDRESS_BITS == 0 && gpu_pages[address >> PAGE_BITS];
}

/* runs.c */
struct run *runs_of_thread(void); /* its slots */
void runs_forget_own(void);
void runs_forget_all(void);
/* Fills a slot with the run around `address`, and says whether that holds `extent` bytes more. */
bool run_find(struct run *slot, uint64_t address, uint64_t extent);
bool pages_are_contiguous(uint64_t first_page, uint64_t last_page);

INLINE bool run_holds(const struct run *run, int64_t address, int64_t extent)
{
    int64_t end = atomic_load_explicit(&run->end, memory_order_relaxed);
    return address >= run->start && address < end - extent;
}

INLINE bool are_mapped(uint64_t first, uint64_t last)
{
    return is_mapped(first) && is_mapped(last) &&
           ((last >> PAGE_BITS) - (first >> PAGE_BITS) < 2 ||
            pages_are_contiguous(first >> PAGE_BITS, last >> PAGE_BITS));
}

/* aliases.c */
void alias_set(const uint8_t *table, uint64_t address, uint64_t size, uint64_t host /* or zero */);
void *alias_find(uint64_t address, uint64_t size);
bool alias_was_last(uint64_t host); /* that this thread has found */

/* views.c */
void *view_create(void *address, size_t size, int flags, int file);
int view_replace(uint64_t address, uint64_t size, int file, uint64_t offset, bool is_writable);
int view_move(uint64_t address, uint64_t size, int file);
signal_handler view_wait_for_move;
