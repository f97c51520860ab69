/* What SDMA's packets and PM4's commands have in common. After STEP_BAD, the dispatch's report
 * names the address if that was at fault, and else is as the caller left it. */
#pragma once

#include "queues.h"

INLINE uint64_t pair(const uint32_t *words)
{
    return (uint64_t)words[1] << 32 | words[0];
}

/* The page table does not know all that the process does to its memory, such as `mprotect`. */
#define UNLESS_IT_FAULTS(statement)                                                                \
    ({                                                                                             \
        if (!sigsetjmp(current_worker->on_copy_fault, false)) {                                    \
            current_worker->is_copying = true;                                                     \
            statement;                                                                             \
        }                                                                                          \
        atomic_exchange(&current_worker->is_copying, false);                                       \
    })
struct report command_fault(void); /* once that has given false */

void *command_reach(struct dispatch *dispatch, uint64_t address, uint64_t size); /* or NULL */

void command_fill(char *to, uint32_t pattern, size_t size);

/* A word has 4 or 8 bytes. */
enum step command_load(struct dispatch *dispatch, uint64_t address, unsigned size, uint64_t *value);
enum step command_store(struct dispatch *dispatch, uint64_t address, unsigned size, uint64_t value);
enum step command_poll(struct dispatch *dispatch, uint64_t address, unsigned size,
                       unsigned function, uint64_t reference, uint64_t mask);

/* The operands are an address, the data and the value to compare with, two dwords each. */
enum step command_atomic(struct dispatch *dispatch, unsigned operation, const uint32_t operands[6],
                         bool until_equal, uint64_t *old);
