/* HIP's calls that fail. Each is reported at once, since a crash often follows, and taken back if
 * the program then asks for the last error. The driver sees whether the result is looked at. */
#include "calls.h"

enum { DEINITIALIZED = 4, PEER_ACCESS_ENABLED = 704, REMEMBERED = 64 };

static __thread struct failure {
    struct finding finding;
    struct failure *earlier;
} *unseen;
static __thread uint32_t unseen_count;
static __thread bool has_brackets;

extern const char *hipGetErrorName(int status);

/* The next launch is one with <<< >>>, whose result the program cannot have. */
void errors_note_brackets(void)
{
    has_brackets = true;
}

/* A kernel's fault has been reported as that. */
static bool is_a_mistake(int status)
{
    return status != DEINITIALIZED && status != PEER_ACCESS_ENABLED &&
           !lapse_is_known(LAPSE_STOPPED);
}

static void take_back(void)
{
    for (struct failure *it; (it = unseen); free(it)) {
        finding_send(&it->finding, -1);
        unseen = it->earlier;
    }
    unseen_count = 0;
}

void errors_note(const struct call *call, int status)
{
    if (call->roles & LOOKS)
        return take_back();
    bool is_launch = has_brackets && !strncmp(call->name, "hipLaunchKernel", 15);
    has_brackets = false;
    if (!is_a_mistake(status) || unseen_count == REMEMBERED)
        return;
    struct failure *it = allocate(sizeof *it);
    *it =
        (struct failure){{PROBLEM_API, .cause = is_launch ? CAUSE_FAILED_LAUNCH : CAUSE_FAILED_CALL,
                          .event.action = ACTION_CALL},
                         unseen};
    note_stack_from(&it->finding.event.host, call->caller, call->name);
    strncpy(it->finding.error, HIP(hipGetErrorName)(status), sizeof it->finding.error - 1);
    finding_send(&it->finding, 1);
    unseen = it;
    unseen_count++;
}

/* A packet has 32 bits for the threads along each axis, and HIP does not always refuse more. */
void errors_check_grid(const struct call *call, const long *grid, const long *block)
{
    const uint32_t *groups = (void *)grid, *threads = (void *)block;
    has_brackets = false;
    for (int axis = 0; axis < 3 && call->stack; axis++)
        if ((uint64_t)groups[axis] * threads[axis] > UINT32_MAX)
            return finding_send(
                &(struct finding){PROBLEM_API, .cause = CAUSE_WRAPPED_GRID,
                                  .event = {.action = ACTION_CALL, .host = *call->stack}},
                1);
}
