"""CMake's build trees. ctest runs the tests, since it knows their fixtures, locks and rules."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from pumice.check.follower import MARK
from pumice.errors import Error
from pumice.testing.plan import Batch
from pumice.testing.process import START_UP_SECONDS, Host, Process
from pumice.testing.results import OUTSIDE, Case, Event, Output, Result, Status

_LISTED = re.compile(r" +Test +#(\d+): (.*?)( \(Disabled\))?\n")
_ENDED = re.compile(r" *\d+/\d+ Test +#(\d+): ")
_ECHO = re.compile(r"(\d+): |test \d+\n")
_VERDICT = re.compile(r" \.* *(.*?)(?: +([\d.]+) sec)?\n?")
_STARTED = re.compile(r" +Start +\d+: |\d+% tests passed")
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
    arguments: tuple[str, ...]  # ctest's own, which choose the tests
    jobs: int | None
    is_exclusive = True
    fingerprint = None

    @property
    def name(self) -> str:
        return self.directory.name

    def cases(self, target: str, host: Host) -> Iterator[str]:
        names = _distinct(self._list(target, host, self._configuration()))
        chosen = self._list(target, host, self.arguments) if self.arguments else names
        return (names[number] for number in chosen)

    def _configuration(self) -> list[str]:
        pairs = pairwise(self.arguments)
        return [word for pair in pairs if pair[0] in ("-C", "--build-config") for word in pair]

    def _list(self, target: str, host: Host, arguments: Sequence[str]) -> dict[int, str]:
        """Under Pumice too, since ctest may ask the programs for their cases."""
        with Process(target, host) as process:
            process.start(["ctest", "-N", *arguments], self.directory, _environment())
            process.allow(START_UP_SECONDS)
            lines = list(process.lines())
        if process.status != 0:
            what = f"cannot list the tests in {self.directory}: ctest {process.ending}"
            raise Error(f"{what}\n{''.join(lines)}".strip())
        matches = filter(None, map(_LISTED.fullmatch, lines))
        return {int(match[1]): match[2] for match in matches if not match[3]}

    def run(self, batch: Batch, host: Host, emit: Callable[[Event], None]) -> None:
        listed = self._list(batch.target, host, self._configuration())
        names, pending = _distinct(listed), set(batch.names)
        numbers = [str(number) for number, name in names.items() if name in pending]
        jobs = min(self.jobs or host.threads, len(pending))
        share = replace(host, threads=max(1, host.threads // jobs))
        process, marks = (
            Process(batch.target, share, batch.check),
            defaultdict[int, list[int]](list),
        )
        log, has_failed = Output(), False
        try:
            with process:
                # No range, then single tests. ctest drops the file's last character.
                (process.scratch / "numbers").write_text(",".join(["0,0,0", *numbers]) + "\n")
                command = ["ctest", *self._configuration(), "--output-on-failure", f"-j{jobs}"]
                command += ["--timeout", str(batch.timeout), "-I", str(process.scratch / "numbers")]
                process.start(command + ["-V"] * bool(batch.check), self.directory, _environment())
                lines = _without_echoes(process.lines(), marks) if batch.check else process.lines()
                for number, verdict, output in _verdicts(lines, listed, log):
                    result = _result(Case(self.name, names[number]), batch.target, verdict, output)
                    has_failed |= result.status.is_bad
                    result = process.judge(result, marks.pop(number, []))
                    # ctest adds the fixtures that a test needs, which matter when they fail.
                    if names[number] in pending or result.status.is_bad:
                        pending.discard(names[number])
                        emit(result)
                rest = process.judge(Result(Case(self.name, OUTSIDE), batch.target, Status.PASSED))
                if rest.status.is_bad:
                    emit(rest)
        finally:
            emit(process.activity(self.name))
        if not pending and process.status != (_SOME_TEST_FAILED if has_failed else 0):
            pending.add(OUTSIDE)
        reason = f"ctest {process.ending}"
        for name in sorted(pending):
            emit(Result(Case(self.name, name), batch.target, Status.FAILED, 0, reason, str(log)))


def _environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name != "CLICOLOR_FORCE"}


def _distinct(names: dict[int, str]) -> dict[int, str]:
    """Tests in different directories may have one name."""
    uses = Counter(names.values())
    return {n: f"{name} (#{n})" if uses[name] > 1 else name for n, name in names.items()}


def _without_echoes(lines: Iterator[str], marks: dict[int, list[int]]) -> Iterator[str]:
    """With -V, ctest echoes every line of a test after its number. Only marks are wanted."""
    for line in lines:
        echo, mark = _ECHO.match(line), MARK.search(line)
        if echo and echo[1] and mark:
            marks[int(echo[1])].append(int(mark[1]))
        if not echo:
            yield line[: mark.start()] if mark else line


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
