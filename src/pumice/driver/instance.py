"""A driver as its owner sees it: a private directory, and a process that serves it."""

import errno
import fcntl
import gc
import marshal
import os
import socket
import sys
from contextlib import suppress
from ctypes import sizeof
from pathlib import Path
from typing import NoReturn

from pumice.driver.config import Config
from pumice.driver.connection import ask
from pumice.driver.directory import (
    Ending,
    Outcome,
    cause_of,
    claim,
    directory_name,
    make_directory,
    remove_directory,
)
from pumice.driver.state.gpu import make_gpus
from pumice.driver.sysfs.topology import write_topology
from pumice.errors import Error
from pumice.native import abi


class Instance:
    def __init__(self, config: Config, name: str | None = None) -> None:
        """One with a name can be found again by other processes."""
        self.config = config
        if name is None:
            self.directory, lock = make_directory(f"pumice-{os.urandom(6).hex()}", False), None
        else:
            self.directory = make_directory(directory_name(name), True)
            lock = claim(self.directory, name)
        self.pid = 0
        self._status: int | None = None
        try:
            self._listener = socket.socket(socket.AF_UNIX)
            self._owner, self._owned = socket.socketpair()
            write_topology(self.directory, make_gpus(config))
            (self.directory / "counters").write_bytes(bytes(sizeof(abi.Counters)))
            # Through a descriptor, since the directory's name may be too long for a socket's.
            directory = os.open(self.directory, os.O_PATH)
            self._listener.bind(f"/proc/self/fd/{directory}/socket")
            os.close(directory)
            self._listener.listen(socket.SOMAXCONN)
        except OSError as error:
            remove_directory(self.directory)
            raise Error(f"cannot set up {self.directory}: {cause_of(error)}") from None
        finally:
            if lock is not None:
                os.close(lock)

    def fork(self) -> None:
        """Start the driver from a process with no threads, and with nothing to import twice."""
        self.pid = os.fork()
        if not self.pid:
            self._owner.close()
            run_driver(self.directory, self.config, self._listener, self._owned)
        self._listener.close()
        self._owned.close()

    def spawn(self) -> None:
        """Start the driver from any process. It ends after that one does."""
        import subprocess

        from pumice.translate.service.workers import python_command

        fds = self._listener.fileno(), self._owned.fileno()
        command, environment = python_command("pumice.driver")
        arguments = [str(self.directory), repr(tuple(self.config)), *map(str, fds)]
        with self._listener, self._owned:
            nothing = subprocess.DEVNULL
            subprocess.run(
                [*command, *arguments],
                stdin=nothing,
                stdout=nothing,
                pass_fds=fds,
                env=environment,
                check=True,
                process_group=0,
            )

    def disown(self) -> None:
        """In a forked child, which is not the owner."""
        self._owner.close()

    def note_death(self, status: int) -> None:
        """For an owner that has waited for the driver's process among others."""
        self._status = status

    def finish(self, ending: Ending) -> Outcome:
        try:
            self._owner.sendall(bytes([ending]), socket.MSG_NOSIGNAL)
            with self._owner, self._owner.makefile("rb") as stream:
                outcome = Outcome(*marshal.loads(stream.read()))
        except (OSError, EOFError):
            raise Error(self._describe_death()) from None
        if not outcome.has_clients:
            os.waitpid(self.pid, 0)
        return outcome

    def _describe_death(self) -> str:
        raw = os.waitpid(self.pid, 0)[1] if self._status is None else self._status
        status = os.waitstatus_to_exitcode(raw)
        log = ""
        with suppress(OSError):
            log = (self.directory / "log").read_text(errors="replace")
        remove_directory(self.directory)
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        return f"the driver {how}\n{log}".strip()


def plug(directory: Path, target: str) -> int | None:
    """The index of such a GPU, which is added if there is none. None if `--gpu` has named them."""
    try:
        return ask(directory, abi.Request.PLUG, target.encode())[0]
    except OSError as error:
        if error.errno == errno.EPERM:
            return None
        if error.errno == errno.ENOSPC:
            raise Error(f"cannot add a {target}: the most GPUs is {abi.MOST_GPUS}") from None
    except EOFError:
        pass
    raise Error(f"cannot add a {target}: the driver is gone")


def run_driver(
    directory: Path, config: Config, listener: socket.socket, owner: socket.socket
) -> NoReturn:
    """It has a session of its own, so that Ctrl-C spares it, and none of the program's files."""
    try:
        os.setsid()
        listener, owner = _above_standard_files(listener), _above_standard_files(owner)
        os.dup2(os.open(os.devnull, os.O_RDWR), 0)
        os.dup2(0, 1)
        os.dup2(os.open(directory / "log", os.O_WRONLY | os.O_CREAT, 0o600), 2)
        for fd in {int(each.name) for each in Path("/proc/self/fd").iterdir()}:
            if fd > 2 and fd not in (listener.fileno(), owner.fileno()):
                with suppress(OSError):
                    os.close(fd)
        from pumice.driver.server.server import Server
        from pumice.translate.service.interpreter import speed_up_enums

        speed_up_enums()
        gc.set_threshold(20_000)  # translating makes many objects, and hardly any cycles
        Server(directory, config).serve(listener, owner)
        os._exit(0)
    except (OSError, MemoryError) as error:
        print(f"{error!r}; are `ulimit -n` or `ulimit -v` too low?", file=sys.stderr, flush=True)
        os._exit(1)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)


def _above_standard_files(channel: socket.socket) -> socket.socket:
    """If the owner was started with one of those closed, a socket has taken its number."""
    return socket.socket(fileno=fcntl.fcntl(channel.detach(), fcntl.F_DUPFD_CLOEXEC, 3))
