/* Taking a wave's x86 stack to the stub of its instruction, with all that gdb is to see there. */
#include "debug.h"

enum { STACK_POINTER = 32, FRAME_POINTER = 33, STACK_SIZE = 1 << 16, INT3 = 0xCC };

volatile struct debug_state pumice_debug;
volatile struct tie pumice_debug_ties[MOST_TIES];
struct listed_wave pumice_debug_waves[MOST_LISTED];

/* What a stub finds in the registers by which binary/gdb/locations.py finds variables. */
struct registers {
    uint64_t rax; /* the next stub; or 0 to stop, or 1 to stop with the wave's registers unknown */
    const char *r12, *rbp, *r9; /* the lane's scratch, its frame, and its stack's top */
    const uint32_t *r14, *r15;  /* the SGPRs, and the lane's VGPRs */
};

/* A stub calls `debug_stack_yield` through rbx. gdb has breakpoints at the two stops, which go
 * back by way of the stub, so that `next` leads on from there. */
uint64_t *debug_stack_resume(uint64_t **own, uint64_t *theirs, const struct registers *);
void debug_stack_start(void);
__asm__(".text\n"
        ".hidden debug_stack_resume, debug_stack_start\n"
        ".globl debug_stack_resume, debug_stack_start\n"
        ".globl pumice_debug_stopped, pumice_debug_stopped_compiled\n"
        "debug_stack_resume:\n"
        "    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "    mov %rsp, (%rdi)\n"
        "    mov %rdi, %r13; mov %rsi, %rsp\n"
        "    mov (%rdx), %rax; mov 8(%rdx), %r12; mov 16(%rdx), %rbp; mov 24(%rdx), %r9\n"
        "    mov 32(%rdx), %r14; mov 40(%rdx), %r15\n"
        "    lea debug_stack_yield(%rip), %rbx\n"
        "    jmp debug_stack_arrive\n"
        ".type debug_stack_yield, @function\n"
        "debug_stack_yield:\n"
        "    .cfi_startproc\n"
        "    mov %rsp, %rax\n"
        "    mov (%r13), %rsp\n"
        "    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "    ret\n"
        "debug_stack_arrive:\n"
        "    cmp $1, %rax\n"
        "    jb 1f\n"
        "    je 2f\n"
        "    ret\n"
        "1:  pumice_debug_stopped:\n"
        "    jmp 3f\n"
        "    .cfi_undefined r14; .cfi_undefined r15\n"
        "2:  pumice_debug_stopped_compiled:\n"
        "    nop\n"
        "3:  subq $2, (%rsp)\n"
        "    ret\n"
        "    .cfi_endproc\n"
        ".size debug_stack_yield, . - debug_stack_yield\n"
        ".type debug_stack_start, @function\n"
        "debug_stack_start:\n"
        "    .cfi_startproc\n"
        "    .cfi_undefined rip\n"
        "    nop\n"
        "4:  call *%rax\n"
        "    jmp 4b\n"
        "    .cfi_endproc\n"
        ".size debug_stack_start, . - debug_stack_start\n");

void stack_start(struct wave *wave, uint32_t index)
{
    struct debugged_wave *its = wave->debugged;
    if (!its) {
        its = wave->debugged = allocate(sizeof *its);
        its->top = (uint64_t *)((char *)map_pages(2 * STACK_SIZE) + STACK_SIZE) - 2;
    }
    size_t scratch = (size_t)wave->scratch_size * wave->size;
    if (its->scratch_capacity < scratch) {
        free(its->scratch);
        its->scratch = allocate(its->scratch_capacity = scratch);
    }
    its->pointer = its->top;
    *its->pointer = (uintptr_t)debug_stack_start + 1;
    its->stub = its->has_scratch = its->was_compiled = false;
    its->index = index;
    if (pumice_debug.wave == wave)
        pumice_debug.wave = NULL;
}

bool is_workgroup(const volatile uint64_t wanted[3])
{
    const uint32_t *id = current_worker->workgroup->id;
    return wanted[0] == ANY || (wanted[0] == id[0] && wanted[1] == id[1] && wanted[2] == id[2]);
}

int lane_of(const struct wave *wave, const uint64_t thread[3])
{
    const struct debugged_wave *its = wave->debugged;
    const uint32_t *size = current_worker->workgroup->shape->size;
    uint64_t number = thread[0] + size[0] * (thread[1] + size[1] * thread[2]);
    bool is_here = thread[0] < size[0] && thread[1] < size[1] && number / wave->size == its->index;
    return is_here ? (int)(number % wave->size) : -1;
}

/* A wave that has paused in compiled code leaves it, so that its registers can be read. */
static struct listed_wave listed(const struct workgroup *group, struct wave *wave,
                                 const struct wave *current)
{
    const struct debugged_wave *its = wave->debugged;
    const struct unit *unit = wave->variant->unit;
    uint32_t next = unit->blocks[wave->block].first;
    bool waits = wave->at_barrier && wave != current_worker->wave;
    if (wave->version && wave != current)
        version_leave(wave);
    return (struct listed_wave){
        stub_for(wave->entry + (wave == current ? wave->pc : unit->ops[next - waits].offset)),
        wave_exec(wave),
        {group->id[0], group->id[1], group->id[2]},
        its->index,
        waits,
        (uintptr_t)wave->scalars,
        (uintptr_t)wave->vectors,
        (uintptr_t)wave->lds};
}

static void list_waves(const struct wave *current)
{
    size_t count = 0;
    for (const struct assignment *each = current_worker->assignments; each; each = each->next)
        for (const struct workgroup *group = each->resident; group; group = group->next)
            for (uint32_t i = 0; i < group->started && count < MOST_LISTED; i++)
                if (group->waves[i])
                    pumice_debug_waves[count++] = listed(group, group->waves[i], current);
    pumice_debug.wave_count = count;
}

static void describe(const struct wave *wave)
{
    const struct worker *worker = current_worker;
    const struct debugged_wave *its = wave->debugged;
    list_waves(wave);
    pumice_debug.wave = wave;
    pumice_debug.index = its->index;
    for (int axis = 0; axis < 3; axis++) {
        pumice_debug.workgroup[axis] = worker->workgroup->id[axis];
        pumice_debug.size[axis] = worker->workgroup->shape->size[axis];
    }
    pumice_debug.scratch = (uintptr_t)its->scratch;
    pumice_debug.kernel_object = worker->dispatch->report.kernel_object;
    pumice_debug.kernarg = worker->dispatch->launch.kernarg;
    pumice_debug.scalars = (uintptr_t)wave->scalars;
    pumice_debug.vectors = (uintptr_t)wave->vectors;
    pumice_debug.lds = (uintptr_t)wave->lds;
    pumice_debug.lds_size = wave->lds_size;
    pumice_debug.wave_size = wave->size;
    pumice_debug.scratch_size = wave->scratch_size;
}

/* All that gdb may ask for, which a mere call or return can do without. */
static void show(const struct wave *wave)
{
    struct debugged_wave *its = wave->debugged;
    if (pumice_debug.wave != wave)
        describe(wave);
    pumice_debug.was_compiled = its->was_compiled;
    for (size_t lane = 0; !its->has_scratch && lane < wave->size; lane++)
        for (uint32_t at = 0; at < wave->scratch_size; at += 4)
            memcpy(its->scratch + lane * wave->scratch_size + at, in_scratch(wave, at, lane), 4);
    its->has_scratch = true;
}

void stack_note_store(struct wave *wave, const struct watched *it)
{
    struct debugged_wave *its = wave->debugged;
    if (!its->has_scratch || it->access.space == SPACE_GLOBAL || it->access.space == SPACE_LDS)
        return;
    uint64_t addresses[MAX_LANES], size = it->access.size;
    lane_addresses(it, addresses);
    FOR_EACH_LANE (lane, it->mask) {
        uint32_t offset = addresses[lane];
        if (space_of(it->access, addresses[lane]) == SPACE_PRIVATE &&
            offset + size <= wave->scratch_size)
            memcpy(its->scratch + lane * wave->scratch_size + offset, it->buffer + lane * size,
                   size);
    }
    its->has_scratch = !(it->how & WATCH_LOAD); /* an atomic's result is not known yet */
}

/* At a breakpoint one that is tied, or else the chosen one, or else the first that is active. */
static uint64_t lane_to_show(const struct wave *wave, uint64_t stub)
{
    uint64_t exec = wave_exec(wave), chosen = pumice_debug.lane % wave->size;
    for (size_t i = 0; stub > 1 && *(uint8_t *)stub == INT3 && i < pumice_debug.tie_count; i++) {
        struct tie tie = pumice_debug_ties[i];
        int lane = is_workgroup(tie.workgroup) ? lane_of(wave, tie.thread) : -1;
        if (lane >= 0 && exec >> lane & 1)
            return lane;
    }
    return !exec || exec >> chosen & 1 ? chosen : (uint64_t)__builtin_ctzll(exec);
}

static void resume(struct wave *wave, uint64_t stub)
{
    static uint64_t *worker_stack;
    struct debugged_wave *its = wave->debugged;
    bool is_swizzled = current_worker->dispatch->kernel->kernel.scratch_descriptor != NO_SGPR;
    uint32_t shift = is_swizzled ? __builtin_ctz(wave->size) : 0;
    uint64_t frame = wave->scalars[FRAME_POINTER] >> shift;
    uint64_t top = wave->scalars[STACK_POINTER] >> shift, lane = lane_to_show(wave, stub);
    const char *scratch = its->scratch + lane * wave->scratch_size;
    pumice_debug.frame = its->pointer[1 + STACK_SIZE / 8] = frame;
    pumice_debug.stack = top;
    struct registers registers = {stub,          scratch,       scratch + frame,
                                  scratch + top, wave->scalars, wave->vectors + lane};
    its->pointer = debug_stack_resume(&worker_stack, its->pointer, &registers);
}

/* A return leads to the stub after its call, which need not be the one that is wanted next. */
static void move_to_stub(struct wave *wave)
{
    struct debugged_wave *its = wave->debugged;
    uint64_t stub = stub_for(wave->entry + wave->pc);
    if (!stub)
        return;
    do
        resume(wave, stub);
    while (*its->pointer != stub + 2);
    its->stub = stub;
}

void stack_visit(struct wave *wave, bool may_stop)
{
    if (may_stop || *(uint8_t *)stub_for(wave->entry + wave->pc) == INT3)
        show(wave);
    move_to_stub(wave);
}

void stack_stop(struct wave *wave, uint64_t reason, const char *text, uint64_t offset)
{
    struct debugged_wave *its = wave->debugged;
    uint64_t stub = stub_for(wave->entry + wave->pc);
    if (!stub)
        return;
    pumice_debug.wave = NULL;
    show(wave);
    if (its->stub != stub)
        move_to_stub(wave);
    pumice_debug.reason = reason, pumice_debug.text = text, pumice_debug.offset = offset;
    resume(wave, wave->version != NULL);
}
