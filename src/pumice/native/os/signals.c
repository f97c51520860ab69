/* SIGSEGV and SIGBUS come here first. Those that no kernel caused go on to the program's handler.
 */
#include "os.h"

signal_handler *const *signal_handlers;
bool (*trap_handler)(const siginfo_t *info, ucontext_t *context);
static _Atomic bool is_installed;
static const int numbers[] = {SIGSEGV, SIGBUS, SIGTRAP};
static struct sigaction theirs[LENGTH(numbers)];

static struct sigaction *their_action(int number)
{
    for (size_t n = 0; n < LENGTH(numbers); n++)
        if (number == numbers[n] && (number != SIGTRAP || trap_handler))
            return &theirs[n];
    return NULL;
}

static void handle(int number, siginfo_t *info, void *context)
{
    if (info->si_code > 0 && IF_SET(trap_handler, info, context))
        return;
    bool is_fault = info->si_code > 0 && number != SIGTRAP;
    for (signal_handler *const *each = signal_handlers; is_fault && *each; each++)
        if ((*each)(info))
            return;

    struct sigaction action = *their_action(number);
    if (action.sa_handler == SIG_IGN && !is_fault)
        return;
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
        REAL(sigaction)(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
        if (!is_fault) /* a fault simply happens again */
            raise(number);
        return;
    }
    if (action.sa_flags & SA_RESETHAND)
        *their_action(number) = (struct sigaction){.sa_handler = SIG_DFL};
    if (!(action.sa_flags & SA_NODEFER))
        sigaddset(&action.sa_mask, number);
    pthread_sigmask(SIG_BLOCK, &action.sa_mask, NULL);
    if (action.sa_flags & SA_SIGINFO)
        action.sa_sigaction(number, info, context);
    else
        action.sa_handler(number);
}

/* Without preloading we cannot see a program replace the handler, so that case asks again. */
void signals_install(void)
{
    struct sigaction old,
        ours = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
    for (size_t n = 0; n < LENGTH(numbers); n++)
        if (their_action(numbers[n]) && !REAL(sigaction)(numbers[n], &ours, &old) &&
            old.sa_sigaction != handle)
            theirs[n] = old;
    is_installed = true;
}

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    struct sigaction *kept = is_installed ? their_action(number) : NULL;
    if (!kept)
        return REAL(sigaction)(number, action, old);
    struct sigaction previous = *kept;
    if (action)
        *kept = *action;
    if (old)
        *old = previous;
    return 0;
}

static sighandler_t set_handler(__typeof__(&signal) real, int number, sighandler_t handler,
                                int flags)
{
    if (!is_installed || !their_action(number))
        return real(number, handler);
    struct sigaction old;
    sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, &old);
    return old.sa_handler;
}

EXPORT sighandler_t signal(int number, sighandler_t handler)
{
    return set_handler(REAL(signal), number, handler, SA_RESTART);
}

/* What `signal` is in a program that was compiled as strict ISO C. */
EXPORT sighandler_t __sysv_signal(int number, sighandler_t handler)
{
    return set_handler(REAL(__sysv_signal), number, handler, SA_RESETHAND | SA_NODEFER);
}
