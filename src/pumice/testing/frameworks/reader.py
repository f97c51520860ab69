"""Following a process that runs many cases, so that each crash or hang is pinned on its own."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import replace

from pumice.testing.monitor import BOUNDARY, MARK
from pumice.testing.plan import Batch
from pumice.testing.process import START_UP_SECONDS, Process
from pumice.testing.results import OUTSIDE, Case, Event, Output, Result, Status

_BETWEEN_CASES_SECONDS = 60.0  # at least, for a suite's set-up and the program's exit


class Reader:
    """Takes at least one case out of `pending`. A subclass knows a framework's words."""

    def __init__(
        self, batch: Batch, pending: set[str], process: Process, emit: Callable[[Event], None]
    ) -> None:
        self._batch, self._pending, self._process, self._emit = batch, pending, process, emit
        self._case = ""  # the one that is running
        self._started = 0.0
        # The sizes of the journal and the log of inputs at the last boundary. A program with its
        # own listener prints none, and then only the marks on its standard error place an entry.
        self._sizes: tuple[float, float] | None = None
        self._marks: list[int] = []
        self._output, self._outside = Output(), Output()
        self._statuses: set[Status] = set()
        self._has_begun = self._has_run_a_case = self._has_crashed = False

    def _read_line(self, line: str) -> None:
        """A line that a mark or a boundary has interrupted comes in pieces."""
        raise NotImplementedError

    def _blocked(self) -> tuple[list[str], str]:
        """Between cases: those that cannot run without what is going on now, and what that is."""
        return [], ""

    def _is_explained(self, status: int) -> bool:
        """Whether the cases' results account for an exit status that is not 0."""
        return status == 1 and Status.FAILED in self._statuses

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
            self._read_line(line)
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
            affected = self._blocked()[0] or ([OUTSIDE] if self._has_run_a_case else self._pending)
            self._report(affected, Status.CRASHED, "", str(self._outside))
        elif self._entries():
            self._report([OUTSIDE], Status.PASSED, "")

    def _keep(self, text: str) -> None:
        (self._output if self._case else self._outside).add(text)

    def _begin_case(self, name: str) -> None:
        self._judge_the_gap()
        self._case, self._has_run_a_case = name, True
        self._started, self._output = time.monotonic(), Output()
        self._process.allow(self._batch.timeout)

    def _end_case(self, status: Status, reason: str = "") -> None:
        self._report([self._case], status, reason, str(self._output))
        self._case = ""
        self._allow_a_gap()

    def _allow_a_gap(self) -> None:
        self._process.allow(max(_BETWEEN_CASES_SECONDS, self._batch.timeout))

    def _explain_the_end(self) -> None:
        process, outside = self._process, str(self._outside)
        status = Status.TIMED_OUT if process.has_timed_out else Status.CRASHED
        ending = f"the program {process.ending}"
        blocked, place = self._blocked()
        if self._case:
            self._end_case(status, self._batch.too_long if process.has_timed_out else ending)
        elif blocked:
            self._report(blocked, status, f"{ending} {place}", outside)
        elif self._has_run_a_case:
            if process.status is None or (
                process.status and not self._is_explained(process.status)
            ):
                self._report(
                    [OUTSIDE], Status.FAILED if process.status == 1 else status, ending, outside
                )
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
