"""The files and variables that a program has used, as `native/preload/inputs.c` records them."""

import hashlib
import math
import os
import re
import stat
import time
from collections.abc import Iterable
from functools import lru_cache
from itertools import filterfalse
from pathlib import Path

from pumice.cache import cache_directory, digest
from pumice.testing.results import Inputs

_CODE, _WRITE, _PROBE, _VARIABLE, _ROOT = "cwpv/"
_MISSING, _UNKNOWN = "missing", "unknown"
_LARGEST_HASHED = 32 << 20
# The machine's state, Pumice's private directories, and what other tools keep for themselves.
_NO_INPUT = re.compile(
    r"^/(proc|sys|dev(?!/shm/))(/|$)|/pumice-(test-|[0-9a-f]{12})|/Testing(/|$)|/comgr[-/]"
    r"|/(__pycache__|\.pytest_cache)(/|$)|/pytest-of-[^/]*(/[^/]*){0,2}$"
)


class InputLog:
    def __init__(self, path: Path) -> None:
        path.touch()
        self._path, self._offset, self._started = path, 0, time.time()
        self._roots = {""}
        self._seen: set[str] = set()

    def take(self, before: float = math.inf) -> Inputs:
        """What is new since the last call, up to that size of the log."""
        with self._path.open("rb") as file:
            file.seek(self._offset)
            data = file.read(-1 if before == math.inf else max(0, int(before) - self._offset))
        *records, torn = data.split(b"\0")
        self._offset += len(data) - len(torn)
        inputs, cache = Inputs({}, [], []), f"{cache_directory()}/"
        for record in map(os.fsdecode, records):
            use, name = record[0], record[1:]
            if record not in self._seen and not (_NO_INPUT.search(name) or name.startswith(cache)):
                self._seen.add(record)
                self._add(inputs, use, name)
        return inputs

    def _add(self, inputs: Inputs, use: str, name: str) -> None:
        # After a chroot, a path may mean either file.
        paths = [str(Path(root + name)) for root in self._roots]
        if use == _VARIABLE:
            inputs.variables.append(name)
        elif use == _ROOT:
            self._roots.add(name)
            self._seen.clear()
        elif use == _WRITE:
            inputs.outputs.extend(paths)
        else:
            found = stamps(filterfalse(os.path.isdir, paths) if use == _PROBE else paths)
            if use == _CODE and not self._is_as_loaded(paths):
                found = dict.fromkeys(paths, _UNKNOWN)
            inputs.files.update(found)

    def _is_as_loaded(self, paths: list[str]) -> bool:
        times = [changed_at(Path(path)) for path in paths if os.path.lexists(path)]
        return bool(times) and max(times) <= self._started


def loaded_code(log: Path) -> list[str]:
    """The programs and libraries so far. After a chroot, a path may mean either file."""
    records = os.fsdecode(log.read_bytes()).split("\0")[:-1]
    roots = {"", *(each[1:] for each in records if each[0] == _ROOT)}
    code = dict.fromkeys(each[1:] for each in records if each[0] == _CODE)
    return [root + path for path in code for root in sorted(roots)]


def changed_at(path: Path) -> float:
    """Unlike the time of modification, this cannot be set back."""
    try:
        return max(path.lstat().st_ctime, path.stat().st_ctime)
    except OSError:
        return 0


def stamps(paths: Iterable[str]) -> dict[str, str]:
    """For each, a text that changes when it does, and is the same on all of a cluster's workers."""
    return {path: _stamp(Path(path)) for path in paths}


def _stamp(path: Path) -> str:
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            names = sorted(os.fsencode(each.name) for each in path.iterdir())
            return digest(*names).hex()[:16]
        if not stat.S_ISREG(status.st_mode):
            return _MISSING
        if status.st_size > _LARGEST_HASHED:
            return f"{status.st_size} bytes at {status.st_mtime_ns}"
        return _hash(path, status.st_ino, status.st_size, status.st_ctime_ns)
    except OSError:
        return _MISSING


@lru_cache(maxsize=4096)
def _hash(path: Path, *identity: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
