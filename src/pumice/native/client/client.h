/* The process as the driver's client: where that is, the connections to it, and KFD's events. */
#pragma once

#include "os/os.h"

/* directory.c */
const char *driver_directory(void); /* empty if there is no driver */
bool is_preloaded(void);
const char *preloaded_path(void);

/* test_runner.c */
const char *test_directory(void);      /* empty if no test runner has started the process */
long test_file_size(const char *name); /* negative if there is none */
bool test_file_append(const char *name, const void *data, size_t size);

/* channel.c. A connection carries one request at a time, so a slow one holds up only its kind. */
enum connection {
    CONNECTION_IOCTL,
    CONNECTION_CODE,
    CONNECTION_RESTORE,
    CONNECTION_REPORT,
    CONNECTION_COMPILER, /* the first of several */
    CONNECTIONS = CONNECTION_COMPILER + 4
};

struct reply {
    int result;
    void *data; /* the caller frees it */
    size_t length;
    int file;
};

/* Set before the first request. `obey` gives false for an order that it does not know. */
struct order_reply {
    bool is_due;
    int value, file;
};
extern HIDDEN struct channel_handlers {
    void (*greeted)(void); /* the settings have come */
    bool (*_Atomic obey)(const struct message *order, void *data, int file,
                         struct order_reply *reply);
} channel_handlers;

extern HIDDEN struct settings settings;
extern HIDDEN const struct process_page *process_page;
struct reply ask_driver(enum connection connection, struct message request, const void *data);
int tell_driver(enum connection connection, struct message request,
                const void *data); /* only the result */
void channel_wait_for(enum connection connection);

/* events.c */
bool is_event_ioctl(unsigned number);
int event_ioctl(unsigned number, void *argument);
void event_fire(uint32_t id);
bool events_have_mailbox_at(uint64_t address);
void events_fire_mailboxes(void);
void events_fire_memory_fault(uint32_t gpu_id, uint64_t address, bool is_fetch);
