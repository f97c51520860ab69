"""Reading a checked program's journal while it runs, to pin each finding on a test."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pumice.check.filters import Filters
from pumice.check.findings import Finding, fold
from pumice.check.reports import as_text

# With this, a process prints a mark on standard error after each of its entries in the journal.
MARKING = {"PUMICE_MARK_FINDINGS": "1"}
MARK = re.compile(r"pumice: finding (\d+)\n")


@dataclass(frozen=True)
class Verdict:
    reason: str
    details: str


class Follower:
    def __init__(self, journal: Path, suppressions: Sequence[tuple[str, str]]) -> None:
        self._journal, self._offset = journal, 0
        self._filters = Filters((), (), suppressions)
        self._unclaimed: dict[int, dict[str, Any]] = {}

    def claim(self, marks: Sequence[int] | None = None) -> Verdict | None:
        """What is wrong in the entries with these marks, or in all that nobody has claimed."""
        if marks is None or marks:
            self._read()
        wanted = list(self._unclaimed) if marks is None else marks
        entries = filter(None, (self._unclaimed.pop(mark, None) for mark in wanted))
        return _verdict(list(filter(self._filters.wants, fold(entries))))

    def _read(self) -> None:
        with self._journal.open("ab+") as file:
            file.seek(self._offset)
            for line in file:
                if line.endswith(b"\n"):
                    self._offset += len(line)
                    entry = json.loads(line)
                    # A kernel's fault is the test's crash, with or without the checker.
                    if "kind" in entry and entry.get("lapse") != "stopped":
                        self._unclaimed[entry["mark"]] = entry


def _verdict(findings: Sequence[Finding]) -> Verdict | None:
    if not findings:
        return None
    kinds = ", ".join(dict.fromkeys(each.kind for each in findings))
    return Verdict(f"pumice check found: {kinds}", "".join(f"{as_text(e)}\n" for e in findings))
