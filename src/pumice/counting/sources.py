"""Finding source files. One that is not where the DWARF says is looked for nearby."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

from pumice.binary.dwarf import File

_MOST_FILES, _LARGEST_FILE = 50_000, 16 << 20
_KERNELS = ".cl", ".ocl", ".hip", ".cu"


def read_source(path: Path) -> bytes:
    with suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size <= _LARGEST_FILE:
            return path.read_bytes()
    return b""


def _md5(data: bytes) -> bytes:
    return hashlib.md5(data, usedforsecurity=False).digest()


class SourceFinder:
    def __init__(self, command: Sequence[str]) -> None:
        self._command = command
        self._found: dict[File, File] = {}

    @cached_property
    def _nearby(self) -> list[Path]:
        """Those under the working directory, and those beside what the command names."""

        def under(top: str) -> list[Path]:
            paths: list[Path] = []
            for parent, directories, names in islice(os.walk(top), _MOST_FILES):
                directories[:] = sorted(each for each in directories if not each.startswith("."))
                paths += [Path(parent, name) for name in sorted(names)]
                if len(paths) > _MOST_FILES:
                    break
            return paths

        named = [Path(word) for word in self._command if os.path.isfile(word)]  # noqa: PTH113
        beside = (path for each in named for path in sorted(each.parent.glob("*")))
        return [*named, *under("."), *beside]

    def find(self, file: File) -> File:
        """It has a text if only the code object does."""
        if file not in self._found:
            self._found[file] = self._find(file)
        return self._found[file]

    def _by_name(self, path: Path) -> Path:
        """The one file whose path ends most like it, in a directory of the same name at least."""
        namesakes = {each.resolve() for each in self._nearby if each.name == path.name}
        for length in range(len(path.parts), 1, -1):
            alike = [each for each in namesakes if each.parts[-length:] == path.parts[-length:]]
            if alike:
                return alike[0] if len(alike) == 1 else path
        return path

    def _find(self, file: File) -> File:
        path = Path(file.path)
        is_temporary = any(part.startswith("comgr-") for part in path.parts)
        text = os.fsencode(file.text)
        checksum = _md5(text) if text else file.md5

        def matches(candidate: Path) -> bool:
            """PyOpenCL and the Python API add declarations at the end."""
            data = read_source(candidate)
            if data and text.startswith(data):
                return b"{" not in text[len(data) :]
            return _md5(data) == checksum

        if matches(path) if text else os.path.exists(path):  # noqa: PTH110
            return File(file.path)
        if not checksum:
            return File(str(self._by_name(path)))
        is_nameless = is_temporary or bool(text)
        for each in self._nearby:
            if (each.name == path.name or (is_nameless and each.suffix in _KERNELS)) and matches(
                each
            ):
                return File(str(each.resolve()))
        if is_nameless:  # the name must be the same in each run, and differ between sources
            return File(f"{path.stem}-{checksum[:4].hex()}{path.suffix}", text=file.text)
        return File(file.path)
