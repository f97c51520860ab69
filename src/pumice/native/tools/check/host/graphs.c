/* A graph's copies reach the host's memory at each launch, by when a local variable or a block of
 * the heap may be gone. */
#include <malloc.h>
#include <unwind.h>

#include "calls.h"

enum { LARGEST_STACK = 8 << 20 };

struct operand {
    long handle;
    uint64_t address;
    const struct host_stack *copy;
    uint64_t slot, return_address; /* of the function that it is a variable of, if any */
    bool is_freed;
    struct operand *next;
};

LOCK(lock);
static struct operand *_Atomic operands;

extern int hipStreamGetCaptureInfo_v2(long stream, int *status, uint64_t *id, long *graph,
                                      void *dependencies, size_t *count);

/* The unwinder that libc's backtrace uses. */
#define UNWINDER(name) ((__typeof__(&name))dlsym(dlopen("libgcc_s.so.1", RTLD_LAZY), #name))

static _Unwind_Reason_Code find_owner(struct _Unwind_Context *frame, void *operand)
{
    struct operand *it = operand;
    uint64_t top = UNWINDER(_Unwind_GetCFA)(frame);
    if (top <= it->address)
        return _URC_NO_REASON;
    it->slot = top - sizeof(void *);
    it->return_address = *(uint64_t *)it->slot;
    return _URC_END_OF_STACK;
}

static void add(struct operand operand)
{
    struct operand *it = allocate(sizeof *it);
    HOLD(lock);
    operand.next = operands;
    *it = operand;
    operands = it;
}

static void note_operand(long graph, uint64_t address)
{
    struct operand it = {graph, address, call_outermost()->stack};
    if (!address || !it.copy || heap_find(address))
        return;
    if (address > (uintptr_t)&it)
        UNWINDER(_Unwind_Backtrace)(find_owner, &it);
    add(it);
}

void graphs_note_copy(long graph, long to, long from)
{
    note_operand(graph, to);
    note_operand(graph, from);
}

void graphs_capture_copy(long stream, long to, long from)
{
    int status = 0;
    long graph = 0;
    if (stream && !HIP(hipStreamGetCaptureInfo_v2)(stream, &status, NULL, &graph, NULL, NULL) &&
        status && graph)
        graphs_note_copy(graph, to, from);
}

/* Nothing is freed under the lock, which `free` takes. */
static struct operand *take_out(long handle)
{
    struct operand *taken = NULL;
    HOLD(lock);
    for (struct operand **link = (void *)&operands, *it; (it = *link);) {
        if (handle && it->handle != handle) {
            link = &it->next;
        } else {
            *link = it->next;
            it->next = taken;
            taken = it;
        }
    }
    return taken;
}

void graphs_forget(long handle)
{
    for (struct operand *it = take_out(handle), *next; it; it = next) {
        next = it->next;
        free(it);
    }
}

void graphs_copy(long to, long from)
{
    graphs_forget(to);
    for (struct operand *it = take_out(from), *next; it; it = next) {
        add(*it);
        it->handle = to;
        add(*it);
        next = it->next;
        free(it);
    }
}

void graphs_note_free(void *block)
{
    if (!operands || !block)
        return;
    size_t size = malloc_usable_size(block);
    HOLD(lock);
    for (struct operand *it = operands; it; it = it->next)
        it->is_freed |= it->address - (uintptr_t)block < size;
}

static bool is_gone(const struct operand *it)
{
    uint64_t found;
    return it->is_freed || (it->slot && ((uintptr_t)current_call - it->slot < LARGEST_STACK ||
                                         copy_from_user(&found, it->slot, sizeof found) ||
                                         found != it->return_address));
}

void graphs_launch(long handle)
{
    for (struct operand *it = take_out(handle), *next; it; it = next) {
        if (is_gone(it) && current_call->stack)
            finding_send(
                &(struct finding){PROBLEM_HOST_RACE, .cause = CAUSE_DEAD_SOURCE,
                                  .address = it->address,
                                  .event = {.action = ACTION_CALL, .host = *it->copy},
                                  .other = {.action = ACTION_CALL, .host = *current_call->stack}},
                1);
        else
            add(*it);
        next = it->next;
        free(it);
    }
}
