"""A driver as its owner sees it: a private directory, and a process that serves it."""

import marshal
import os
import socket
import sys
from contextlib import suppress
from ctypes import sizeof
from pathlib import Path
from typing import NamedTuple, NoReturn

from pumice.driver.config import Config
from pumice.driver.gpu import make_gpus
from pumice.driver.topology import write_topology
from pumice.errors import Error
from pumice.native import abi


class Outcome(NamedTuple):
    statistics: dict[str, float]
    notes: list[str]
    has_failed: bool
    has_clients: bool  # in the background, so the driver stays


def remove_directory(directory: Path) -> None:
    for parent, directories, files in os.walk(directory, topdown=False):
        for path in (Path(parent, name) for name in (*files, *directories)):
            with suppress(OSError):
                path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()
    with suppress(OSError):
        directory.rmdir()


def _make_directory() -> Path:
    for parent in filter(None, (os.environ.get("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm")):
        with suppress(OSError):
            directory = Path(parent).absolute() / f"pumice-{os.urandom(6).hex()}"
            directory.mkdir(0o700)
            return directory
    raise Error("cannot create a temporary directory; set TMPDIR to one that is writable")


class Instance:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.directory = _make_directory()
        self._listener = socket.socket(socket.AF_UNIX)
        self._owner, self._owned = socket.socketpair()
        self._pid = 0
        try:
            write_topology(self.directory, make_gpus(config))
            (self.directory / "counters").write_bytes(bytes(sizeof(abi.Counters)))
            # Through a descriptor, since the directory's name may be too long for a socket's.
            directory = os.open(self.directory, os.O_PATH)
            self._listener.bind(f"/proc/self/fd/{directory}/socket")
            os.close(directory)
            self._listener.listen(socket.SOMAXCONN)
        except OSError as error:
            remove_directory(self.directory)
            raise Error(f"cannot set up {self.directory}: {error.strerror}") from None

    def fork(self) -> None:
        """Start the driver from a process with no threads, and with nothing to import twice."""
        self._pid = os.fork()
        if not self._pid:
            self._owner.close()
            run_driver(self.directory, self.config, self._listener, self._owned)
        self._listener.close()
        self._owned.close()

    def spawn(self) -> None:
        """Start the driver from any process. It ends after that one does."""
        import subprocess

        from pumice.translate.workers import python_command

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

    def finish(self, program_failed: bool) -> Outcome:
        try:
            self._owner.sendall(bytes([program_failed]), socket.MSG_NOSIGNAL)
            with self._owner, self._owner.makefile("rb") as stream:
                outcome = Outcome(*marshal.loads(stream.read()))
        except (OSError, EOFError):
            raise Error(self._post_mortem()) from None
        if not outcome.has_clients:
            os.waitpid(self._pid, 0)
        return outcome

    def _post_mortem(self) -> str:
        status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        log = ""
        with suppress(OSError):
            log = (self.directory / "log").read_text(errors="replace")
        remove_directory(self.directory)
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        return f"the driver {how}\n{log}".strip()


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
        from pumice.driver.server import Server

        Server(directory, config).serve(listener, owner)
        os._exit(0)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)


def _above_standard_files(channel: socket.socket) -> socket.socket:
    """If the owner was started with one of those closed, a socket has taken its number."""
    import fcntl

    return socket.socket(fileno=fcntl.fcntl(channel.detach(), fcntl.F_DUPFD_CLOEXEC, 3))
