"""Compiled code on disk. An entry may be missing or damaged at any time, but is never misread."""

import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgpack

_DIGEST_SIZE = 32


def cache_directory() -> Path:
    if chosen := os.environ.get("PUMICE_CACHE_DIR"):
        return Path(chosen).absolute()
    import platformdirs

    return platformdirs.user_cache_path("pumice")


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

    def _locate(self, key: Any) -> tuple[bytes, Path]:
        name = digest(self._maker, msgpack.packb(key))
        return name, self._directory / name[:1].hex() / name[1:].hex()

    def get(self, key: Any) -> Any:
        """What was put under `key`, with tuples for lists, or None."""
        name, path = self._locate(key)
        entry = self._unwritten.get(name, b"")
        with suppress(OSError), path.open("rb") as file:
            status = os.fstat(file.fileno())
            # Entries hold code, so take none that another user can write.
            if status.st_uid in (os.geteuid(), 0) and not status.st_mode & 0o022:
                entry = entry or file.read()
        if entry[:_DIGEST_SIZE] != digest(name, entry[_DIGEST_SIZE:]):
            return None
        return msgpack.unpackb(entry[_DIGEST_SIZE:], use_list=False)

    def put(self, key: Any, value: Any) -> None:
        name, path = self._locate(key)
        payload = msgpack.packb(value)
        entry = digest(name, payload) + payload
        draft = path.with_suffix(f".{os.urandom(6).hex()}")
        try:
            path.parent.mkdir(0o755, parents=True, exist_ok=True)
            with open(draft, "xb", opener=lambda p, flags: os.open(p, flags, 0o644)) as file:
                file.write(entry)
            draft.replace(path)
        except OSError as error:
            with suppress(OSError):
                draft.unlink()
            self._unwritten[name] = entry
            self._warn(
                f"cannot write to the cache in {self._directory} ({error.strerror}), so kernels "
                "will be compiled again next time; PUMICE_CACHE_DIR moves it"
            )
