"""Whether the results in a journal still hold, so that a run may go on from them."""

import mmap
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import pumice
from pumice.binary.elf import ELF_MAGIC
from pumice.binary.heads import head_of
from pumice.cache import digest
from pumice.testing.inputs import changed_at, stamps
from pumice.testing.plan import Listing, Program
from pumice.testing.reports.terminal import note
from pumice.testing.results import Event, Result, Status
from pumice.testing.resume import Journal, Session
from pumice.testing.runners import Runner

_PACKAGE = Path(pumice.__file__).parent
# The loader, libc and Pumice's driver read these unseen.
_ALWAYS_USED = re.compile(r"(LD|GTEST|PUMICE(?!_CACHE))_.*|PATH|GLIBC_TUNABLES|LC_.*|LANG|TZ")
_OF_THE_SHELL = {"_", "OLDPWD", "PWD", "SHLVL"}
_CODE = (ELF_MAGIC, b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB", b"BC\xc0\xde", b"#!")
_LARGEST_SCRIPT = 1 << 20


def begin_session(
    journal: Journal, runner: Runner, listings: Mapping[Program, Listing], timeout: float
) -> None:
    """Record this run's conditions, and void the earlier results if theirs were different."""
    given = {name: value for name, value in os.environ.items() if name.startswith("GTEST_")}
    variables = runner.call(_variables, given)
    now = Session(runner.call(_identity), timeout, variables)
    change = _change(journal, now, runner) or _change_before_sessions(journal, listings)
    if change:
        note(f"pumice: {change} has changed, so the cases in {journal.path} run again")
    elif any(each.timeout != timeout for each in journal.sessions):
        journal.events = [each for each in journal.events if _fits(each, timeout)]
    journal.begin(now, is_afresh=bool(change))
    if journal.written_at:
        for listing in listings.values():
            journal.add(listing.inputs)


def _fits(event: Event, timeout: float) -> bool:
    if not isinstance(event, Result):
        return True
    return (event.status == Status.TIMED_OUT) == (event.seconds >= timeout)


def _identity() -> str:
    files = sorted(each for kind in ("*.py", "*.so") for each in _PACKAGE.rglob(kind))
    return digest(*(each.read_bytes() for each in files)).hex()[:16]


def _variables(given: Mapping[str, str]) -> dict[str, str]:
    """Hashed, since a value may be a secret."""
    wanted = (each for each in (os.environ | given).items() if each[0] not in _OF_THE_SHELL)
    return {name: digest(os.fsencode(value)).hex()[:8] for name, value in wanted}


def _change(journal: Journal, now: Session, runner: Runner) -> str | None:
    outputs = {path for each in journal.sessions for path in each.outputs}
    outputs.update(str(each.absolute()) for each in (journal.path, *journal.reports))
    for then in journal.sessions:
        if then.pumice != now.pumice:
            return "Pumice"
        files = {(path, stamp) for path, stamp in then.files if path not in outputs}
        current = runner.call(stamps, {path for path, _ in files})
        if changed := files - current.items():
            return min(changed)[0]
        names = {name for name, _ in then.variables.items() ^ now.variables.items()}
        used = {name for name in names if name in then.used or _ALWAYS_USED.fullmatch(name)}
        if used := used or _named_in_scripts(names, current, journal.command):
            return f"the variable {min(used)}"
    return None


def _named_in_scripts(names: set[str], paths: Iterable[str], command: str) -> set[str]:
    """An interpreter copies the whole environment, and never asks libc for a variable."""
    if not names:
        return set()
    words = set(re.findall(r"\w+", command))
    for path in map(Path, paths):
        with suppress(OSError):
            if path.is_file() and path.stat().st_size <= _LARGEST_SCRIPT:
                text = path.read_text(errors="replace")
                words.update(() if "\0" in text else re.findall(r"\w+", text))
    return names & words


def _change_before_sessions(journal: Journal, listings: Mapping[Program, Listing]) -> str | None:
    """Results with no record of their inputs hold if nothing that they may have used is newer.

    That is what the listing used, any code around the program, and the files that those name.
    """
    if not journal.written_at:
        return None
    first, last = journal.written_at
    for program, listing in listings.items():
        used = {Path(path) for path in listing.inputs.files.keys() - listing.inputs.outputs}
        used = {path for path in used if os.path.isfile(path)}  # noqa: PTH113
        used -= {path for path in used if _PACKAGE in path.parents}
        near = {file for tree in program.trees for file in _files_in(tree)}
        near.discard(journal.path.absolute())
        own = [path for path in near if path in used or _is_code(path)]
        for path in sorted(used | near):
            if changed_at(path) > (first if _is_code(path) else last) and (
                path in used or _is_code(path) or _is_named(path, own, journal.command)
            ):
                return str(path)
    return None


def _files_in(tree: Path) -> Iterator[Path]:
    """Without ctest's logs, and without Python's environments, where Pumice itself may be new."""
    for parent, directories, files in os.walk(tree):
        if "pyvenv.cfg" in files or Path(parent) == _PACKAGE or parent == "/":
            directories.clear()
            continue
        directories[:] = [name for name in directories if name[0] != "." and name != "Testing"]
        yield from (Path(parent, name) for name in files)


def _is_code(path: Path) -> bool:
    return head_of(path, 64).startswith(_CODE)


def _is_named(path: Path, files: Sequence[Path], command: str) -> bool:
    name = re.compile(rb"(?<![\w.])%s(?![\w.])" % re.escape(os.fsencode(path.name)))
    for each in files:
        with (
            suppress(OSError, ValueError),
            each.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            if content.find(os.fsencode(path.name)) >= 0 and name.search(content):
                return True
    return bool(name.search(os.fsencode(command)))
