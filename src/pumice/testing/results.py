"""What a run of tests finds out: a result for each case and target."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

# Stands in for a case when a program goes wrong while it is in none, such as at its exit.
OUTSIDE = "(outside the cases)"

_ADVICE = re.compile(r"^pumice: hint: .*; run it with --gpu (\S+)$")  # driver/explain/hints.py
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\ud800-\udfff\ufffe\uffff]")


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    CRASHED = "crashed"
    TIMED_OUT = "timed out"
    SKIPPED = "skipped"

    @property
    def is_bad(self) -> bool:
        return self not in (Status.PASSED, Status.SKIPPED)


class Case(NamedTuple):
    program: str
    name: str


@dataclass(frozen=True, slots=True)
class Result:
    case: Case
    target: str
    status: Status
    seconds: float = 0.0
    reason: str = ""
    output: str = ""


@dataclass(frozen=True)
class Activity:
    """How many of its own kernels one process of a program launched, and what Pumice remarked."""

    program: str
    target: str
    count: int
    notes: Sequence[str] = ()
    coverage: str = ""  # a packed `Coverage`, if that was asked for


@dataclass(frozen=True)
class Inputs:
    """What the results that follow depend on."""

    files: dict[str, str]  # a stamp for each path
    outputs: list[str]  # files that the cases wrote, which are no inputs even if they read them
    variables: list[str]


Event = Result | Activity | Inputs


class Row(NamedTuple):
    case: Case
    results: Mapping[str, Result]  # by target

    @property
    def statuses(self) -> set[Status]:
        return {result.status for result in self.results.values()}

    @property
    def differs(self) -> bool:
        return len(self.statuses) > 1

    @property
    def is_bad(self) -> bool:
        return any(status.is_bad for status in self.statuses)


class Report:
    def __init__(self, targets: Sequence[str]) -> None:
        self.targets = tuple(targets)
        self.dispatches = Counter[str]()
        self.notes = set[str]()
        self.coverage: list[str] = []
        self._cases: dict[Case, dict[str, Result]] = defaultdict(dict)

    def add(self, event: Event) -> None:
        if isinstance(event, Activity):
            self.dispatches[event.target] += event.count
            self.notes.update(event.notes)
            self.coverage += filter(None, [event.coverage])
        elif isinstance(event, Result):
            self._cases[event.case][event.target] = event

    def rows(self) -> list[Row]:
        """First the cases that differ between targets, then the bad ones, then the skipped."""
        return sorted(
            (Row(*item) for item in self._cases.items()),
            key=lambda row: (not row.differs, not row.is_bad, Status.PASSED in row.statuses, row),
        )

    def results(self, target: str) -> list[Result]:
        found = (results.get(target) for results in self._cases.values())
        return sorted(filter(None, found), key=lambda result: result.case)

    def counts(self, target: str) -> Counter[Status]:
        return Counter(each[target].status for each in self._cases.values() if target in each)

    @property
    def idle_targets(self) -> list[str]:
        """Those on which no kernel ran, so that nothing was tested, whatever the cases say."""
        return [target for target in self.targets if not self.dispatches[target]]

    @property
    def advised_target(self) -> str | None:
        """If no kernel ran for want of code: a target that there was code for."""
        advice = filter(None, map(_ADVICE.match, sorted(self.notes) if self.idle_targets else ()))
        return next((each[1] for each in advice), None)

    @property
    def is_green(self) -> bool:
        statuses = (status for target in self.targets for status in self.counts(target))
        return not self.idle_targets and not any(status.is_bad for status in statuses)


class Output:
    """The start and the end of what a case prints, which may have no end."""

    _HEAD, _TAIL = 16_000, 48_000

    def __init__(self) -> None:
        self._head = ""
        self._tail = deque[str]()
        self._tail_size = self._dropped = 0

    def add(self, text: str) -> None:
        room = self._HEAD - len(self._head)
        self._head += text[:room]
        if text := text[room:]:
            self._tail.append(text)
            self._tail_size += len(text)
        while self._tail_size > self._TAIL:
            excess, oldest = self._tail_size - self._TAIL, self._tail.popleft()
            if kept := oldest[excess:]:
                self._tail.appendleft(kept)
            self._tail_size -= len(oldest) - len(kept)
            self._dropped += len(oldest) - len(kept)

    def __str__(self) -> str:
        gap = f"\n[{self._dropped:,} characters left out]\n" if self._dropped else ""
        return self._head + gap + "".join(self._tail)


def printable(text: str) -> str:
    """With escapes for what XML forbids and a terminal would obey."""
    plain = _COLOUR.sub("", text).replace("\r\n", "\n")
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1].replace(r"\udc", r"\x"), plain)
