/* What `pumice check`, `trace` and `debug` are told as the GPU works. Under `run`, nothing is. */
#pragma once

#include "gpu.h"
#include "journal.h"

/* How generated code marks an access. `Watch` in semantics/ssa.py mirrors it. */
enum {
    WATCH_LOAD = 1 << 0,
    WATCH_STORE = 1 << 1, /* an atomic is both */
    WATCH_SCALAR = 1 << 2,
    WATCH_ACQUIRES = 1 << 3, /* the wave may learn from it what other waves have done */
    /* These reach no memory. They move shadows, or say that an undefined value was used. */
    WATCH_UNDEFINED = 1 << 4,
    WATCH_COMPUTED = 1 << 5,
    WATCH_BRANCH = 1 << 6,
    WATCH_ADDRESS = 1 << 7,
    WATCH_IN_PLACE = 1 << 8, /* a load that generated code makes itself */
    WATCH_SHADOWS = WATCH_UNDEFINED | WATCH_COMPUTED | WATCH_BRANCH | WATCH_ADDRESS,
};

/* The arguments of a routine in routines.h. It has either strides or offsets, or neither. */
struct watched {
    struct access access;
    uint32_t how;
    uint64_t mask;
    char *buffer;
    uint64_t address;
    const int64_t *strides;
    const uint32_t *low, *high;
    composite_atomic *composite;
};

enum verdict {
    VERDICT_PERFORM, /* for the lanes that are left in the mask */
    VERDICT_DONE,    /* the buffer has the result */
    VERDICT_REDO,    /* a load's: give up the block, or in the first tier the instruction */
};

/* Any may be NULL. Queues, dispatches, workgroups and waves have a field, `observed`, for the
 * observer's own state. */
struct observer {
    void (*runtime_loaded)(void **core, void **amd);   /* HSA's tables of functions */
    void *(*address_for)(size_t size, int protection); /* a hint for an anonymous mapping */
    void (*unmapped)(uint64_t address, uint64_t size);
    void (*dispatch_started)(struct dispatch *, const struct packet *, uint64_t index);
    void (*dispatch_ended)(struct dispatch *);
    void (*packet_retired)(struct queue *, const struct packet *, uint64_t index);
    void (*work_lost)(void); /* the process exits, and has packets that will never retire */
    void (*copy_started)(struct queue *, uint64_t size);
    void (*copy_ended)(struct queue *);
    void (*workgroup_started)(struct dispatch *, struct workgroup *);
    void (*barrier_reached)(struct workgroup *);
    void (*wave_started)(struct wave *, uint32_t index);
    void (*wave_jumped)(struct wave *, enum exit, uint64_t target);
    void (*wave_ended)(struct wave *);
    void (*wave_failed)(struct wave *, const struct report *);
    enum exit (*run_op)(struct wave *, const struct op *); /* in the first tier's place */
    enum verdict (*access)(struct wave *, struct watched *);
};

extern HIDDEN struct observer observer;
extern HIDDEN const struct observer checker, tracer, debugger;

#define OBSERVE(event, ...)                                                                        \
    (__builtin_expect(observer.event != NULL, false) ? observer.event(__VA_ARGS__) : (void)0)

/* observer.c */
void observer_choose(void);
void observer_load_runtime(void **core, void **amd);
void lane_addresses(const struct watched *watched, uint64_t addresses[MAX_LANES]);
void journal_write(uint32_t kind, const void *entry, size_t size);

/* Put our function into one of HSA's tables, and keep the one that was there. */
#define WRAP(table, index, ours, real)                                                             \
    ((table)[index] == (void *)(ours) ? NULL : ((real) = (table)[index], (table)[index] = (ours)))

/* A table's functions follow its version, whose second number is its size. */
INLINE size_t table_length(void **table)
{
    return (((uint32_t *)table)[-3] - 4 * sizeof(uint32_t)) / sizeof *table;
}

enum { AMD_POOL_INFO = 11, AMD_POOL_ALLOCATE = 13, AMD_POOL_FREE };
bool is_device_pool(uint64_t pool);

/* shuffle.c */
void shuffle_load_runtime(void **core, void **amd);
void shuffle_dispatch(struct dispatch *dispatch);
bool shuffle_holds(const struct dispatch *dispatch);
void shuffle_workgroup(struct dispatch *dispatch, struct workgroup *workgroup);
void shuffle_waves(struct workgroup *workgroup);
