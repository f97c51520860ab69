/* `pumice debug`: each wave has an x86 stack that stock gdb can follow.
 *
 * The driver makes a gdb image of each code object: x86 code with a stub at every instruction's
 * address, and the same DWARF (driver/explain/gdb_images.py has the stubs). Before the first tier
 * runs an instruction, the worker goes to that stub, on the wave's stack, and comes straight back.
 * So breakpoints, stepping and backtraces are gdb's usual ones. debug/extension.py does the rest.
 */
#include "tools.h"

enum { FRAME_POINTER = 33, STACK_SIZE = 1 << 16 };

struct debug_stack {
    /* Above the stack lies as much again, where each frame has its offset in scratch. */
    uint64_t *pointer, *top;
    char *scratch; /* a copy, with each lane's bytes together */
    size_t scratch_capacity;
    uint64_t stub;
};

struct loaded_image {
    uint64_t base, start, end;
    char *text;
    void *untouched; /* the stubs without gdb's breakpoints */
    struct loaded_image *next;
};

/* What the extension reads and writes: all 64-bit, in the order of its `_STATE`. */
EXPORT volatile struct {
    uint64_t must_pause, lane, running;
    const struct wave *wave;
    const char *text;
    uint64_t offset, scratch, kernel_object, kernarg, index, workgroup[3], size[3];
    uint64_t scalars, vectors, lds, lds_size, wave_size, scratch_size, frame, pc;
} pumice_debug;

static struct loaded_image *_Atomic images;
static uint64_t *worker_stack;

/* The extension has a breakpoint here, and one at `pumice_debug_stopped`. */
EXPORT __attribute__((noinline)) void pumice_debug_loaded(void)
{
    __asm__ volatile("" ::: "memory");
}

/* A stub calls `debug_stack_yield` through rbx. It returns with the next stub in rax, the lane's
 * scratch in r12 and its frame in rbp; or, if rax is zero, it first stops in the debugger. */
uint64_t *debug_stack_resume(uint64_t **own, uint64_t *theirs, uint64_t stub, void *scratch,
                             void *frame);
void debug_stack_start(void);
__asm__(".text\n"
        ".hidden debug_stack_resume, debug_stack_start\n"
        ".globl debug_stack_resume, debug_stack_start\n"
        "debug_stack_resume:\n"
        "    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "    mov %rsp, (%rdi)\n"
        "    mov %rdi, %r13; mov %rsi, %rsp; mov %rdx, %rax; mov %rcx, %r12; mov %r8, %rbp\n"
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
        "    test %rax, %rax\n"
        "    jz 1f\n"
        "    ret\n"
        ".globl pumice_debug_stopped\n"
        "1:  pumice_debug_stopped:\n"
        "    jmp debug_stack_yield\n"
        "    .cfi_endproc\n"
        ".size debug_stack_yield, . - debug_stack_yield\n"
        ".type debug_stack_start, @function\n"
        "debug_stack_start:\n"
        "    .cfi_startproc\n"
        "    .cfi_undefined rip\n"
        "    nop\n"
        "2:  call *%rax\n"
        "    jmp 2b\n"
        "    .cfi_endproc\n"
        ".size debug_stack_start, . - debug_stack_start\n");

static void load_images(const char *answer, size_t size)
{
    for (const char *at = answer; at < answer + size;) {
        struct gdb_image head;
        memcpy(&head, at, sizeof head);
        /* The whole image is reserved, so that its other symbols fall on nothing else. */
        char *stubs = reserve_pages(head.text_address + head.text_size, PROT_READ | PROT_WRITE);
        memcpy(stubs + head.text_address, at + sizeof head, head.text_size);
        if (mprotect(stubs, head.text_address + head.text_size, PROT_READ | PROT_EXEC))
            fatal("cannot make code for the debugger (%s)", strerror(errno));
        struct loaded_image *image = allocate(sizeof *image);
        uint64_t start = head.base + head.text_address;
        void *untouched = memcpy(allocate(head.text_size), at + sizeof head, head.text_size);
        *image = (struct loaded_image){head.base, start,     start + head.text_size,
                                       stubs,     untouched, images};
        images = image;
        pumice_debug.text = head.path;
        pumice_debug.offset = (uintptr_t)stubs;
        pumice_debug_loaded();
        at += sizeof head + head.text_size;
    }
}

static const struct loaded_image *image_at(uint64_t pc)
{
    const struct loaded_image *image = images;
    while (image && (pc < image->start || pc >= image->end))
        image = image->next;
    return image;
}

static uint64_t stub_for(uint64_t pc)
{
    const struct loaded_image *image = image_at(pc);
    return image ? (uintptr_t)image->text + (pc - image->base) : 0;
}

/* Code with a breakpoint runs its first wave first, since people expect to stop in thread 0. */
static void order_waves(struct dispatch *dispatch, struct workgroup *workgroup)
{
    const struct loaded_image *image = image_at(dispatch->kernel->kernel.entry);
    bool may_stop = image && memcmp((void *)stub_for(image->start), image->untouched,
                                    image->end - image->start);
    for (uint32_t turn = 0, count = workgroup->shape->waves; turn < count; turn++)
        workgroup->detours[turn] = may_stop ? turn ^ (turn + count - 1) % count : 0;
}

static void start_dispatch(struct dispatch *dispatch)
{
    (void)dispatch;
    pumice_debug.running++;
}

static void end_dispatch(struct dispatch *dispatch)
{
    (void)dispatch;
    pumice_debug.running--;
}

static void start_wave(struct wave *wave, uint32_t index)
{
    (void)index;
    struct debug_stack *stack = wave->observed;
    if (!stack) {
        stack = wave->observed = allocate(sizeof *stack);
        stack->top = (uint64_t *)((char *)map_pages(2 * STACK_SIZE) + STACK_SIZE) - 2;
    }
    size_t scratch = (size_t)wave->scratch_size * wave->size;
    if (stack->scratch_capacity < scratch) {
        free(stack->scratch);
        stack->scratch = allocate(stack->scratch_capacity = scratch);
    }
    stack->pointer = stack->top;
    *stack->pointer = (uintptr_t)debug_stack_start + 1;
    stack->stub = 0;
}

static void describe(const struct wave *wave)
{
    const struct worker *worker = current_worker;
    const struct debug_stack *stack = wave->observed;
    bool is_swizzled = worker->dispatch->kernel->kernel.scratch_descriptor != NO_SGPR;
    pumice_debug.frame = wave->scalars[FRAME_POINTER] / (is_swizzled ? wave->size : 1);
    pumice_debug.pc = wave->entry + wave->pc;
    if (pumice_debug.wave == wave && stack->stub)
        return;
    pumice_debug.wave = wave;
    for (uint32_t i = 0; i < worker->workgroup->started; i++)
        pumice_debug.index = worker->workgroup->waves[i] == wave ? i : pumice_debug.index;
    for (int axis = 0; axis < 3; axis++) {
        pumice_debug.workgroup[axis] = worker->workgroup->id[axis];
        pumice_debug.size[axis] = worker->workgroup->shape->size[axis];
    }
    pumice_debug.scratch = (uintptr_t)stack->scratch;
    pumice_debug.kernel_object = worker->dispatch->report.kernel_object;
    pumice_debug.kernarg = worker->dispatch->launch.kernarg;
    pumice_debug.scalars = (uintptr_t)wave->scalars;
    pumice_debug.vectors = (uintptr_t)wave->vectors;
    pumice_debug.lds = (uintptr_t)wave->lds;
    pumice_debug.lds_size = wave->lds_size;
    pumice_debug.wave_size = wave->size;
    pumice_debug.scratch_size = wave->scratch_size;
}

/* It shows the chosen lane if that is active, and otherwise the first that is. */
static void move_to_stub(struct wave *wave, uint64_t stub)
{
    struct debug_stack *stack = wave->observed;
    describe(wave);
    uint64_t exec = wave_exec(wave), lane = pumice_debug.lane % wave->size;
    lane = !exec || exec >> lane & 1 ? lane : (uint64_t)__builtin_ctzll(exec);
    char *scratch = stack->scratch + lane * wave->scratch_size;
    stack->pointer[1 + STACK_SIZE / 8] = pumice_debug.frame;
    stack->stub = stub ? stub : stack->stub;
    stack->pointer = debug_stack_resume(&worker_stack, stack->pointer, stub, scratch,
                                        scratch + pumice_debug.frame);
}

/* A line for each wave that has started and not ended, for the extension to list. */
EXPORT struct {
    uint64_t stub, exec, workgroup[3], index, at_barrier, scalars, vectors, lds;
} pumice_debug_waves[4096];
EXPORT uint64_t pumice_debug_wave_count;

static void list_waves(void)
{
    size_t count = 0;
    for (const struct assignment *assignment = current_worker->assignments; assignment;
         assignment = assignment->next) {
        for (const struct workgroup *group = assignment->resident; group; group = group->next) {
            for (uint32_t i = 0; i < group->started && count < LENGTH(pumice_debug_waves); i++) {
                const struct wave *wave = group->waves[i];
                if (wave)
                    pumice_debug_waves[count++] = (__typeof__(*pumice_debug_waves)){
                        ((const struct debug_stack *)wave->observed)->stub,
                        wave_exec(wave),
                        {group->id[0], group->id[1], group->id[2]},
                        i,
                        wave->at_barrier && wave != current_worker->wave,
                        (uintptr_t)wave->scalars,
                        (uintptr_t)wave->vectors,
                        (uintptr_t)wave->lds};
            }
        }
    }
    pumice_debug_wave_count = count;
}

static enum exit run_op(struct wave *wave, const struct op *op)
{
    struct debug_stack *stack = wave->observed;
    uint64_t stub = stub_for(wave->entry + wave->pc);
    if (stub) {
        if (pumice_debug.wave != wave || !stack->stub)
            list_waves();
        move_to_stub(wave, stub);
        if (pumice_debug.must_pause) {
            pumice_debug.must_pause = false;
            pumice_debug.text = NULL;
            move_to_stub(wave, 0);
        }
    }
    return op->run(wave, op);
}

static void stop_at_fault(struct wave *wave, const struct report *report)
{
    static const char *const reasons[] = {
        [FAULT_UNMAPPED] = "touched memory that is not mapped for the GPU",
        [FAULT_SCRATCH] = "stored past the end of its private memory",
        [FAULT_MISALIGNED] = "made a misaligned atomic access",
        [FAULT_NO_CODE] = "jumped to where there is no code",
        [FAULT_TRAP] = "trapped",
        [FAULT_INSTRUCTION] = "reached an instruction that is illegal, or that Pumice lacks",
    };
    if (!((struct debug_stack *)wave->observed)->stub || report->fault >= LENGTH(reasons))
        return;
    pumice_debug.text = reasons[report->fault];
    pumice_debug.offset = report->address;
    pumice_debug.lane = report->lane == NO_LANE ? pumice_debug.lane : report->lane;
    move_to_stub(wave, 0);
}

static enum verdict copy_scratch(struct wave *wave, struct watched *it)
{
    if (it->how != WATCH_STORE || it->access.space == SPACE_GLOBAL || it->access.space == SPACE_LDS)
        return VERDICT_PERFORM;
    uint64_t addresses[MAX_LANES], size = it->access.size;
    char *scratch = ((struct debug_stack *)wave->observed)->scratch;
    lane_addresses(it, addresses);
    FOR_EACH_LANE (lane, it->mask) {
        uint32_t offset = addresses[lane];
        if (space_of(it->access, addresses[lane]) == SPACE_PRIVATE &&
            offset + size <= wave->scratch_size)
            memcpy(scratch + lane * wave->scratch_size + offset, it->buffer + lane * size, size);
    }
    return VERDICT_PERFORM;
}

const struct observer debugger = {
    .code_loaded = load_images,
    .dispatch_started = start_dispatch,
    .dispatch_ended = end_dispatch,
    .workgroup_started = order_waves,
    .wave_started = start_wave,
    .wave_failed = stop_at_fault,
    .run_op = run_op,
    .access = copy_scratch,
};
