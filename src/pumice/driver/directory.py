"""A driver's private directory, by which others find it, and what is said when it ends."""

import errno
import fcntl
import marshal
import os
from contextlib import suppress
from enum import IntFlag, auto
from pathlib import Path
from typing import NamedTuple

from pumice.driver.connection import ask, dial, own_user
from pumice.errors import Error
from pumice.native import abi, library_path

_LONGEST_PATH = 400  # for which `native/client/directory.c` has room


class Outcome(NamedTuple):
    statistics: dict[str, float]
    notes: list[str]
    has_failed: bool
    has_clients: bool  # in the background, so the driver stays
    has_timed_out: bool
    has_ignored_fault: bool  # a process ended with 0 after one


class Ending(IntFlag):
    """What the owner has to say as it leaves."""

    HAS_FAILED = auto()
    HAS_ORPHANS = auto()
    STAYS_UP = auto()  # until it is told to stop


def _empty(directory: Path) -> None:
    for parent, directories, files in os.walk(directory, topdown=False):
        for path in (Path(parent, name) for name in (*files, *directories)):
            with suppress(OSError):
                path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()


def remove_directory(directory: Path) -> None:
    _empty(directory)
    with suppress(OSError):
        directory.rmdir()


def cause_of(error: OSError) -> str:
    limit = {errno.EMFILE: "-n", errno.EAGAIN: "-u", errno.ENOMEM: "-v", errno.EFBIG: "-f"}
    advice = f"; see `ulimit {limit[error.errno]}`" if error.errno in limit else ""
    return f"{error.strerror}{advice}"


def can_preload(path: Path) -> bool:
    return not set(str(path)) & set(" :")  # where the loader splits LD_PRELOAD


def _parents() -> list[Path]:
    """Where a driver's directory may go. It may have to hold a link to the library."""
    names = filter(None, (os.environ.get("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"))
    parents = (Path(name).absolute() for name in names)
    short = (each for each in parents if len(os.fsencode(each)) < _LONGEST_PATH)
    return [each for each in short if can_preload(each) or can_preload(library_path())]


def make_directory(name: str, exist_ok: bool) -> Path:
    causes = []
    for parent in _parents():
        try:
            (parent / name).mkdir(0o700, exist_ok=exist_ok)
            return parent / name
        except OSError as error:
            causes.append(f"{parent}: {error.strerror}")
    raise Error(f"cannot create a temporary directory ({'; '.join(causes)}); set TMPDIR")


def directory_name(name: str) -> str:
    return f"pumice-{own_user()}-{name}"


def _is_ours(directory: Path) -> bool:
    """Its name is no secret, so another user may have made it."""
    status = directory.lstat()
    is_private = status.st_uid == os.geteuid() and not status.st_mode & 0o77
    return is_private and not directory.is_symlink()


def find_started(name: str) -> Path:
    """The directory of the driver that `pumice start` gave this name."""
    for directory in (parent / directory_name(name) for parent in _parents()):
        with suppress(OSError):
            if _is_ours(directory):
                dial(directory).close()
                return directory
    raise Error(f"no driver called {name!r} is running; `pumice start` starts one")


def stop_started(name: str, counts: str = "") -> Outcome:
    """The driver first writes its counts to that file, if one is named."""
    try:
        _, answer = ask(find_started(name), abi.Request.STOP, os.fsencode(counts))
        return Outcome(*marshal.loads(answer))
    except (OSError, EOFError):
        raise Error(f"the driver called {name!r} ended before it could answer") from None


def claim(directory: Path, name: str) -> int:
    """A lock that lasts until the new driver listens. What a dead one has left is cleared."""
    if not _is_ours(directory):
        raise Error(f"{directory} is not yours alone; remove it, or choose another --name")
    lock = os.open(directory, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    with suppress(OSError):
        dial(directory).close()
        os.close(lock)
        raise Error(f"a driver called {name!r} is running already; `pumice stop` ends it")
    _empty(directory)
    return lock
