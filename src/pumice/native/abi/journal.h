/* What the observers tell the driver. journal.py repeats it. */
#pragma once

#include <stdint.h>

enum { ENTRY_FINDING, ENTRY_SPAN, ENTRY_REACHES, ENTRY_ARRAYS, ENTRY_ALLOCATOR, ENTRY_DATA_LOADS };
enum { HOST_FRAMES = 32, DEVICE_FRAMES = 8, INSTRUCTION_CLASSES = 8 };

enum problem {
    PROBLEM_OUT_OF_BOUNDS,
    PROBLEM_USE_AFTER_FREE,
    PROBLEM_HOST_POINTER,
    PROBLEM_UNINITIALIZED,
    PROBLEM_RACE,
    PROBLEM_BARRIER,
    PROBLEM_LEAK,
    PROBLEM_UNCHECKED,
    PROBLEM_WAIT,
    PROBLEM_HAZARD, /* its size is how many wait states are missing, if those would do */
    PROBLEM_LANE,
    PROBLEM_NAN,
    PROBLEM_HOST_RACE,
    PROBLEM_API,
};

/* Which of a kind's mistakes it is. check/findings.py words each. */
enum cause {
    CAUSE_NONE,
    CAUSE_UNORDERED,
    CAUSE_NO_RELEASE,
    CAUSE_NO_ACQUIRE,
    CAUSE_NARROW_SCOPE,
    CAUSE_NON_COHERENT,
    CAUSE_LANES,
    CAUSE_LOST_UPDATE,
    CAUSE_DEVICE_MEMORY,
    CAUSE_DEAD_SOURCE,
    CAUSE_FAILED_CALL,
    CAUSE_FAILED_LAUNCH,
    CAUSE_DROPPED_ATOMIC,
    CAUSE_DEEP_STACK,
    CAUSE_MISALIGNED,
    CAUSE_WRAPPED_INDEX,
    CAUSE_WRAPPED_GRID,
};

/* Why some of a process's work was not checked. */
enum lapse { LAPSE_UNFINISHED, LAPSE_STOPPED, LAPSE_NO_TOOL, LAPSE_POOL };

enum action {
    ACTION_NONE,
    ACTION_LOAD,
    ACTION_STORE,
    ACTION_ATOMIC,
    ACTION_BRANCH,
    ACTION_ADDRESS,
    ACTION_WAIT, /* at a barrier */
    ACTION_SKIP, /* a lane is inactive there */
    ACTION_END,
    ACTION_CALL, /* the host's, to HIP */
    ACTION_COMPUTE,
    ACTION_SHUFFLE, /* reads another lane */
    ACTION_CUT,     /* takes the low half of a mask */
};

/* Follows `enum space` for findings. A register's address is its number as a source operand. */
enum { SPACE_REGISTER = 4 };

struct host_stack {
    uint64_t returns[HOST_FRAMES];
    char call[44]; /* of HIP's, if that is known */
    uint32_t line; /* with `file`, a Python's place instead of the returns */
    char file[208];
};

/* What one workitem did, and where; or with no kernel, what the host did. */
struct event {
    uint64_t kernel_object;
    uint64_t pcs[DEVICE_FRAMES]; /* the innermost first, then the calls that led there */
    uint32_t action, queue, gpu;
    uint32_t workgroup[3], workitem[3];
    struct host_stack host; /* for a workitem, the call that launched it */
};

enum area_kind { AREA_ALLOCATION, AREA_VARIABLE, AREA_DEVICE_HEAP, AREA_BLOCK };

/* An allocation. For LDS and scratch there is only the size. */
struct area {
    uint64_t base, size, kind;
    struct host_stack made, freed;
};

struct finding {
    uint32_t problem, space, size, is_same_launch, lapse, cause;
    uint64_t address;
    int64_t count;
    char error[48]; /* the name of HIP's */
    struct event event, other;
    struct area area;
    uint64_t mark; /* tells this entry from all others */
};

struct tally {
    uint64_t instructions[INSTRUCTION_CLASSES];
    uint64_t active_lanes, lanes; /* summed over vector instructions */
    uint64_t loaded, stored, lds_loaded, lds_stored, bank_conflicts, waves;
};

/* A kernel's run or, with no kernel object, a copy. Times are CLOCK_BOOTTIME's. */
struct span {
    uint64_t start, end, kernel_object, bytes;
    uint32_t gpu, queue;
    uint32_t grid[3], workgroup_size[3];
    struct tally tally;
};

/* ENTRY_ALLOCATOR takes a code_key, and gives the address of its module's malloc, if it has one.
 * ENTRY_DATA_LOADS gives the addresses of the loads on which no branch and no mask depends.
 * ENTRY_REACHES takes a code_key too. The answer is these: an instruction, the addresses that it
 * may touch, and the variable that it starts from. */
struct reach {
    uint64_t pc, low, high, base, size;
};

/* ENTRY_ARRAYS likewise, in the order of the code: an access, and the array that it counts from.
 * The first may instead give the size of the largest that is kept in registers. */
struct array_site {
    uint64_t pc;
    uint32_t space, is_second, base, size;
    int32_t next; /* the distance to another of the same place in the source; they form a ring */
    _Atomic uint32_t has_hit; /* the rest is the checker's own */
    struct finding *_Atomic outside;
};

/* The answer to REQUEST_LOADED is these, each followed by its text. */
struct gdb_image {
    uint64_t base, text_address, text_size;
    char path[512];
};
