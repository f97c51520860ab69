/* What the application calls: libc's functions that this library hides, and HSA's hook for tools.
 */
#pragma once

#include <sys/types.h>

#include "tools/tools.h"

/* start.c */
void start_library(void); /* before any request to the driver */
void start_tools(void);   /* once the runtime is loaded, or there is a queue */
void start_queue(uint32_t id, const struct queue_setup *setup);

/* hsa_tool.c */
bool has_hsa_runtime(void);

/* modules.c */
void modules_load_runtime(void **core);

/* orders.c */
bool obey_order(const struct message *order, void *data, int file, struct order_reply *reply);

/* paths.c */
int node_of(int fd); /* KFD_NODE, a render node's minor number, or zero */

/* symbols.c */
void *own_library(void); /* its handle, if it was preloaded */

/* deep_binding.c */
void bind_before_constructors(void);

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

/* unmapped.c */
void unmapped_note(uint64_t address, uint64_t size);
void unmapped_tell_driver(void);
void unmapped_settle(void); /* before a range is shared: waits for news that is still to be noted */
