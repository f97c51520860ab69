/* `pumice debug`: each wave has an x86 stack that stock gdb can follow.
 *
 * The driver makes a gdb image of each code object: x86 code with a stub at every instruction's
 * address, and the same DWARF (driver/explain/gdb_images.py has the stubs). Where gdb may want to
 * stop, a wave keeps to the first tier, and before each instruction the worker goes to its stub, on
 * the wave's stack, and comes straight back. So breakpoints, stepping and backtraces are gdb's
 * usual ones. Elsewhere a wave visits only its calls and returns, which keeps its stack right.
 * pumice/debug does the rest, inside gdb.
 */
#pragma once

#include "tools/tools.h"

enum { MOST_TIES = 16, MOST_WATCHPOINTS = 16, MOST_LISTED = 4096 };
enum { STOP_INTERRUPT, STOP_FAULT, STOP_FINDING, STOP_WATCHPOINT };
static const uint64_t ANY = UINT64_MAX;

/* What gdb reads and writes. All is 64-bit, and in the order of debug/inferior.py. */
struct debug_state {
    uint64_t must_pause, lane;
    uint64_t changes;                    /* rises whenever breakpoints may have changed */
    uint64_t tie_count, are_all_tied;    /* if so, no other workgroup can stop at one */
    uint64_t watchpoint_count, hit, old; /* at a stop: which, and where its old bytes are */
    uint64_t running, reason;
    const char *text;
    uint64_t offset; /* a fault's address, or a changed byte's in its watchpoint */
    const struct wave *wave;
    uint64_t scratch, kernel_object, kernarg, index, workgroup[3], size[3];
    uint64_t scalars, vectors, lds, lds_size, wave_size, scratch_size, frame, stack, was_compiled;
    uint64_t wave_count;
};

/* A breakpoint's workgroup and thread. Either may be ANY. */
struct tie {
    uint64_t workgroup[3], thread[3];
};

/* One on LDS has an offset, and holds for one kernel. */
struct watchpoint {
    uint64_t address, size, kernel_object, workgroup[3];
};

/* A wave that has started and not ended. */
struct listed_wave {
    uint64_t stub, exec, workgroup[3], index, at_barrier, scalars, vectors, lds;
};

extern EXPORT volatile struct debug_state pumice_debug;
extern EXPORT volatile struct tie pumice_debug_ties[MOST_TIES];
extern EXPORT volatile struct watchpoint pumice_debug_watchpoints[MOST_WATCHPOINTS];
extern EXPORT struct listed_wave pumice_debug_waves[MOST_LISTED];

struct debugged_wave {
    /* Above the stack lies as much again, where each frame has its offset in scratch. */
    uint64_t *pointer, *top;
    uint64_t stub; /* the last that it has visited */
    char *scratch; /* a copy, with each lane's bytes together */
    size_t scratch_capacity;
    bool has_scratch;  /* the copy is up to date */
    bool was_compiled; /* so a register that the kernel no longer needs may be stale */
    uint32_t index;
};

/* images.c. A pc that is in no image has the stub zero. */
void images_load(const char *answer, size_t size);
uint64_t stub_for(uint64_t pc);
bool stub_is_plain(uint64_t pc); /* neither a call nor a return */
bool has_breakpoint(uint64_t start, uint64_t end);
bool image_has_breakpoint(uint64_t pc);

/* stacks.c */
void stack_start(struct wave *wave, uint32_t index);
void stack_visit(struct wave *wave, bool may_stop); /* at a pc that has a stub */
void stack_stop(struct wave *wave, uint64_t reason, const char *text, uint64_t offset);
void stack_note_store(struct wave *wave, const struct watched *store);
bool is_workgroup(const volatile uint64_t wanted[3]);           /* the one that is running */
int lane_of(const struct wave *wave, const uint64_t thread[3]); /* negative in another wave */

/* watchpoints.c */
void watchpoints_note_store(struct wave *wave, const struct watched *store);
void watchpoints_check(struct wave *wave); /* after each instruction */
