"""What a program's processes record while they run, to be pinned on its cases.

PUMICE_TEST names a directory, in which the C library looks for these files:

    journal     A line of JSON for each fault, and for each of the checker's findings. The process
                also prints the entry's mark on standard error.
    inputs      If it exists: the files and variables that they use.
    boundaries  If it exists: a compiled suite waits for its kernels before and after each
                case, and prints the sizes of the other two.
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pumice.check.filters import Filters
from pumice.check.findings import Finding, fold
from pumice.check.reports import as_text
from pumice.driver.journal import FaultEntry, FindingEntry, decode

MARK = re.compile(r"pumice: finding (\d+)\n")
BOUNDARY = re.compile(r"pumice: boundary (\d+) (-?\d+)\n")


@dataclass(frozen=True)
class Check:
    """The wish to run as under `pumice check`."""

    suppressions: Sequence[tuple[str, str]] = ()
    checks_libraries: bool = False


@dataclass(frozen=True)
class Problems:
    faults: Sequence[FaultEntry]
    findings: Sequence[Finding]

    @property
    def reason(self) -> str:
        reasons = [each.text.partition("\n")[0] for each in self.faults[:1]]
        if kinds := ", ".join(dict.fromkeys(each.kind for each in self.findings)):
            reasons.append(f"pumice check found: {kinds}")
        return "; ".join(reasons)

    def details(self, shown: str = "") -> str:
        """Without what the program's own output has `shown`."""
        texts = [f"pumice: {each.text}" for each in self.faults if each.text not in shown]
        return "".join(f"{text}\n" for text in (*texts, *map(as_text, self.findings)))


class Monitor:
    def __init__(self, directory: Path, check: Check | None, marks_findings: bool = True) -> None:
        self.journal = directory / "journal"
        self.journal.touch()
        self.variables = {"PUMICE_TEST": str(directory)}
        if marks_findings:
            self.variables["PUMICE_MARK_FINDINGS"] = "1"
        self.has_seen_own_failure = False
        check = check or Check()
        self._filters = Filters((), (), check.suppressions, check.checks_libraries)
        self._offset = 0
        self._unclaimed: dict[int, tuple[int, FaultEntry | FindingEntry]] = {}  # offsets, by mark

    def unclaimed(self, before: float = math.inf) -> list[int]:
        """The marks of the entries that came while the journal was shorter than that."""
        self._read()
        return [mark for mark, (offset, _) in self._unclaimed.items() if offset < before]

    def has_fault(self, marks: Sequence[int] | None = None) -> bool:
        """Among the entries with these marks, or among all that nobody has claimed."""
        self._read()
        wanted = self._unclaimed if marks is None else self._unclaimed.keys() & marks
        return any(isinstance(self._unclaimed[mark][1], FaultEntry) for mark in wanted)

    def claim(self, marks: Iterable[int] | None = None) -> Problems:
        """What is wrong in the entries with these marks, or in all that nobody has claimed."""
        marks = self.unclaimed() if marks is None else list(marks)
        self._read()
        entries = [self._unclaimed.pop(mark)[1] for mark in marks if mark in self._unclaimed]
        faults = [each for each in entries if isinstance(each, FaultEntry)]
        # A kernel's fault is the test's crash, with or without the checker.
        found = (e for e in entries if isinstance(e, FindingEntry) and e.lapse != "stopped")
        return Problems(faults, list(filter(self._filters.wants, fold(found))))

    def _read(self) -> None:
        if self.journal.stat().st_size == self._offset:
            return
        with self.journal.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                if isinstance(entry := decode(line), FaultEntry | FindingEntry):
                    self._unclaimed[entry.mark] = self._offset, entry
                self.has_seen_own_failure |= isinstance(entry, FaultEntry) and entry.is_own_failure
                self._offset += len(line)
