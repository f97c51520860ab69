"""GoogleTest programs: many cases to a process, with each crash or hang pinned on its own."""

import math
import os
import re
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from pumice.binary.elf import ELF_MAGIC
from pumice.binary.heads import head_of
from pumice.cache import digest
from pumice.errors import Error
from pumice.testing.monitor import BOUNDARY, MARK
from pumice.testing.plan import Batch
from pumice.testing.process import START_UP_SECONDS, Host, Process
from pumice.testing.reports.terminal import note
from pumice.testing.results import OUTSIDE, Case, Event, Output, Result, Status

_BETWEEN_CASES_SECONDS = 60.0  # at least, for a suite's set-up and the program's exit
_LISTED_SUITE = re.compile(r"(\S.*?\.)(  # TypeParam = .*)?\n")
_DISABLED = re.compile(r"(^|[./])DISABLED_")
_BANNER = re.compile(r"\[==========\] Running \d+ test")
_SUITE = re.compile(r"\[----------\] \d+ tests? from (.*?)(, where .*| \(\d+ ms total\))?$")
_SUITE_FAILURE = re.compile(r":\d+: Failure$|^unknown file: Failure$")
_START = "[ RUN      ] "
_ENDS = {"       OK ": Status.PASSED, "  FAILED  ": Status.FAILED, "  SKIPPED ": Status.SKIPPED}
_END = re.compile(rf"\[({'|'.join(_ENDS)})\] ")
_AFTER_NAME = re.compile(r"(, where .*)?( \(\d+ ms\))?$")
_FILTER_SYNTAX = re.compile(r"[-:*]")  # which has no escapes

# These would hide cases, or their results.
_REFUSED_FLAGS = ("brief", "fail_fast", "list_tests", "output", "repeat")
_DROPPED_VARIABLES = {
    *(f"GTEST_{flag.upper()}" for flag in _REFUSED_FLAGS),
    *("GTEST_SHARD_INDEX", "GTEST_TOTAL_SHARDS", "GTEST_LISTENER"),
}
_TELLING_VARIABLES = ("GTEST_", "HIP", "HSA_", "ROC", "LD_LIBRARY_PATH")


@dataclass(frozen=True)
class GoogleTest:
    name: str
    command: tuple[str, ...]
    directory: Path
    fingerprint: str | None = None
    variables: tuple[tuple[str, str], ...] = ()
    is_exclusive = False

    @classmethod
    def find(cls, command: Sequence[str]) -> Self:
        """The program that a user's command line starts, maybe through a launcher."""
        for word in command:
            if (flag := word.partition("=")[0]) in (f"--gtest_{each}" for each in _REFUSED_FLAGS):
                raise Error(f"leave out {flag}: pumice test runs and reports each case itself")
        for name in sorted(_DROPPED_VARIABLES & os.environ.keys()):
            note(f"pumice: {name} is ignored, since pumice test runs and reports each case itself")
        executable = Path(shutil.which(command[0]) or command[0])
        files = [executable, *(Path(word.rpartition("=")[2]) for word in command[1:])]
        variables = tuple(each for each in os.environ.items() if each[0].startswith("GTEST_"))
        fingerprint = None
        if head_of(executable, 4) == ELF_MAGIC:  # there is no telling what a script starts
            fingerprint = fingerprint_of([str(Path.cwd()), *command], files)
        # A launcher is a script or is on the PATH, and the program's own path comes after it.
        paths = [word for word in command if "/" in word and "=" not in word] or [command[0]]
        name = Path(paths[0 if fingerprint else -1]).name
        return cls(name, tuple(command), Path.cwd(), fingerprint, variables)

    @property
    def trees(self) -> list[Path]:
        files = (self.directory / word for word in self.command if "/" in word)
        places = {each.parent for each in files if each.name == self.name}
        prefixes = {each.parent for each in places if each.name == "bin"}
        places |= {each for each in prefixes if each.name != "usr"}
        return [self.directory, *places]

    def environment(self) -> dict[str, str]:
        given = os.environ | dict(self.variables)
        return {name: value for name, value in given.items() if name not in _DROPPED_VARIABLES}

    def cases(self, process: Process) -> Iterator[str]:
        environment = self.environment()
        runs_disabled = environment.get("GTEST_ALSO_RUN_DISABLED_TESTS", "0") != "0" or any(
            re.fullmatch(r"--gtest_also_run_disabled_tests(=[^0fF].*)?", word)
            for word in self.command
        )
        command = [*self.command, "--gtest_list_tests"]
        process.start(command, self.directory, environment, errors_apart=True)
        process.allow(START_UP_SECONDS)
        suite, chatter = "", Output()
        for line in process.lines():
            if suite and line.startswith("  "):
                name = suite + line[2:].removesuffix("\n").partition("  # GetParam() = ")[0]
                if runs_disabled or not ("DISABLED_" in name and _DISABLED.search(name)):
                    yield name
            elif match := _LISTED_SUITE.fullmatch(line):
                suite = match[1]
            else:
                suite = ""
                chatter.add(line)
        if process.status != 0:
            chatter.add(process.errors)
            what = f"cannot list the cases of {self.name} on {process.target}: it {process.ending}"
            raise Error(f"{what}\n{chatter}".strip())

    def run(self, batch: Batch, host: Host, emit: Callable[[Event], None]) -> None:
        pending = set(batch.names)
        while pending:
            process = Process(batch.target, host, batch.check, batch.records_inputs)
            try:
                with process:
                    (process.scratch / "boundaries").touch()
                    process.ends_after_fault = True
                    flags = process.scratch / "flags"  # one argument holds only 128 KiB
                    patterns = ":".join(_FILTER_SYNTAX.sub("?", name) for name in sorted(pending))
                    flags.write_bytes(os.fsencode(f"--gtest_color=no\n--gtest_filter={patterns}\n"))
                    command = [*self.command, f"--gtest_flagfile={flags}"]
                    process.start(command, self.directory, self.environment())
                    _Reader(batch, pending, process, emit).read()
            finally:
                emit(process.activity(self.name))


class _Reader:
    """Follows one process, and takes at least one case out of `pending`."""

    def __init__(
        self, batch: Batch, pending: set[str], process: Process, emit: Callable[[Event], None]
    ) -> None:
        self._batch, self._pending, self._process, self._emit = batch, pending, process, emit
        self._case = ""  # the one that is running
        self._suite = ""  # the one that is being set up
        self._started = 0.0
        # The sizes of the journal and the log of inputs at the last boundary. A program with its
        # own listener prints none, and then only the marks on its standard error place an entry.
        self._sizes: tuple[float, float] | None = None
        self._marks: list[int] = []
        self._output, self._outside = Output(), Output()
        self._statuses: set[Status] = set()
        self._has_begun = self._has_run_a_case = self._has_suite_failed = self._has_crashed = False

    def read(self) -> None:
        self._process.allow(max(START_UP_SECONDS, self._batch.timeout))
        self._follow()
        if not self._has_crashed:
            self._report([OUTSIDE], Status.PASSED, "")  # unless it has findings

    def _follow(self) -> None:
        for line in self._process.lines():
            if mark := MARK.search(line):
                self._marks.append(int(mark[1]))
                line = line[: mark.start()]
            elif boundary := BOUNDARY.search(line):
                self._sizes = int(boundary[1]), int(boundary[2])
                line = line[: boundary.start()]
            (self._read_inside if self._case else self._read_outside)(line)
            if self._has_crashed:  # ROCm 7 goes on after a fault, but its GPU is of no more use
                return
        self._sizes = math.inf, math.inf
        self._explain_the_end()

    def _entries(self) -> list[int]:
        """The marks of all that came before this point of the output, and is unclaimed."""
        return self._process.monitor.unclaimed(self._sizes[0]) if self._sizes else self._marks

    def _judge_the_gap(self) -> None:
        """A fault before a suite's first case, or before any, spoils all that it prepared."""
        if self._process.monitor.has_fault(self._entries()):
            affected = self._in_suite() or ([OUTSIDE] if self._has_run_a_case else self._pending)
            self._report(affected, Status.CRASHED, "", str(self._outside))
        elif self._has_suite_failed:  # at once, since the process may never reach its summary
            self._report_suite_failure()
        elif self._entries():
            self._report([OUTSIDE], Status.PASSED, "")

    def _report_suite_failure(self) -> None:
        self._has_suite_failed = False
        self._report([OUTSIDE], Status.FAILED, "a suite's set-up or end failed", str(self._outside))

    def _in_suite(self) -> list[str]:
        return [name for name in self._pending if name.startswith(f"{self._suite}.")]

    def _read_outside(self, line: str) -> None:
        name = line.rpartition(_START)[2].removesuffix("\n")
        is_start = _START in line and name in self._pending
        if is_start or _SUITE.search(line):
            self._judge_the_gap()
        if is_start:
            self._case, self._suite, self._has_run_a_case = name, "", True
            self._started, self._output = time.monotonic(), Output()
            self._process.allow(self._batch.timeout)
            return
        self._outside.add(line)
        self._has_begun |= bool(_BANNER.search(line))
        self._has_suite_failed |= bool(_SUITE_FAILURE.search(line))
        if match := _SUITE.search(line):
            self._suite = "" if line.endswith(" ms total)\n") else match[1]
            self._process.allow(max(_BETWEEN_CASES_SECONDS, self._batch.timeout))

    def _read_inside(self, line: str) -> None:
        for match in _END.finditer(line):
            rest = line[match.end() :]
            if rest.startswith(self._case) and _AFTER_NAME.match(rest, len(self._case)):
                self._output.add(line[: match.start()])
                self._end_case(_ENDS[match[1]])
                self._process.allow(max(_BETWEEN_CASES_SECONDS, self._batch.timeout))
                return
        self._output.add(line)

    def _end_case(self, status: Status, reason: str = "") -> None:
        self._report([self._case], status, reason, str(self._output))
        self._case = ""

    def _explain_the_end(self) -> None:
        process, outside = self._process, str(self._outside)
        status = Status.TIMED_OUT if process.has_timed_out else Status.CRASHED
        ending = f"the program {process.ending}"
        in_suite = self._in_suite()
        has_a_failure = Status.FAILED in self._statuses
        is_explained = process.status == 0 or (process.status == 1 and has_a_failure)
        if self._case:
            too_long = f"it took more than {self._batch.timeout:g} seconds"
            self._end_case(status, too_long if process.has_timed_out else ending)
        elif in_suite:
            self._report(in_suite, status, f"{ending} while it set up {self._suite}", outside)
        elif self._has_run_a_case:
            if self._has_suite_failed:
                self._report_suite_failure()
            elif not is_explained:
                status = Status.FAILED if process.status == 1 else status
                self._report([OUTSIDE], status, ending, outside)
        elif not self._has_begun or process.status != 0:
            self._report(self._pending, status, f"{ending} before its first case", outside)
        elif self._batch.listed_on != self._batch.target:
            reason = f"the program has it on {self._batch.listed_on}, but not here"
            self._report(self._pending, Status.SKIPPED, reason)
        else:
            reason = "it was listed, but did not run; if the list is drawn at random, fix its seed"
            self._report(self._pending, Status.FAILED, reason, outside)

    def _report(self, names: Iterable[str], status: Status, reason: str, output: str = "") -> None:
        """The cases share one verdict, with the journal's entries so far."""
        process, entries = self._process, self._entries()
        seconds = time.monotonic() - self._started if self._case else 0
        self._has_crashed |= process.monitor.has_fault(entries)
        self._emit(process.inputs(self._sizes[1] if self._sizes else math.inf))
        self._statuses.add(status)
        case = Case(self._batch.program.name, OUTSIDE)
        result = Result(case, self._batch.target, status, round(seconds, 3), reason, output)
        result, self._marks = process.judge(result, entries), []
        if result.status == Status.PASSED:
            result = replace(result, output="")
        for name in sorted(names):
            self._pending.discard(name)
            if name != OUTSIDE or result.status.is_bad:
                self._emit(replace(result, case=case._replace(name=name)))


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
