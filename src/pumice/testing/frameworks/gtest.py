"""GoogleTest programs."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Self

from pumice.testing.frameworks.command import Suite
from pumice.testing.frameworks.reader import Reader
from pumice.testing.plan import Batch
from pumice.testing.process import Process
from pumice.testing.reports.terminal import note
from pumice.testing.results import OUTSIDE, Event, Output, Status

LIST_FLAG = "--gtest_list_tests"
LISTED_SUITE = re.compile(r"(\S.*?\.)(  # TypeParam = .*)?\n")
_DISABLED = re.compile(r"(^|[./])DISABLED_")
_BANNER = re.compile(r"\[==========\] Running \d+ test")
_SUITE = re.compile(r"\[----------\] \d+ tests? from (.*?)(, where .*| \(\d+ ms total\))?$")
_SUITE_FAILURE = re.compile(r":\d+: Failure$|^unknown file: Failure$")
_START = "[ RUN      ] "
_ENDS = {"       OK ": Status.PASSED, "  FAILED  ": Status.FAILED, "  SKIPPED ": Status.SKIPPED}
_END = re.compile(rf"\[({'|'.join(_ENDS)})\] ")
_AFTER_NAME = re.compile(r"(, where .*)?( \(\d+ ms\))?$")
_FILTER_SYNTAX = re.compile(r"[-:* ]")  # which has no escapes, and a launcher may split words

_REFUSED_FLAGS = ("brief", "fail_fast", "list_tests", "output", "repeat")
_DROPPED_VARIABLES = {
    *(f"GTEST_{flag.upper()}" for flag in _REFUSED_FLAGS),
    *("GTEST_SHARD_INDEX", "GTEST_TOTAL_SHARDS", "GTEST_LISTENER"),
}
_SHOWS_EACH_CASE = {"GTEST_LISTENER": "PASS_LINE_IN_LOG"}  # for rocBLAS, which else hides them

# A longer filter goes into a file. Some programs, such as rocBLAS's, look only at their arguments.
_LONGEST_ARGUMENT = 100_000  # Linux takes 128 KiB
_FILTER_NOTE = "Note: Google Test filter = "
_ignoring_files = set[tuple[str, ...]]()


class GoogleTest(Suite):
    TITLE = "GoogleTest"

    @classmethod
    def find(cls, command: Sequence[str]) -> Self:
        found = super().find(command)
        for name in sorted(_DROPPED_VARIABLES & os.environ.keys()):
            note(f"pumice: {name} is ignored, since pumice test runs and reports each case itself")
        return found

    @classmethod
    def _refused(cls, command: Sequence[str]) -> list[str]:
        flags = (word.partition("=")[0] for word in command)
        return [flag for flag in flags if flag in (f"--gtest_{each}" for each in _REFUSED_FLAGS)]

    @classmethod
    def _name(cls, command: Sequence[str], is_script: bool) -> str:
        """As in stored journals. A launcher is a script or is on the PATH."""
        paths = [word for word in command if "/" in word and "=" not in word] or [command[0]]
        return Path(paths[-1 if is_script else 0]).name

    def environment(self) -> dict[str, str]:
        given = super().environment()
        kept = {name: value for name, value in given.items() if name not in _DROPPED_VARIABLES}
        return kept | _SHOWS_EACH_CASE

    def cases(self, process: Process) -> Iterator[str]:
        runs_disabled = self.environment().get("GTEST_ALSO_RUN_DISABLED_TESTS", "0") != "0" or any(
            re.fullmatch(r"--gtest_also_run_disabled_tests(=[^0fF].*)?", word)
            for word in self.command
        )
        suite, chatter = "", Output()
        for line in self._ask(process, LIST_FLAG):
            if suite and line.startswith("  "):
                name = suite + line[2:].removesuffix("\n").partition("  # GetParam() = ")[0]
                if runs_disabled or not ("DISABLED_" in name and _DISABLED.search(name)):
                    yield name
            elif match := LISTED_SUITE.fullmatch(line):
                suite = match[1]
            else:
                suite = ""
                chatter.add(line)
        if process.status != 0:
            raise self._unlisted(process, str(chatter))

    def _start(
        self, process: Process, batch: Batch, pending: set[str], emit: Callable[[Event], None]
    ) -> Reader:
        patterns = os.fsencode(":".join(_FILTER_SYNTAX.sub("?", name) for name in sorted(pending)))
        if len(patterns) > _LONGEST_ARGUMENT and self.command in _ignoring_files:
            patterns = patterns[:_LONGEST_ARGUMENT].rpartition(b":")[0]
        flags, choice = process.scratch / "flags", b"--gtest_filter=" + patterns
        flags.write_bytes(b"--gtest_color=no\n" + choice + b"\n")
        command = [*self.command, f"--gtest_flagfile={flags}"]
        reader = _Reader(batch, pending, process, emit)
        if len(patterns) <= _LONGEST_ARGUMENT:
            command.append(os.fsdecode(choice))
        else:
            reader.on_other_filter = partial(_ignoring_files.add, self.command)
        process.ask_for_boundaries()
        process.start(command, self.directory, self.environment())
        return reader


class _Reader(Reader):
    on_other_filter: Callable[[], None] | None = None  # after which the process is given up
    _suite = ""  # the one that is being set up
    _has_suite_failed = False

    def _blocked(self) -> tuple[list[str], str]:
        in_suite = [name for name in self._pending if name.startswith(f"{self._suite}.")]
        return in_suite, f"while it set up {self._suite}"

    def _judge_the_gap(self) -> None:
        if self._has_suite_failed and not self._process.monitor.has_fault(self._entries()):
            self._report_suite_failure()  # at once, since the process may never reach its summary
        else:
            super()._judge_the_gap()

    def _explain_the_end(self) -> None:
        if self._has_suite_failed and self._has_run_a_case and not self._blocked()[0]:
            self._report_suite_failure()
        else:
            super()._explain_the_end()

    def _report_suite_failure(self) -> None:
        self._has_suite_failed = False
        self._report([OUTSIDE], Status.FAILED, "a suite's set-up or end failed", str(self._outside))

    def _read_line(self, line: str) -> None:
        (self._read_inside if self._case else self._read_outside)(line)

    def _read_outside(self, line: str) -> None:
        name = line.rpartition(_START)[2].removesuffix("\n")
        if _START in line and name in self._pending:
            self._begin_case(name)
            self._suite = ""
            return
        if self.on_other_filter and line.startswith(_FILTER_NOTE) and not self._is_ours(line):
            self.on_other_filter()
            self._has_crashed = True
        if match := _SUITE.search(line):
            self._judge_the_gap()
            self._suite = "" if line.endswith(" ms total)\n") else match[1]
            self._allow_a_gap()
        self._keep(line)
        self._has_begun |= bool(_BANNER.search(line))
        self._has_suite_failed |= bool(_SUITE_FAILURE.search(line))

    def _is_ours(self, note: str) -> bool:
        first = _FILTER_SYNTAX.sub("?", min(self._pending))
        return note.startswith(f"{_FILTER_NOTE}{first}:")

    def _read_inside(self, line: str) -> None:
        for match in _END.finditer(line):
            rest = line[match.end() :]
            if rest.startswith(self._case) and _AFTER_NAME.match(rest, len(self._case)):
                self._keep(line[: match.start()])
                self._end_case(_ENDS[match[1]])
                return
        self._keep(line)
