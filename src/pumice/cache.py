"""Compiled code on disk. An entry may be missing or damaged at any time, but is never misread."""

import copy
import errno
import hashlib
import os
import re
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from pumice.errors import Error
from pumice.quantities import parse_size

DEFAULT_LIMIT = 2 * 10**9

_DIGEST_SIZE = 32
_BLOCK = 4096  # what even the smallest file takes
_STALE_SECONDS = 600  # a hit marks an entry as used this seldom, to spare the disk
# The directory may be one that the user keeps other things in, so only these names are touched.
_SHELF, _ENTRY = r"[0-9a-f]{2}", r"[0-9a-f]{62}(\.[0-9a-f]{12})?"
_TALLY = ".pumice-written"  # a byte for each block that was written since the last eviction


def cache_directory() -> Path:
    if chosen := os.environ.get("PUMICE_CACHE_DIR"):
        return Path(chosen).absolute()
    import platformdirs

    with suppress(RuntimeError, OSError):
        if os.environ.get("XDG_CACHE_HOME", "").startswith("/") or _has_home():
            return platformdirs.user_cache_path("pumice")
    return Path(os.environ.get("TMPDIR") or "/tmp", f"pumice-cache-{os.geteuid()}").absolute()


def _has_home() -> bool:
    """Containers run under users with no name, and package builds with HOME=/nonexistent."""
    home = Path.home()
    return home.is_absolute() and home != Path("/") and home.is_dir()


def size_limit() -> int:
    if not (text := os.environ.get("PUMICE_CACHE_SIZE")):
        return DEFAULT_LIMIT
    with suppress(ValueError):
        return parse_size(text, binary=False)
    raise Error(f"PUMICE_CACHE_SIZE must be a size such as 500M or 10G, not {text!r}")


class Entry(NamedTuple):
    used: float
    size: int
    path: Path


def entries(directory: Path) -> list[Entry]:
    """With the drafts of writers that were killed."""
    found = []
    for shelf in _named(directory, _SHELF):
        for file in [] if shelf.is_symlink() else _named(shelf, _ENTRY):
            with suppress(OSError):
                status = file.stat(follow_symlinks=False)
                found.append(Entry(status.st_mtime, _blocks(status.st_size) * _BLOCK, Path(file)))
    return found


def _named(directory: os.PathLike[str], pattern: str) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(directory) as listing:
        return [each for each in listing if re.fullmatch(pattern, each.name)]
    return []


def _blocks(size: int) -> int:
    return max(1, -(-size // _BLOCK))


def evict(directory: Path, room: int) -> None:
    """Remove the entries that were used longest ago, until the rest fit in `room` bytes."""
    for entry in sorted(entries(directory), reverse=True):
        room -= entry.size
        if room < 0:
            with suppress(OSError):
                entry.path.unlink()


def digest(*parts: bytes) -> bytes:
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(len(part).to_bytes(8))
        hasher.update(part)
    return hasher.digest()


class Cache:
    """Entries are files, written whole and then renamed, so runs can share them without locks."""

    def __init__(self, directory: Path, maker: Iterable[Path], warn: Callable[[str], None]) -> None:
        """`maker` is the source of what makes the entries: a change to it starts afresh."""
        self._directory = directory
        self._maker = digest(*(file.read_bytes() for file in maker))
        self._warn = warn
        self._unwritten: dict[bytes, bytes] = {}  # stands in for a disk that takes nothing

    def for_another_process(self) -> "Cache":
        """One that can be pickled, and gives no warnings."""
        other = copy.copy(self)
        other._warn, other._unwritten = _ignore, {}
        return other

    def _locate(self, key: Any) -> tuple[bytes, Path]:
        name = digest(self._maker, msgpack.packb(key))
        return name, self._directory / name[:1].hex() / name[1:].hex()

    def get(self, key: Any) -> Any:
        """What was put under `key`, with tuples for lists, or None."""
        name, path = self._locate(key)
        entry = self._unwritten.get(name) or _read(path)
        if entry[:_DIGEST_SIZE] != digest(name, entry[_DIGEST_SIZE:]):
            return None
        return msgpack.unpackb(entry[_DIGEST_SIZE:], use_list=False)

    def put(self, key: Any, value: Any) -> None:
        name, path = self._locate(key)
        payload = msgpack.packb(value)
        entry = digest(name, payload) + payload
        try:
            _write(path, entry)
        except OSError as error:
            self._unwritten[name] = entry
            self._warn(
                f"cannot write to the cache in {self._directory} ({error.strerror}), so kernels "
                "will be compiled again next time; PUMICE_CACHE_DIR moves it"
            )
        else:
            self._make_room(len(entry))

    def _make_room(self, written: int) -> None:
        """Adding up the entries is slow, so it is done once for each tenth of the limit."""
        try:
            limit = size_limit()
        except Error as error:
            self._warn(str(error))
            limit = DEFAULT_LIMIT
        path, is_due = self._directory / _TALLY, True
        with suppress(OSError), open(path, "ab", 0, opener=_open_plainly) as tally:
            tally.write(bytes(_blocks(written)))
            if is_due := tally.tell() * _BLOCK > limit // 10:
                path.unlink()
        if is_due:
            evict(self._directory, limit - limit // 10)


def _ignore(warning: str) -> None:
    pass


def _open_plainly(path: str | Path, flags: int, shelf: int | None = None) -> int:
    """Without following a link, or waiting on a pipe, that someone else has put there."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o644, dir_fd=shelf)


@contextmanager
def _shelf(path: Path) -> Iterator[int]:
    # Under fakeroot every file seems to be root's, but only its real owner may use this flag.
    only_ours = os.O_NOATIME if "FAKEROOTKEY" in os.environ else 0
    descriptor = _open_plainly(path, os.O_DIRECTORY | only_ours)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _is_safe(status: os.stat_result) -> bool:
    """Entries hold code, so take none that another user can write, or could have moved there."""
    return status.st_uid in (os.geteuid(), 0) and not status.st_mode & 0o022


def _read(path: Path) -> bytes:
    with (
        suppress(OSError),
        _shelf(path.parent) as shelf,
        open(path.name, "rb", opener=partial(_open_plainly, shelf=shelf)) as file,
    ):
        status = os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode) and _is_safe(status) and _is_safe(os.fstat(shelf)):
            if time.time() - status.st_mtime > _STALE_SECONDS:
                with suppress(OSError):
                    os.utime(file.fileno())
            return file.read()
    return b""


def _write(path: Path, entry: bytes) -> None:
    path.parent.mkdir(0o755, parents=True, exist_ok=True)
    with _shelf(path.parent) as shelf:
        if os.fstat(shelf).st_uid != os.geteuid():
            raise OSError(errno.EACCES, "part of it is another user's")
        if not _is_safe(os.fstat(shelf)):  # nothing that is in it can be trusted any more
            for each in _named(path.parent, _ENTRY):
                Path(each).unlink(missing_ok=True)
            os.fchmod(shelf, 0o755)
    draft = path.with_suffix(f".{os.urandom(6).hex()}")
    try:
        with open(draft, "xb", opener=_open_plainly) as file:
            file.write(entry)
        with suppress(FileNotFoundError):  # evicted already
            draft.replace(path)
    except OSError:
        with suppress(OSError):
            draft.unlink()
        raise
