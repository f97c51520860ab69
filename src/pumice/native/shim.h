/* The side that the application sees: paths, device nodes, events, and the line to the driver. */
#pragma once

#include <sys/types.h>

#include "abi.h"
#include "host.h"

/* paths.c */
const char *driver_directory(void); /* empty if there is no driver */
bool is_preloaded(void);
int node_of(int fd); /* KFD_NODE, a render node's minor number, or zero */

/* channel.c. Each line carries one request at a time, so that a slow one holds up only its kind. */
enum line { LINE_IOCTL, LINE_CODE, LINE_COMPILER, LINES };

struct reply {
    int result;
    void *data; /* the caller frees it */
    size_t length;
};

extern HIDDEN struct settings settings;
struct reply ask_driver(enum line line, struct message request, const void *data);
int copy_from_user(void *to, uint64_t from, size_t size);
int copy_to_user(uint64_t to, const void *from, size_t size);

/* events.c */
bool is_event_ioctl(unsigned number);
int event_ioctl(unsigned number, void *argument);
void event_fire(uint32_t id);
void events_fire_mailboxes(void);
void events_fire_memory_fault(uint32_t gpu_id, uint64_t address, bool is_fetch);

/* pages.c */
extern HIDDEN const uint8_t *gpu_pages;
void pages_reserve(void);
void pages_map(uint64_t address, uint64_t size, bool for_good);
void pages_unmap(uint64_t address, uint64_t size);

INLINE bool is_mapped(uint64_t address)
{
    return address >> ADDRESS_BITS == 0 && gpu_pages[address >> PAGE_BITS];
}

/* signals.c */
void signals_install(void);
