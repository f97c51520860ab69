"""The files that a command names, itself or in its scripts and programs. It may open them later."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pumice.binary.bundle import mapped
from pumice.binary.elf import ELF_MAGIC, Elf
from pumice.binary.heads import head_of
from pumice.errors import Error

_LARGEST_SCRIPT, _MOST_CONSTANTS, _LONGEST_PATH = 1 << 20, 16 << 20, 256
_WORD = re.compile(r"[\w./+@-]+")
_CODE_SUFFIX = re.compile(rb"\.(?:so[.\d]*|co|hsaco)(?=\0)")


class View(NamedTuple):
    """How a process sees the file system."""

    directory: Path
    environment: Mapping[str, str]
    root: str = ""

    def file(self, name: str) -> Path:
        return Path(self.root + name) if name.startswith("/") else self.directory / name

    def files(self, names: Iterable[str]) -> list[Path]:
        return list(filter(os.path.isfile, map(self.file, dict.fromkeys(names))))

    def named_by(self, command: Sequence[str], files: Iterable[Path]) -> Iterator[Path]:
        """Nothing is read until the first is asked for."""
        values = [*(word.rpartition("=")[2] for word in command[1:]), *self.environment.values()]
        yield from self.files(each for each in values if each)
        yield from self.files(_WORD.findall(" ".join(command[1:])))  # as after sh -c
        for file in (*files, *self.files(command[1:])):
            yield from self.named_in(file)

    def named_in(self, file: Path) -> Iterator[Path]:
        """A name may be only the end of a path, so it is also sought where such files lie."""
        words = _WORD.findall(script_text(file)) or _code_names(file)
        yield from self.files(word for word in words if "/" in word)
        beside, names = file.parent, {word.rpartition("/")[2] for word in words}
        yield from filter(os.path.isfile, (beside / word for word in words if "/" in word[1:]))
        searched = map(
            self.file, filter(None, self.environment.get("LD_LIBRARY_PATH", "").split(":"))
        )
        for place in (self.directory, beside, beside.parent / "lib", *searched) if names else ():
            with suppress(OSError):
                found = (place / name for name in sorted(names.intersection(os.listdir(place))))  # noqa: PTH208
                yield from filter(os.path.isfile, found)


def script_text(file: Path) -> str:
    """Nothing if it is no text."""
    if b"\0" in head_of(file, 1024):
        return ""
    return os.fsdecode(head_of(file, _LARGEST_SCRIPT))


def _code_names(program: Path) -> list[str]:
    """Of libraries and code objects, among its constants."""
    names = []
    if head_of(program, len(ELF_MAGIC)) == ELF_MAGIC:
        with suppress(OSError, Error), program.open("rb") as file:
            for section in Elf(mapped(file)).named(".rodata"):
                for match in _CODE_SUFFIX.finditer(section.data[:_MOST_CONSTANTS]):
                    text = bytes(section.data[max(0, match.start() - _LONGEST_PATH) : match.end()])
                    names.append(os.fsdecode(text.rpartition(b"\0")[2]))
    return names
