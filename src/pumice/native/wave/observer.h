/* The two tables through which a tool sees and steers the GPU's work. Under `run` both are empty.
 */
#pragma once

#include "wave.h"

/* How generated code marks an access. `Watch` in semantics/ssa.py repeats it. */
enum {
    WATCH_LOAD = 1 << 0,
    WATCH_STORE = 1 << 1, /* an atomic is both */
    WATCH_SCALAR = 1 << 2,
    WATCH_ACQUIRES = 1 << 3, /* the wave may learn from it what other waves have done */
    /* These two reach no memory. */
    WATCH_STATES = 1 << 4,     /* moves the complements of the bytes' states */
    WATCH_IN_FLIGHT = 1 << 5,  /* announces an access to LDS, and its place in its queue */
    WATCH_SECOND = 1 << 6,     /* of an instruction's two accesses to LDS */
    WATCH_IN_PLACE = 1 << 7,   /* a load that generated code makes itself */
    WATCH_OF_TENSOR = 1 << 19, /* a part of a tensor copy, which cannot be redone */
    /* translate/checks/coherence.py adds these. */
    WATCH_SIGNALS = 1 << 20,      /* a store or an atomic that looks like a flag */
    WATCH_POLLS = 1 << 21,        /* a load that acquires what it sees */
    WATCH_NARROW = 1 << 22,       /* its scope is a workgroup */
    WATCH_ONE_GPU = 1 << 23,      /* its scope is a device */
    WATCH_NEEDS_COARSE = 1 << 24, /* an atomic that fine-grained memory drops */
    WATCH_ALIGNS = 1 << 25,       /* a scalar load, with ~(the bits that it drops << 1) as mask */
    WATCH_RELEASES = 1 << 26,     /* these two are no accesses, and raise a counter of the wave */
    WATCH_INVALIDATES = 1 << 27,
    WATCH_WAITS = 1 << 28,  /* likewise, for its stores and atomics */
    WATCH_SCOPED = 1 << 29, /* its encoding has the scope of a device or more */
    WATCH_FIXED = 1 << 30,  /* its strides are constants, which last as long as the code */
};

/* What generated code tells the checker of some lanes, with two numbers. A distance is to an
 * earlier instruction, and a register has its number as a source operand. */
enum note {
    NOTE_BRANCH,        /* an undefined value decides one: its origin */
    NOTE_ADDRESS,       /* likewise */
    NOTE_EARLY,         /* the distance to a load; twice its register, plus one for a write */
    NOTE_HAZARD,        /* a distance; how many wait states are missing */
    NOTE_LANDED,        /* a queue; the last of its tickets that is surely done */
    NOTE_INDEXED_WRITE, /* nothing; the index into an array of registers */
    NOTE_UNDERRUN, /* an address's halves; the upper has the size << 16 and WATCH_ bits << 24 */
    /* These may make a register undefined, which is their first number. */
    NOTE_INDEXED_READ, /* the index */
    NOTE_UNWRITTEN,    /* here and below, which of its bits */
    NOTE_INACTIVE_LANE,
    NOTE_CUT_MASK, /* above the register's ten bits, the dword at which the mask was made */
    NOTE_NOT_FINITE,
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

/* The signals that a packet has waited for, and the one that tells of its end. Any may be NULL. */
struct packet_signals {
    const void *awaited[5], *completion;
};

/* Any may be NULL. Queues, dispatches, workgroups and waves have a field, `observed`, for the
 * observer's own state. */
struct observer {
    void (*runtime_loaded)(void **core, void **amd);      /* HSA's tables of functions */
    void *(*address_for)(size_t size, int protection);    /* a hint for an anonymous mapping */
    void (*foreign_queue_created)(void);                  /* by other code than the Python API */
    void (*code_loaded)(const char *answer, size_t size); /* the driver's */
    void (*finding_worded)(const void *finding, const char *text);
    void (*unmapped)(uint64_t address, uint64_t size);
    void (*freed)(void *block); /* by the program, just before libc hears of it */
    void (*dispatch_started)(struct dispatch *);
    void (*dispatch_ended)(struct dispatch *);
    void (*packet_retired)(struct queue *, uint64_t index, const struct packet_signals *);
    void (*work_lost)(void); /* the process exits, and has packets that will never retire */
    void (*copy_started)(struct queue *, uint64_t size);
    void (*copy_ended)(struct queue *);
    void (*workgroup_started)(struct dispatch *, struct workgroup *);
    void (*barrier_reached)(struct workgroup *);
    void (*barrier_signalled)(struct wave *); /* these two are of named and clusters' barriers */
    void (*barrier_passed)(struct wave *);
    void (*wave_started)(struct wave *, uint32_t index);
    void (*wave_jumped)(struct wave *, enum exit, uint64_t target);
    /* EXIT_NEXT at its start, unless it takes over the record of a wave that has just ended. */
    void (*unit_entered)(struct wave *, enum exit);
    void (*wave_ended)(struct wave *);
    void (*wave_failed)(struct wave *, const struct report *);
    bool (*holds_back)(struct wave *);                     /* from compiled code */
    enum exit (*run_op)(struct wave *, const struct op *); /* in the first tier's place */
    enum verdict (*access)(struct wave *, struct watched *);
    /* A quicker way for a trace's loads from LDS. Gives how many of the first need nothing more. */
    uint32_t (*lds_loads)(struct wave *wave, uint64_t mask, const struct lds_load *loads,
                          const uint64_t *starts, uint32_t count);
    void (*updated)(void); /* after `access` to a store or an atomic outside LDS, at least */
    /* Gives the number of an origin, or -1 for what VERDICT_REDO means. */
    int32_t (*note)(struct wave *, enum note, uint64_t mask, uint32_t a, uint32_t b);
};

/* Makes the choices that a card is free to make. Any may be NULL. */
struct scheduler {
    void (*runtime_loaded)(void **core, void **amd);
    void (*dispatch_started)(struct dispatch *);
    bool (*delays)(const struct dispatch *);
    void (*choose_workgroup)(struct dispatch *, struct workgroup *); /* may change its id */
    void (*order_waves)(struct workgroup *);                         /* before each of its passes */
};

extern HIDDEN struct observer observer;
extern HIDDEN struct scheduler scheduler;

#define OBSERVE(event, ...) IF_SET(observer.event, ##__VA_ARGS__)
#define SCHEDULE(choice, ...) IF_SET(scheduler.choice, __VA_ARGS__)
