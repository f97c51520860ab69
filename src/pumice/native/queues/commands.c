/* What the copy engine and the command processor themselves do to memory. */
#include "commands.h"

enum { ALWAYS, LESS, AT_MOST, EQUAL, UNEQUAL, AT_LEAST, GREATER };

/* The L2's atomic operations. One bit makes them wide, and the next drops the result. */
enum { SWAP = 7, COMPARE_SWAP, ADD = 15, SUB, SMIN, UMIN, SMAX, UMAX, AND, OR, XOR, INC, DEC };
enum { WIDE = 32 };

struct report command_fault(void)
{
    return (struct report){FAULT_UNMAPPED, .address = current_worker->fault_address};
}

bool command_catch_fault(const siginfo_t *info)
{
    struct worker *worker = current_worker;
    if (!worker || !atomic_exchange(&worker->is_copying, false))
        return false;
    worker->fault_address = (uintptr_t)info->si_addr;
    siglongjmp(worker->on_copy_fault, 1);
}

void *command_reach(struct dispatch *dispatch, uint64_t address, uint64_t size)
{
    for (uint64_t at = address; at - address < size; at = (at | (PAGE - 1)) + 1) {
        if (!is_mapped(at)) {
            dispatch->report = (struct report){FAULT_UNMAPPED, .address = at};
            return alias_find(address, size);
        }
    }
    return (void *)address;
}

void command_fill(char *to, uint32_t pattern, size_t size)
{
    for (; size >= sizeof pattern; size -= sizeof pattern)
        to = mempcpy(to, &pattern, sizeof pattern);
    memcpy(to, &pattern, size);
}

static void *reach_word(struct dispatch *dispatch, uint64_t address, unsigned size)
{
    return address % size ? NULL : command_reach(dispatch, address, size);
}

static uint64_t load(const void *word, unsigned size)
{
    return size == 4 ? *(_Atomic uint32_t *)word : *(_Atomic uint64_t *)word;
}

enum step command_load(struct dispatch *dispatch, uint64_t address, unsigned size, uint64_t *value)
{
    const void *word = reach_word(dispatch, address, size);
    *value = word ? load(word, size) : 0;
    return word ? STEP_DONE : STEP_BAD;
}

enum step command_store(struct dispatch *dispatch, uint64_t address, unsigned size, uint64_t value)
{
    void *word = reach_word(dispatch, address, size);
    if (!word)
        return STEP_BAD;
    if (size == 4)
        *(_Atomic uint32_t *)word = value;
    else
        *(_Atomic uint64_t *)word = value;
    eventcount_advance(signal_wakeup(word));
    return STEP_DONE;
}

enum step command_poll(struct dispatch *dispatch, uint64_t address, unsigned size,
                       unsigned function, uint64_t reference, uint64_t mask)
{
    uint64_t value;
    if (function > GREATER || command_load(dispatch, address, size, &value) == STEP_BAD)
        return STEP_BAD;
    value &= mask;
    const bool holds[] = {
        [ALWAYS] = true,
        [LESS] = value<
            reference, [AT_MOST] = value <= reference, [EQUAL] = value == reference,
            [UNEQUAL] = value != reference, [AT_LEAST] = value >= reference, [GREATER] = value>
            reference,
    };
    return holds[function] ? STEP_DONE : STEP_BLOCKED;
}

static uint64_t combine(unsigned operation, uint64_t old, uint64_t data, uint64_t expected)
{
    uint64_t sign = 1ull << (operation & WIDE ? 63 : 31);
    const uint64_t results[] = {
        [SWAP] = data,
        [COMPARE_SWAP] = old == expected ? data : old,
        [ADD] = old + data,
        [SUB] = old - data,
        [SMIN] = MIN(old ^ sign, data ^ sign) ^ sign,
        [UMIN] = MIN(old, data),
        [SMAX] = MAX(old ^ sign, data ^ sign) ^ sign,
        [UMAX] = MAX(old, data),
        [AND] = old & data,
        [OR] = old | data,
        [XOR] = old ^ data,
        [INC] = old >= data ? 0 : old + 1,
        [DEC] = old - 1 >= data ? data : old - 1,
    };
    return results[operation % WIDE];
}

static bool replace(void *word, unsigned size, uint64_t old, uint64_t new)
{
    return size == 4 ? __sync_bool_compare_and_swap((uint32_t *)word, old, new)
                     : __sync_bool_compare_and_swap((uint64_t *)word, old, new);
}

enum step command_atomic(struct dispatch *dispatch, unsigned operation, const uint32_t operands[6],
                         bool until_equal, uint64_t *old)
{
    unsigned size = operation & WIDE ? 8 : 4, kind = operation % WIDE;
    bool is_known = kind == SWAP || kind == COMPARE_SWAP || (kind >= ADD && kind <= DEC);
    void *word = is_known ? reach_word(dispatch, pair(operands), size) : NULL;
    if (!word)
        return STEP_BAD;
    uint64_t data = size == 8 ? pair(operands + 2) : operands[2];
    uint64_t expected = size == 8 ? pair(operands + 4) : operands[4];
    do
        *old = load(word, size);
    while (!replace(word, size, *old, combine(operation, *old, data, expected)));
    eventcount_advance(signal_wakeup(word));
    return until_equal && *old != expected ? STEP_BLOCKED : STEP_DONE;
}
