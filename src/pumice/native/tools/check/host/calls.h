/* Standing in front of HIP's own functions. */
#pragma once

#include "tools/check/check.h"

enum role {
    NAMES = 1 << 0,       /* what is allocated or freed meanwhile is its doing */
    ENQUEUES = 1 << 1,    /* work, which findings place at its caller */
    WAITS = 1 << 2,       /* so that the program knows what the runtime knows to have ended */
    AWAITS_HOST = 1 << 3, /* what follows it in its stream waits for the host */
    ADVISES = 1 << 4,     /* on memory that need not be managed */
    LOOKS = 1 << 5,       /* at the last error */
    QUERIES = 1 << 6,     /* so that NOT_READY is an answer, and no failure */
};

enum { NOT_READY = 600 };

struct call {
    const char *name;
    unsigned roles;
    const void *caller;
    const struct host_stack *stack; /* if it enqueues */
    const struct call *outer;
    const char *outer_name; /* `hip_call` before it */
};

extern HIDDEN __thread const struct call *current_call; /* the innermost */
extern HIDDEN __thread bool has_made_calls;             /* unlike the runtime's own threads */
extern HIDDEN const struct host_stack *_Atomic latest_stack;

/* A callback runs on the runtime's thread, and may tell any other that it has. */
extern HIDDEN _Atomic bool has_callbacks;

void call_note_stack(struct call *call);
void call_begin(struct call *call);
int call_end(const struct call *call, int status);
const struct call *call_outermost(void);

/* libraries.c */
void *hip_library(void); /* the first that was loaded */
void *hip_find(const char *name, const void *caller, void *_Atomic found[2]);

#define HIP_FOR(caller, name)                                                                      \
    ({                                                                                             \
        static void *_Atomic found[2];                                                             \
        (__typeof__(&name))hip_find(#name, caller, found);                                         \
    })
#define HIP(name) HIP_FOR(current_call ? current_call->caller : NULL, name)

/* Declares `real` and `call`. The function must return `call_end(&call, status)`. */
#define ENTER(name, roles)                                                                         \
    __typeof__(&name) real = HIP_FOR(__builtin_return_address(0), name);                           \
    struct call call = {#name, roles, __builtin_return_address(0)};                                \
    call_begin(&call)

/* errors.c */
void errors_note(const struct call *call, int status);
void errors_note_brackets(void);
void errors_check_grid(const struct call *call, const long *grid, const long *block);

/* pools.c */
void pools_note_node(const void *parameters);
void pools_open(void *address);
void pools_close(void *address);

/* graphs.c. A handle is a graph's or an executable graph's, and zero means all. */
void graphs_note_copy(long graph, long to, long from);
void graphs_capture_copy(long stream, long to, long from);
void graphs_copy(long to, long from);
void graphs_forget(long handle);
void graphs_launch(long handle);
