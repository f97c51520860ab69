"""What a command's files tell: which framework it uses, and which target it has code for."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path

from pumice.binary.choice import choose_target, targets_in
from pumice.binary.mentions import View, script_text
from pumice.doctor.host import Host as Machine
from pumice.doctor.loader import Binary, Loader
from pumice.errors import Error
from pumice.isa.targets import DEFAULT_TARGET
from pumice.testing.frameworks.catch2 import Catch2
from pumice.testing.frameworks.command import program_index
from pumice.testing.frameworks.doctest import Doctest
from pumice.testing.frameworks.gtest import LIST_FLAG, LISTED_SUITE, GoogleTest
from pumice.testing.frameworks.plain import Plain
from pumice.testing.frameworks.pytest import NEWS, Pytest, with_agent
from pumice.testing.inputs import loaded_code
from pumice.testing.process import Cancelled, Host, Process

FRAMEWORKS: dict[str, type[GoogleTest | Catch2 | Doctest | Pytest | Plain]] = {
    "gtest": GoogleTest,
    "catch2": Catch2,
    "doctest": Doctest,
    "pytest": Pytest,
    "plain": Plain,
}
_WORDS = {"gtest": r"--gtest_.*", "doctest": r"--dt-.*", "pytest": r"(.*/|-m)?py\.?test(-3[.\d]*)?"}
# A text of the framework's own, and its namespace among the symbols of a program that links to it.
_SIGNS = {
    "gtest": (b"This program contains tests written using", b"\0_ZN7testing"),
    "catch2": (b"A Catch2 test executable", b"A Catch test executable", b"\0_ZN5Catch"),
    "doctest": (b"doctest version is", b"\0_ZN7doctest"),
}
_SYSTEM = re.compile(r"/lib(LLVM|clang|amd_comgr|roc|hip|rccl|torch)[^/]*$")  # large, and no suites
_GPU_RUNTIMES = ("libamdhip64", "libOpenCL", "libhsa-runtime64", "libomptarget")
_INTERPRETER = re.compile(r"(.*/)?((ba|da|z)?sh|python[\d.]*)")
_TAKES_ARGUMENTS = re.compile(r"\$\{?[@*1-9]|argv|ARGV|_args\b|\bclick\b|\btyper\b|py\.?test|tox")
_LEAST_PROBE_SECONDS, _MOST_PROGRAMS = 30, 64


def framework_of(command: Sequence[str], directory: Path, timeout: float) -> str:
    for name, pattern in _WORDS.items():
        if any(re.fullmatch(pattern, word) for word in command):
            return name
    binaries = list(_linked(_programs(command, directory)))
    if signed := _signed(binaries):
        return signed
    if any(each.stem in _GPU_RUNTIMES for each in binaries) or _drops_arguments(command, directory):
        return "plain"
    return _probe(command, directory, max(timeout, _LEAST_PROBE_SECONDS))


def target_of(command: Sequence[str], directory: Path) -> str:
    """For a CMake build there is no command."""
    view = View(directory, os.environ)
    files = _programs(command, directory) or sorted(directory.rglob("CTestTestfile.cmake"))
    named = list(dict.fromkeys(view.named_by(command, files)))
    started = [each for each in named if os.access(each, os.X_OK) and not each.suffix]
    loaded = (Path(each.path) for each in _linked([*files, *started[:_MOST_PROGRAMS]]))
    return choose_target(loaded, named).full_name


def _programs(command: Sequence[str], directory: Path) -> list[Path]:
    """The launchers, and then the program."""
    if not command:
        return []
    words = [shutil.which(command[0]) or command[0], *command[1:]]
    return View(directory, {}).files(words[: program_index(command, directory) + 1])


def _linked(programs: Iterable[Path]) -> Iterator[Binary]:
    """With their libraries."""
    loader, seen = Loader(Machine()), set()
    for program in filter(None, (loader.open(str(each)) for each in programs)):
        for binary in loader.load(program).binaries:
            if binary.real_path not in seen:
                seen.add(binary.real_path)
                yield binary


def _signed(binaries: Iterable[Binary]) -> str | None:
    for binary in binaries:
        with suppress(Error):
            wanted = () if _SYSTEM.search(binary.path) else (".dynstr", ".rodata")
            sections = [each.data for each in binary.elf.sections if each.name in wanted]
            for name, signs in _SIGNS.items():
                if any(re.search(sign, data) for sign in signs for data in sections):
                    return name
    return None


def _drops_arguments(command: Sequence[str], directory: Path) -> bool:
    """Whether it ends in a script that no options could reach a framework through."""
    script = ""
    for before, word in pairwise(("", *command)):
        if re.fullmatch(r"-\w*c", before) and any(map(_INTERPRETER.fullmatch, command)):
            script = word
        elif not before or _INTERPRETER.fullmatch(before) or os.access(directory / word, os.X_OK):
            script = script_text(directory / word) or script
    return bool(script) and not _TAKES_ARGUMENTS.search(script)


def _probe(command: Sequence[str], directory: Path, seconds: float) -> str:
    """Ask for GoogleTest's list, and stop as soon as it shows what it starts."""
    loader, printed = Loader(Machine()), ""

    @cache
    def sign_in(path: str) -> str | None:
        return _signed(filter(None, [loader.open(path)]))

    def evidence() -> str | None:
        paths = loaded_code(process.scratch / "inputs")
        signed = next(filter(None, map(sign_in, paths)), None)
        return signed or ("plain" if any(map(has_kernels, paths)) else None)

    has_kernels = cache(lambda path: bool(targets_in(Path(path))))
    host = Host(1, lambda: bool(evidence()))
    with Process(DEFAULT_TARGET, host, records_inputs=True) as process:
        process.start([*command, LIST_FLAG], directory, with_agent(process, os.environ))
        process.allow(seconds)
        with suppress(Cancelled):
            for line in process.lines():
                if NEWS.search(line):
                    return "pytest"
                if LISTED_SUITE.fullmatch(printed) and re.fullmatch(r"  \S+(  # .*)?\n", line):
                    return evidence() or "gtest"
                printed = line
        return evidence() or "plain"
