"""One `pumice run` of a test program, read line by line against a deadline."""

import ctypes
import json
import math
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

from pumice.errors import on_os_error
from pumice.testing.inputs import InputLog
from pumice.testing.monitor import Check, Monitor
from pumice.testing.results import Activity, Inputs, Result, Status

# Some suites take minutes to register their cases, and that is no case's fault.
START_UP_SECONDS = 1800.0

_POLL_SECONDS, _GRACE_SECONDS, _COUNTS_SECONDS = 0.1, 3.0, 30.0
_LONGEST_LINE, _LONGEST_MARKER = 1 << 20, 1 << 14
_PR_SET_PDEATHSIG, _OWN_FAILURE = 1, 125
_NOTE = re.compile(r"^pumice: (?:warning|hint): .*", re.MULTILINE)


@dataclass(frozen=True)
class Host:
    """What the machine that runs a batch grants it."""

    threads: int
    is_cancelled: Callable[[], bool]


class Cancelled(Exception):
    """Nobody waits for the results any more."""


class Process:
    """A context manager, on leaving which all that the program started has ended."""

    def __init__(
        self,
        target: str,
        host: Host,
        check: Check | None = None,
        records_inputs: bool = False,
        covers: bool = False,
        is_exact: bool = False,
    ) -> None:
        self.deadline = math.inf  # by time.monotonic
        self.has_timed_out = False
        self._dispatches, self._notes = 0, set[str]()
        self.target, self.host, self._check = target, host, check
        self._records_inputs, self._covers, self._coverage = records_inputs, covers, ""
        self._is_exact, self.ends_after_fault = is_exact, False
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with on_os_error("cannot create a temporary directory"):
            scratch = tempfile.TemporaryDirectory(prefix="pumice-test-")
        self.scratch = Path(self._cleanup.enter_context(scratch))
        self.monitor = Monitor(self.scratch, self._check)
        self._inputs = InputLog(self.scratch / "inputs") if self._records_inputs else None
        return self

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    def start(
        self,
        command: Sequence[str],
        directory: Path,
        environment: Mapping[str, str],
        *,
        errors_apart: bool = False,
    ) -> None:
        options = ["--gpu", self.target, "--threads", str(self.host.threads)]
        options += ["--stats", str(self.scratch / "stats"), *["--exact"] * self._is_exact]
        if self._check:
            options += ["--check-journal", str(self.monitor.journal)]
        if self._covers:
            options += ["--counts", str(self.scratch / "counts")]
        environment = {**environment, **self.monitor.variables}
        failure = f"cannot run {command[0]} in {directory}"
        with on_os_error(failure), (self.scratch / "errors").open("wb") as errors:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", "pumice", "run", *options, "--", *command],
                cwd=directory,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors if errors_apart else subprocess.STDOUT,
                start_new_session=True,
                # A hung case must not outlive a runner that is killed outright.
                preexec_fn=partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, signal.SIGKILL),
            )
        self._cleanup.enter_context(self._child)
        if self._covers:
            self._cleanup.callback(self._read_counts, command)
        self._cleanup.callback(self._stop)

    def ask_for_boundaries(self) -> None:
        """Of a compiled suite, before it starts."""
        (self.scratch / "boundaries").touch()
        self.ends_after_fault = True

    def allow(self, seconds: float) -> None:
        self.deadline = time.monotonic() + seconds

    def lines(self) -> Iterator[str]:
        """The output, until the program ends or the deadline passes."""
        rest = b""
        for chunk in self._chunks():
            whole, newline, rest = (rest + chunk).rpartition(b"\n")
            if newline:
                text = _decode(whole)
                self._notes.update(_NOTE.findall(text))
                yield from (f"{line}\n" for line in text.split("\n"))
            if len(rest) > _LONGEST_LINE:
                yield _decode(rest[:-_LONGEST_MARKER])
                rest = rest[-_LONGEST_MARKER:]
        if rest:
            yield _decode(rest)

    def _chunks(self) -> Iterator[bytes]:
        assert self._child.stdout
        pipe = self._child.stdout.fileno()
        poll = select.poll()
        poll.register(pipe, select.POLLIN)
        # The end of the output proves nothing: a program may close it, or leave it to a child.
        while self._child.poll() is None:
            if self.host.is_cancelled():
                raise Cancelled
            if time.monotonic() > self.deadline:
                self.has_timed_out = True
                return
            if not poll.poll(_POLL_SECONDS * 1000):
                if self.ends_after_fault and self.monitor.has_fault():
                    # A runtime that does not abort may wait for its dead queue for ever.
                    self.deadline = min(self.deadline, time.monotonic() + _GRACE_SECONDS)
                continue
            if chunk := os.read(pipe, _LONGEST_LINE):
                yield chunk
            else:
                with suppress(subprocess.TimeoutExpired):
                    self._child.wait(_POLL_SECONDS)
        if poll.poll(0):
            yield os.read(pipe, _LONGEST_LINE)  # no pipe holds more

    def _stop(self) -> None:
        self._child.terminate()  # gently first, so that the statistics get written
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(_GRACE_SECONDS)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()
        with suppress(OSError, ValueError):
            self._dispatches = json.loads((self.scratch / "stats").read_text())["dispatches"]

    def _read_counts(self, command: Sequence[str]) -> None:
        """A driver writes them even if its owner had to be killed, but then a little later."""
        from pumice.counting.coverage import Coverage

        counts, deadline = self.scratch / "counts", time.monotonic() + _COUNTS_SECONDS
        was_killed = self._child.returncode == -signal.SIGKILL
        while was_killed and not counts.exists() and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        if counts.exists():
            self._coverage = Coverage.of([counts], command).packed()
        else:
            self._notes.add("pumice: warning: the coverage of one process was lost")

    def judge(self, result: Result, marks: Sequence[int] | None = None) -> Result:
        """The result with the journal's entries that have these marks, or all that are left."""
        problems = self.monitor.claim(marks)
        if not problems.reason:
            return result
        status = result.status if result.status.is_bad else Status.FAILED
        reasons = [result.reason, problems.reason]
        if problems.faults:  # which is also why it failed or hung, if it did
            status, reasons = Status.CRASHED, [problems.reason]
        output = f"{result.output}\n{problems.details(result.output)}".lstrip("\n")
        reason = "; ".join(filter(None, reasons))
        return replace(result, status=status, reason=reason, output=output)

    def inputs(self, before: float = math.inf) -> Inputs:
        return self._inputs.take(before) if self._inputs else Inputs({}, [], [])

    def activity(self, program: str) -> Activity:
        return Activity(program, self.target, self._dispatches, sorted(self._notes), self._coverage)

    @property
    def errors(self) -> str:
        """Standard error, if it was kept apart."""
        return _decode((self.scratch / "errors").read_bytes())

    @property
    def status(self) -> int | None:
        return None if self.has_timed_out else self._child.returncode

    @property
    def has_failed_in_a_case(self) -> bool:
        """Whether its status only says that a kernel needed something that Pumice lacks."""
        return self.status == _OWN_FAILURE and self.monitor.has_seen_own_failure

    @property
    def ending(self) -> str:
        if self.status is None:
            return "did not end in time"
        if self.status >= 0:
            return f"exited with status {self.status}"
        with suppress(ValueError):
            return f"was killed by {signal.Signals(-self.status).name}"
        return f"was killed by signal {-self.status}"


def _decode(output: bytes) -> str:
    return output.decode(errors="surrogateescape")  # a name must find its way back unchanged
