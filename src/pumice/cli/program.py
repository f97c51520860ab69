"""Running the user's program unseen: signals go in, and the status comes out."""

import ctypes
import errno
import os
import resource
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

_FORWARDED = {
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGABRT),
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGWINCH, signal.SIGCONT),
    *range(signal.SIGRTMIN, signal.SIGRTMAX + 1),
}
_PR_SET_PDEATHSIG = 1
_original_mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())


def original_environment() -> dict[str, str]:
    """Python adds LC_CTYPE to its own environment when the locale is C."""
    environment = dict(os.environ)
    if "LC_CTYPE" in environment and b"LC_CTYPE=" not in Path("/proc/self/environ").read_bytes():
        del environment["LC_CTYPE"]
    return environment


def hold_signals() -> None:
    """From here on a signal waits for the program, and cannot cut the cleaning up short."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # ignoring it would discard exit statuses
    signal.pthread_sigmask(signal.SIG_BLOCK, {*_FORWARDED, signal.SIGCHLD})


def run(command: Sequence[str], environment: dict[str, str]) -> int:
    """The exit status, or minus the signal that ended it."""
    pid = os.fork()
    if not pid:
        _become(command, environment)
    while True:
        arrived = signal.sigwaitinfo({*_FORWARDED, signal.SIGCHLD})
        if arrived.si_signo == signal.SIGCHLD:
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status)
        # What the terminal sends reaches the whole group, and so the program has it already.
        elif arrived.si_code <= 0 and arrived.si_pid != pid:
            os.kill(pid, arrived.si_signo)


def _become(command: Sequence[str], environment: dict[str, str]) -> NoReturn:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # the one that cannot be forwarded
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these
        signal.signal(number, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, _original_mask)
    try:
        os.execvpe(command[0], list(command), environment)
    except (OSError, ValueError) as error:
        cause = getattr(error, "errno", errno.ENOENT)
        print(f"pumice: cannot run {command[0]}: {os.strerror(cause)}", file=sys.stderr, flush=True)
        os._exit(127 if cause == errno.ENOENT else 126)


def pass_on(status: int) -> int:
    """End as the program did: by its signal, but with no second core dump."""
    if status >= 0:
        return status
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if -status != signal.SIGKILL:
        signal.signal(-status, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
    signal.raise_signal(-status)
    return 128 - status
