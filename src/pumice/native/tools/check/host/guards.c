/* Catching the host's own accesses, by closing pages to it.
 *
 * Device memory is always closed. Pinned, managed and registered memory is closed from a launch
 * that may use it until the program has waited. An access that traps is noted, and then let through
 * for one instruction; after many of them, its page is left open instead.
 *
 * A protection key closes pages to all threads but the workers. Where there is none they are closed
 * to everyone, so a worker lifts the guard of what it touches, until the GPU is idle or the program
 * returns from a wait. The host goes unseen meanwhile, so the worker first gives it time to wait.
 */
#include "abi/hsa.h"
#include "calls.h"

enum { FIRST_STEPS = 1024, MORE_STEPS = 32, TRAP_FLAG = 1 << 8, IS_WRITE = 1 << 1 };
enum { NAP = 50 * MICROSECOND, LEAST_PATIENCE = 4 * NAP, MOST_PATIENCE = 200 * MILLISECOND };

struct guard {
    struct allocation *allocation;
    bool is_armed, has_gaps, is_lifted, is_listed;
    uint32_t steps;
    uint64_t needed_until; /* an epoch, before which a launch that is yet to start may use it */
    struct clock users;
    struct guard *next;
};

LOCK(lock);
static int key = -1;
static struct guard *_Atomic listed; /* those that are lifted, and the host's that are armed */
static _Atomic bool watches_any;
static uint32_t running;
static _Atomic uint32_t waiters; /* the program's threads that are in a wait */
static _Atomic bool is_asked;    /* one has found work unfinished, since the last wait */
static __thread struct {
    uint64_t pages[4]; /* that are open for one instruction */
    uint32_t count;
} stepping __attribute__((tls_model("initial-exec")));

static void protect(uint64_t address, size_t size, bool is_closed)
{
    int protection = is_closed && key < 0 ? PROT_NONE : PROT_READ | PROT_WRITE;
    pkey_mprotect((void *)address, size, protection, key < 0 || is_closed ? key : 0);
}

static void set(struct guard *it, bool is_armed, bool is_lifted)
{
    const struct allocation *allocation = it->allocation;
    protect(allocation->region.base, whole_pages(allocation->region.size), is_armed && !is_lifted);
    it->is_armed = is_armed;
    it->is_lifted = is_lifted;
    it->has_gaps = false;
    if (!it->is_listed && is_armed && (is_lifted || allocation->region.is_the_hosts)) {
        it->is_listed = true;
        it->next = listed;
        listed = it;
    }
}

static void prune_list(void)
{
    for (struct guard **link = (void *)&listed, *it; (it = *link);) {
        it->is_listed = it->is_armed && (it->is_lifted || it->allocation->region.is_the_hosts);
        if (it->is_listed)
            link = &it->next;
        else
            *link = it->next;
    }
}

static const struct allocation *owner_of(uint64_t address)
{
    const struct allocation *it = heap_find(address) ?: heap_loose_page(address, false);
    return it && address - it->region.base < whole_pages(it->region.size) ? it : NULL;
}

static struct guard *guard_at(uint64_t address)
{
    const struct allocation *it = owner_of(address);
    return it ? it->guard : NULL;
}

static void arm(struct guard *it)
{
    it->steps = MIN(it->steps + MORE_STEPS, FIRST_STEPS);
    if (!it->is_armed || it->has_gaps)
        set(it, true, it->is_armed && it->is_lifted);
}

static void end_step(ucontext_t *context)
{
    HOLD(lock);
    while (stepping.count) {
        uint64_t page = stepping.pages[--stepping.count];
        const struct guard *it = guard_at(page);
        if (it && it->is_armed && !it->is_lifted)
            protect(page, PAGE, true);
    }
    context->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
}

/* Whether the access is the program's own, and so to be noted. */
static bool let_through(uint64_t address, ucontext_t *context)
{
    HOLD(lock);
    struct guard *it = guard_at(address);
    bool is_the_programs =
        it && it->is_armed && !current_worker && !current_call && pumice_is_checking();
    if (!it)
        return false;
    if (!is_the_programs || !it->allocation->region.is_the_hosts) {
        set(it, it->is_armed && current_worker, current_worker);
        return is_the_programs;
    }
    protect(address & -PAGE, PAGE, false);
    /* gdb would take the step's trap for its own. */
    if (context && !settings.debugs && it->steps && stepping.count < LENGTH(stepping.pages)) {
        it->steps--;
        stepping.pages[stepping.count++] = address & -PAGE;
        context->uc_mcontext.gregs[REG_EFL] |= TRAP_FLAG;
    } else {
        it->has_gaps = true;
    }
    return true;
}

/* A program that keeps busy for longer, or polls memory, gets less time with each launch. */
static void let_the_host_go_first(void)
{
    static _Atomic uint64_t patience = MOST_PATIENCE;
    uint64_t allowed = patience, end = nanoseconds() + allowed;
    while (!waiters && !is_asked) {
        if (nanoseconds() > end) {
            patience = MAX(allowed / 2, LEAST_PATIENCE);
            return;
        }
        nanosleep(&(struct timespec){.tv_nsec = NAP}, NULL);
    }
    patience = MIN(allowed + allowed / 4, MOST_PATIENCE);
}

static bool catch_trap(const siginfo_t *info, ucontext_t *context)
{
    uint64_t address = (uintptr_t)info->si_addr;
    if (info->si_signo == SIGTRAP) {
        bool is_ours = stepping.count;
        if (is_ours)
            end_step(context);
        return is_ours;
    }
    const struct allocation *owner = info->si_signo == SIGSEGV ? owner_of(address) : NULL;
    if (!owner || !owner->guard || info->si_code != (key < 0 ? SEGV_ACCERR : SEGV_PKUERR))
        return false;
    int error = errno;
    const greg_t *registers = context->uc_mcontext.gregs;
    if (current_worker && key < 0 && owner->region.is_the_hosts)
        let_the_host_go_first();
    if (let_through(address, context))
        accesses_note(address, registers[REG_ERR] & IS_WRITE, (void *)registers[REG_RIP], true);
    errno = error;
    return true;
}

void guards_start(void)
{
    if (!trap_handler) {
        key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
        trap_handler = catch_trap;
        signals_install();
    }
}

void guards_enter_worker(void)
{
    if (key >= 0 && pkey_get(key))
        pkey_set(key, 0);
}

void guards_adopt(struct allocation *allocation)
{
    bool is_the_devices = allocation && allocation->region.states;
    if (!allocation || allocation->guard || (is_the_devices && !allocation->region.is_coarse))
        return;
    struct guard *it = allocate(sizeof *it);
    *it = (struct guard){allocation, .steps = FIRST_STEPS};
    HOLD(lock);
    allocation->guard = it;
    if (is_the_devices)
        set(it, true, false);
    else
        watches_any = allocation->region.is_the_hosts = true;
}

void guards_drop(struct allocation *allocation)
{
    if (!allocation->guard)
        return;
    pthread_mutex_lock(&lock);
    struct guard *it = allocation->guard;
    if (it && it->is_armed)
        set(it, false, false);
    if (it && it->is_listed)
        prune_list();
    allocation->guard = NULL;
    pthread_mutex_unlock(&lock);
    free(it);
}

/* Before the launch runs, its arguments are all that shows what it may use. */
void guards_submit(const struct packet *packet)
{
    uint64_t words[MOST_ARGUMENTS];
    if (!watches_any || !is_dispatch(packet))
        return;
    size_t count = read_arguments(packet->kernel_object, packet->kernarg_address, words);
    HOLD(lock);
    for (size_t n = 0; n < count; n++) {
        struct guard *it = guard_at(words[n]);
        if (it && it->allocation->region.is_the_hosts) {
            it->needed_until = epoch_now() + 1;
            arm(it);
        }
    }
}

void guards_note_use(struct allocation *allocation, const struct launch_record *launch)
{
    if (allocation->last_user == launch)
        return;
    HOLD(lock);
    struct guard *it = allocation->guard;
    if (it) {
        uint32_t *ticket = &it->users.tickets[launch->queue % CLOCKS];
        *ticket = MAX(*ticket, launch_ticket(launch));
        if (!it->is_armed)
            arm(it);
    }
    allocation->last_user = launch;
}

void guards_count_launches(int change)
{
    HOLD(lock);
    if ((running += change) || key >= 0)
        return;
    for (struct guard *it = listed; it; it = it->next)
        if (it->is_armed && it->is_lifted)
            set(it, true, false);
    prune_list();
}

void guards_count_waiters(int change)
{
    waiters += change;
}

void guards_note_query(void)
{
    is_asked = true;
}

bool guards_miss_the_host(void)
{
    return key < 0;
}

void guards_relax(const struct clock *known)
{
    is_asked = false;
    if (!listed)
        return;
    epoch_begin();
    HOLD(lock);
    for (struct guard *it = listed; it; it = it->next) {
        if (!it->is_armed || !it->allocation->region.is_the_hosts)
            continue;
        if (it->needed_until <= epoch_oldest() && clock_covers(known, &it->users))
            set(it, false, false);
        else if (it->is_lifted && !waiters)
            set(it, true, false);
    }
    prune_list();
}

void guards_open(const void *buffer, size_t size, bool is_write, const void *caller)
{
    enum { MOST_NOTED = 64 };
    uint64_t start = (uintptr_t)buffer, noted = 0;
    for (uint64_t at = start; trap_handler && at - start < size; at = (at | (PAGE - 1)) + 1) {
        if (!guard_at(at) && at - start > PAGE) /* a registered range may start inside a page */
            return;
        if (guard_at(at) && guard_at(at)->is_armed && let_through(at, NULL) && noted++ < MOST_NOTED)
            accesses_note(at, is_write, caller, false);
    }
}
