"""What a program's processes record while they run, to be pinned on its cases.

PUMICE_TEST names a directory, in which the C library looks for these files:

    journal     A line of JSON for each fault, and for each of the checker's findings. The process
                also prints the entry's mark on standard error.
    inputs      If it exists: the files and variables that they use.
    boundaries  If it exists: a GoogleTest program waits for its kernels before and after each
                case, and prints the sizes of the other two.
"""

import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pumice.check.follower import MARKING, Follower, Verdict

BOUNDARY = re.compile(r"pumice: boundary (\d+) (-?\d+)\n")


@dataclass(frozen=True)
class Check:
    """The wish to run as under `pumice check`."""

    suppressions: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True)
class Trouble:
    """A fault, a trap, or something that Pumice lacks."""

    text: str
    is_own_failure: bool
    pid: int
    mark: int


@dataclass(frozen=True)
class Testimony:
    troubles: Sequence[Trouble]
    findings: Verdict | None

    @property
    def reason(self) -> str:
        reasons = [each.text.partition("\n")[0] for each in self.troubles[:1]]
        return "; ".join(reasons + ([self.findings.reason] if self.findings else []))

    def details(self, shown: str = "") -> str:
        """Without what the program's own output has `shown`."""
        texts = [f"pumice: {each.text}\n" for each in self.troubles if each.text not in shown]
        return "".join(texts) + (self.findings.details if self.findings else "")


class Witness:
    def __init__(self, directory: Path, check: Check | None, marks_findings: bool = True) -> None:
        self.journal = directory / "journal"
        self.journal.touch()
        self.variables = {"PUMICE_TEST": str(directory)} | (MARKING if marks_findings else {})
        self.has_seen_own_failure = False
        self._follower = check and Follower(self.journal, check.suppressions)
        self._offset = 0
        self._unclaimed: dict[int, tuple[int, Trouble | None]] = {}  # by mark, with its offset

    def unclaimed(self, before: float = math.inf) -> list[int]:
        """The marks of the entries that came while the journal was shorter than that."""
        self._read()
        return [mark for mark, (offset, _) in self._unclaimed.items() if offset < before]

    def has_trouble(self, marks: Sequence[int] | None = None) -> bool:
        """Among the entries with these marks, or among all that nobody has claimed."""
        self._read()
        wanted = self._unclaimed if marks is None else self._unclaimed.keys() & marks
        return any(self._unclaimed[mark][1] for mark in wanted)

    def claim(self, marks: Iterable[int] | None = None) -> Testimony:
        """What is wrong in the entries with these marks, or in all that nobody has claimed."""
        marks = self.unclaimed() if marks is None else list(marks)
        self._read()
        entries = [self._unclaimed.pop(mark) for mark in marks if mark in self._unclaimed]
        troubles = [trouble for _, trouble in entries if trouble]
        return Testimony(troubles, self._follower.claim(marks) if self._follower else None)

    def _read(self) -> None:
        if self.journal.stat().st_size == self._offset:
            return
        with self.journal.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                if "mark" in (entry := json.loads(line)):
                    self._unclaimed[entry["mark"]] = self._offset, _trouble(entry)
                    self.has_seen_own_failure |= entry.get("is_own_failure", False)
                self._offset += len(line)


def _trouble(entry: dict[str, Any]) -> Trouble | None:
    if "trouble" not in entry:
        return None
    return Trouble(entry["trouble"], entry["is_own_failure"], entry["pid"], entry["mark"])
