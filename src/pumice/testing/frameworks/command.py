"""A test program that a user's command line starts, maybe through a launcher."""

import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from pumice.binary.elf import ELF_MAGIC
from pumice.binary.heads import head_of
from pumice.cache import digest
from pumice.errors import Error
from pumice.testing.frameworks.reader import Reader
from pumice.testing.plan import Batch
from pumice.testing.process import START_UP_SECONDS, Host, Process
from pumice.testing.results import Event, Output

_TELLING_VARIABLES = ("GTEST_", "HIP", "HSA_", "ROC", "LD_LIBRARY_PATH")


@dataclass(frozen=True)
class Command:
    name: str
    command: tuple[str, ...]
    directory: Path
    fingerprint: str | None = None
    variables: tuple[tuple[str, str], ...] = ()
    is_exclusive = False

    @classmethod
    def find(cls, command: Sequence[str]) -> Self:
        if refused := cls._refused(command):
            raise Error(f"leave out {refused[0]}: pumice test runs and reports each case itself")
        executable = Path(shutil.which(command[0]) or command[0])
        files = [executable, *(Path(word.rpartition("=")[2]) for word in command[1:])]
        variables = tuple(each for each in os.environ.items() if each[0].startswith("GTEST_"))
        fingerprint = None
        if head_of(executable, 4) == ELF_MAGIC:  # there is no telling what a script starts
            fingerprint = fingerprint_of([str(Path.cwd()), *command], files)
        name = cls._name(command, is_script=not fingerprint)
        return cls(name, tuple(command), Path.cwd(), fingerprint, variables)

    @classmethod
    def _refused(cls, command: Sequence[str]) -> list[str]:
        """The options in it that would hide cases, or their results."""
        return []

    @classmethod
    def _name(cls, command: Sequence[str], is_script: bool) -> str:
        return Path(command[program_index(command, Path.cwd())]).name

    @property
    def trees(self) -> list[Path]:
        files = (self.directory / word for word in self.command if "/" in word)
        places = {each.parent for each in files if each.name == self.name}
        prefixes = {each.parent for each in places if each.name == "bin"}
        places |= {each for each in prefixes if each.name != "usr"}
        return [self.directory, *places]

    def environment(self) -> dict[str, str]:
        return os.environ | dict(self.variables)


class Suite(Command):
    """Many cases run in one process. After a crash or a hang, a new one takes the rest."""

    TITLE: ClassVar[str]

    def run(self, batch: Batch, host: Host, emit: Callable[[Event], None]) -> None:
        pending = set(batch.names)
        while pending:
            process = batch.process(host)
            try:
                with process:
                    self._start(process, batch, pending, emit).read()
            finally:
                emit(process.activity(self.name))

    def _start(
        self, process: Process, batch: Batch, pending: set[str], emit: Callable[[Event], None]
    ) -> Reader:
        """Start it on some or all of `pending`."""
        raise NotImplementedError

    def _ask(self, process: Process, *arguments: str) -> Iterable[str]:
        """What it prints on standard output, for a listing."""
        command = [*self.command, *arguments]
        process.start(command, self.directory, self.environment(), errors_apart=True)
        process.allow(START_UP_SECONDS)
        return process.lines()

    def _unlisted(self, process: Process, printed: str) -> Error:
        output = Output()
        output.add(printed + process.errors)
        what = f"cannot list the cases of {self.name} on {process.target}: it {process.ending}"
        doubt = f"If it does not use {self.TITLE}, give --framework."
        return Error("\n".join(filter(None, (what, str(output).strip(), doubt))))


def program_index(command: Sequence[str], directory: Path) -> int:
    """The words before it are launchers and their arguments, and those after it are its own."""
    files = [directory / word for word in command]
    programs = (
        index
        for index, file in enumerate(files)
        if os.path.isfile(file)  # noqa: PTH113, as a word may be too long for a path
        and (file.suffix in (".py", ".sh") or (os.access(file, os.X_OK) and _is_program(file)))
    )
    return max(programs, default=0)


def _is_program(file: Path) -> bool:
    return head_of(file, 4).startswith((ELF_MAGIC, b"#!")) and file.suffix not in (".so", ".co")


def fingerprint_of(command: Sequence[str], files: Iterable[Path]) -> str:
    """Of a command, its files, the data and libraries beside them, and its variables."""
    facts: list[object] = [*command]
    facts += sorted(each for each in os.environ.items() if each[0].startswith(_TELLING_VARIABLES))
    for file in files:
        with suppress(OSError):
            if file.is_file():
                beside = (each for kind in ("*.data", "*.so*") for each in file.parent.glob(kind))
                for each in (file, *sorted(beside)):
                    facts.append((each, each.stat().st_size, each.stat().st_mtime_ns))
    return digest(ascii(facts).encode()).hex()
