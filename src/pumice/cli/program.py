"""Running the user's program unseen: signals go in, and the status comes out."""

import ctypes
import errno
import os
import resource
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

_FORWARDED = {
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGABRT),
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGWINCH, signal.SIGCONT),
    *range(signal.SIGRTMIN, signal.SIGRTMAX + 1),
}
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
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


class _Bystander:
    """An idle process in our group. A signal that it has too was sent to the whole group."""

    def __init__(self) -> None:
        self.pid = 0
        self._input, self._lifeline = os.pipe()
        self._start()

    def _start(self) -> None:
        files = [(os.POSIX_SPAWN_DUP2, self._input, fd) for fd in range(3)]
        with suppress(OSError):  # it inherits our mask, so signals stay pending there
            self.pid = os.posix_spawn("/bin/cat", ["cat"], {}, file_actions=files)

    def _stop(self) -> None:
        if self.pid:
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)
            self.pid = 0

    def close(self) -> None:
        self._stop()
        os.close(self._input)
        os.close(self._lifeline)

    def has_had(self, number: int) -> bool:
        pending = 0
        with suppress(OSError, IndexError):
            status = Path(f"/proc/{self.pid}/status").read_text()
            pending = int(status.partition("ShdPnd:")[2].split()[0], 16)
        if has_it := bool(pending >> number - 1 & 1):
            self._stop()
            self._start()
        return has_it


def run(
    command: Sequence[str], environment: dict[str, str], others: Mapping[int, Callable[[int], None]]
) -> tuple[int, bool]:
    """The exit status, or minus the signal that ended it, and whether it has left orphans.

    `others` are the caller's own children, and what to call with the status of one that ends.
    """
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    gate, keeper = os.pipe()  # until there is a bystander, the group's signals would count twice
    pid = os.fork()
    if not pid:
        os.close(keeper)
        os.read(gate, 1)
        _become(command, environment)
    bystander, status = _Bystander(), None
    os.close(keeper)
    os.close(gate)
    while status is None:
        arrived = signal.sigwaitinfo({*_FORWARDED, signal.SIGCHLD})
        if arrived.si_signo == signal.SIGCHLD:
            ended = _reap()
            for child in ended.keys() & others.keys():
                others[child](ended[child])
            bystander.pid *= bystander.pid not in ended
            status = ended.get(pid)
            continue
        # What the terminal or a job's manager sends to the whole group, the program has already.
        was_for_group = bystander.has_had(arrived.si_signo) and os.getpgid(pid) == os.getpgrp()
        if not was_for_group and arrived.si_code <= 0 and arrived.si_pid != pid:
            os.kill(pid, arrived.si_signo)
    bystander.close()
    return os.waitstatus_to_exitcode(status), _has_children_besides(set(others))


def _reap() -> dict[int, int]:
    ended = {}
    with suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            ended[child[0]] = child[1]
    return ended


def _has_children_besides(known: set[int]) -> bool:
    try:
        children = Path(f"/proc/self/task/{os.getpid()}/children").read_text()
    except OSError:
        return True
    return not set(map(int, children.split())) <= known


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
