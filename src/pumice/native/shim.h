/* The side that the application sees: paths, device nodes, events, and the line to the driver. */
#pragma once

#include <sys/types.h>

#include "abi.h"
#include "host.h"

/* paths.c */
const char *driver_directory(void); /* empty if there is no driver */
bool is_preloaded(void);
const char *preloaded_path(void);
int node_of(int fd); /* KFD_NODE, a render node's minor number, or zero */

/* cases.c */
const char *test_directory(void);      /* empty if no test runner has started the process */
long test_file_size(const char *name); /* negative if there is none */
bool test_file_append(const char *name, const void *data, size_t size);

/* inputs.c. A relative path starts at the directory `at`. */
enum use {
    USE_CODE = 'c',
    USE_READ = 'r',
    USE_WRITE = 'w',
    USE_PROBE = 'p',
    USE_VARIABLE = 'v',
    USE_ROOT = '/',
};
void note_use(enum use use, int at, const char *name);
char *variable(const char *name);

/* channel.c. Each line carries one request at a time, so that a slow one holds up only its kind. */
enum line { LINE_IOCTL, LINE_CODE, LINE_COMPILER, LINE_RESTORE, LINE_REPORT, LINES };
enum { NO_FILE = -1, PAGE = 1 << PAGE_BITS };

struct reply {
    int result;
    void *data; /* the caller frees it */
    size_t length;
    int file;
};

extern HIDDEN struct settings settings;
extern HIDDEN const struct process_page *process_page;
struct reply ask_driver(enum line line, struct message request, const void *data);
int tell_driver(enum line line, struct message request, const void *data); /* only the result */
void channel_wait_for(enum line line);

/* nodes.c */
extern HIDDEN _Atomic bool has_foreign_queues; /* that are not the Python API's */

/* events.c */
bool is_event_ioctl(unsigned number);
int event_ioctl(unsigned number, void *argument);
void event_fire(uint32_t id);
void events_fire_mailboxes(void);
void events_fire_memory_fault(uint32_t gpu_id, uint64_t address, bool is_fetch);

/* pages.c. `gpu_pages` is the table of the GPU that this worker is playing. */
extern HIDDEN __thread const uint8_t *gpu_pages __attribute__((tls_model("initial-exec")));
void pages_check_room(void);
void pages_start(void);
const uint8_t *pages_of(uint32_t gpu);
void pages_map(const uint8_t *table, uint64_t address, uint64_t size);
void pages_unmap(const uint8_t *table, uint64_t address, uint64_t size);
void pages_share(const uint8_t *table, uint64_t address, uint64_t size);
void pages_unshare(const uint8_t *table, uint64_t address, uint64_t size);
void pages_watch(uint64_t address, uint64_t size);
bool pages_are_watched(void);                       /* any at all */
bool pages_forget(uint64_t address, uint64_t size); /* whether any of it was watched */
void *pages_miss(uint64_t address);                 /* what a wave reaches there, or NULL */

INLINE bool is_mapped(uint64_t address)
{
    return address >> ADDRESS_BITS == 0 && gpu_pages[address >> PAGE_BITS];
}

bool pages_are_contiguous(uint64_t first_page, uint64_t last_page);

INLINE bool are_mapped(uint64_t first, uint64_t last)
{
    return is_mapped(first) && is_mapped(last) &&
           ((last >> PAGE_BITS) - (first >> PAGE_BITS) < 2 ||
            pages_are_contiguous(first >> PAGE_BITS, last >> PAGE_BITS));
}

/* unmapped.c */
void unmapped_note(uint64_t address, uint64_t size);
void unmapped_tell_driver(void);
void unmapped_settle(void); /* before a range is shared: waits for news that is still to be noted */

/* aliases.c */
void alias_set(const uint8_t *table, uint64_t address, uint64_t size, uint64_t host /* or zero */);
void *alias_find(uint64_t address, uint64_t size);

/* views.c */
void *view_create(void *address, size_t size, int flags, int file);
int view_replace(uint64_t address, uint64_t size, int file, uint64_t offset, bool is_writable);
int view_move(uint64_t address, uint64_t size, int file);
bool view_may_have_moved(void); /* since this thread last asked; it waits for the move to end */

/* signals.c */
void signals_install(void);
