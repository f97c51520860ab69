"""The start of a file, which tells its kind."""

from contextlib import suppress
from pathlib import Path


def head_of(path: Path, size: int) -> bytes:
    """Nothing unless it is a regular file that can be read."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(size)
    return b""
