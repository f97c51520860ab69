"""CMake's build trees. ctest runs the tests, since it knows their fixtures, locks and rules."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pumice.errors import Error
from pumice.testing.frameworks.ctest_arguments import Arguments
from pumice.testing.monitor import MARK
from pumice.testing.plan import Batch
from pumice.testing.process import START_UP_SECONDS, Host, Process
from pumice.testing.results import OUTSIDE, Case, Event, Output, Result, Status

_LISTED = re.compile(r" +Test +#(\d+): (.*?)( \(Disabled\))?\n")
_ENDED = re.compile(r" *\d+/\d+ Test +#(\d+): ")
_ECHO = re.compile(r"(\d+): |test \d+\n")
_VERDICT = re.compile(r" \.* *(.*?)(?: +([\d.]+) sec)?\n?")
_STARTED = re.compile(r" +Start +(\d+): |\d+% tests passed")
# The first that ctest's verdict holds decides. Anything else is a failure.
_STATUSES = {
    "***Failed": Status.FAILED,
    "***Timeout": Status.TIMED_OUT,
    "***Skipped": Status.SKIPPED,
    "***Exception": Status.CRASHED,
    "Passed": Status.PASSED,
}
_SOME_TEST_FAILED = 8


@dataclass(frozen=True)
class CTest:
    directory: Path
    arguments: Arguments
    jobs: int | None
    is_exclusive = True
    fingerprint = None

    @property
    def name(self) -> str:
        return self.directory.name

    @property
    def trees(self) -> list[Path]:
        source = self.directory.parent
        return [source if (source / "CMakeLists.txt").exists() else self.directory]

    def cases(self, process: Process) -> Iterator[str]:
        names = _distinct(self._list(process, self.arguments.running))
        if not self.arguments.choosing:
            return iter(names.values())
        with Process(process.target, process.host) as other:
            chosen = self._list(other, self.arguments.running + self.arguments.choosing)
        return (names[number] for number in chosen)

    def _list(self, process: Process, arguments: Sequence[str]) -> dict[int, str]:
        """Under Pumice too, since ctest may ask the programs for their cases."""
        process.start(["ctest", "-N", *arguments], self.directory, _environment())
        process.allow(START_UP_SECONDS)
        lines = list(process.lines())
        if process.status != 0:
            what = f"cannot list the tests in {self.directory}: ctest {process.ending}"
            raise Error(f"{what}\n{''.join(lines)}".strip())
        matches = filter(None, map(_LISTED.fullmatch, lines))
        return {int(match[1]): match[2] for match in matches if not match[3]}

    def run(self, batch: Batch, host: Host, emit: Callable[[Event], None]) -> None:
        with Process(batch.target, host) as process:
            listed = self._list(process, self.arguments.running)
        suspects, orphan = self._run(batch, listed, host, emit)
        explanations = []

        def record(event: Event) -> None:
            explanations.append(isinstance(event, Result) and event.status.is_bad)
            emit(event)

        for suspect in suspects:
            others, own = self._run(replace(batch, names=[suspect.case.name]), listed, host, record)
            for result in filter(None, (*others, own)):
                record(result)
        if orphan and not any(explanations):
            emit(orphan)

    def _run(
        self, batch: Batch, listed: dict[int, str], host: Host, emit: Callable[[Event], None]
    ) -> tuple[list[Result], Result | None]:
        """Gives the tests that must run alone to show whose a fault is, and that fault."""
        names, pending = _distinct(listed), set(batch.names)
        numbers = [str(number) for number, name in names.items() if name in pending]
        jobs = min(self.jobs or host.threads, len(pending))
        share = replace(host, threads=max(1, host.threads // jobs))
        process = batch.process(share)
        log, has_failed = Output(), False

        def report(result: Result) -> None:
            # ctest adds the fixtures that a test needs, which matter when they fail.
            if result.case.name in pending or result.status.is_bad:
                pending.discard(result.case.name)
                emit(result)

        try:
            with process:
                # No range, then single tests. ctest drops the file's last character.
                (process.scratch / "numbers").write_text(",".join(["0,0,0", *numbers]) + "\n")
                command = ["ctest", *self.arguments.running, "--output-on-failure", f"-j{jobs}"]
                command += ["--timeout", str(batch.timeout), "-I", str(process.scratch / "numbers")]
                process.start([*command, "-V"], self.directory, _environment())
                blame = _Blame(process)
                for number, verdict, output in _verdicts(blame.lines(), listed, log):
                    result = _result(Case(self.name, names[number]), batch.target, verdict, output)
                    has_failed |= result.status.is_bad
                    emit(process.inputs())
                    if judged := blame.judge(number, result):
                        report(judged)
                cleared, suspects = blame.conclude()
                for result in cleared:
                    report(result)
                pending -= {each.case.name for each in suspects}
                rest = process.judge(Result(Case(self.name, OUTSIDE), batch.target, Status.PASSED))
        finally:
            emit(process.activity(self.name))
        is_explained = process.status == (_SOME_TEST_FAILED if has_failed else 0)
        if not (pending or is_explained or process.has_failed_in_a_case):
            pending.add(OUTSIDE)
        reason = f"ctest {process.ending}"
        for name in sorted(pending):
            emit(Result(Case(self.name, name), batch.target, Status.FAILED, 0, reason, str(log)))
        return suspects, rest if rest.status.is_bad else None


class _Blame:
    """Pins the journal's entries on tests. With -V, ctest echoes each line after its test's number.

    If a test hides its standard error, and so the mark, all that ran at the time are suspects.
    """

    def __init__(self, process: Process) -> None:
        self._process = process
        self._marks: dict[int, list[int]] = defaultdict(list)
        self._running: set[int] = set()
        self._suspects: dict[int, set[int]] = {}  # by mark
        self._held: dict[int, Result] = {}

    def lines(self) -> Iterator[str]:
        """ctest's own, and those of the tests that failed."""
        for line in self._process.lines():
            echo, mark = _ECHO.match(line), MARK.search(line)
            if echo and echo[1] and mark:
                self._marks[int(echo[1])].append(int(mark[1]))
            if not echo:
                yield line[: mark.start()] if mark else line
            # Only now, since this line is what shows that the last test's output is over.
            if (start := _STARTED.match(line)) and start[1]:
                self._running.add(int(start[1]))

    def judge(self, number: int, result: Result) -> Result | None:
        """None while it is a suspect."""
        result = self._process.judge(result, self._marks.pop(number, []))
        unclaimed = self._process.monitor.unclaimed()
        for mark in unclaimed:
            self._suspects.setdefault(mark, set(self._running))
        self._running.discard(number)
        if any(number in self._suspects[mark] for mark in unclaimed):
            self._held[number] = result
            return None
        return result

    def conclude(self) -> tuple[list[Result], list[Result]]:
        """Of the results that were held back: those that are now certain, and the others."""
        certain, suspects = [], []
        left = {mark: self._suspects.get(mark, set()) for mark in self._process.monitor.unclaimed()}
        for number, result in self._held.items():
            marks = [mark for mark, numbers in left.items() if number in numbers]
            if all(left[mark] == {number} for mark in marks):
                certain.append(self._process.judge(result, marks))
            else:
                suspects.append(result)
        return certain, suspects


def _environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name != "CLICOLOR_FORCE"}


def _distinct(names: dict[int, str]) -> dict[int, str]:
    """Tests in different directories may have one name."""
    uses = Counter(names.values())
    return {n: f"{name} (#{n})" if uses[name] > 1 else name for n, name in names.items()}


def _verdicts(
    lines: Iterator[str], names: dict[int, str], log: Output
) -> Iterator[tuple[int, str, str]]:
    """Each test's number, the rest of its line, and the output that follows a failure's."""
    number, verdict, output = 0, "", Output()
    for line in lines:
        log.add(line)
        ended = _ENDED.match(line)
        if ended and not line.startswith(names.get(int(ended[1]), "\n"), ended.end()):
            ended = None
        if number and (ended or _STARTED.match(line)):
            yield number, verdict, str(output)
            number = 0
        if ended:
            number, output = int(ended[1]), Output()
            verdict = line[ended.end() + len(names[number]) :]
            if "***" not in verdict and "Passed" in verdict:  # no output follows
                yield number, verdict, ""
                number = 0
        elif number:
            output.add(line)
    if number:
        yield number, verdict, str(output)


def _result(case: Case, target: str, verdict: str, output: str) -> Result:
    match = _VERDICT.fullmatch(verdict)
    words, seconds = (match[1], float(match[2] or 0)) if match else (verdict, 0)
    status = next((each for word, each in _STATUSES.items() if word in words), Status.FAILED)
    if not status.is_bad:
        return Result(case, target, status, seconds)
    reason = " ".join(words.replace("***", " ").split())
    return Result(case, target, status, seconds, f"ctest says: {reason}", output.strip("\n"))
