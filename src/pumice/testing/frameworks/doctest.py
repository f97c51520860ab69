"""Programs of doctest, the C++ framework.

Cases are chosen by their places in its list, since its filters cannot tell all names apart.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

from pumice.testing.frameworks.command import Suite, program_index
from pumice.testing.frameworks.reader import Reader
from pumice.testing.frameworks.xml_reader import TAG, XmlReader, attributes_of, distinct
from pumice.testing.plan import Batch
from pumice.testing.process import Host, Process
from pumice.testing.results import Case, Event, Result, Status

_REFUSED = re.compile(
    r"-+(dt-)?((reporters|r|out|o|first|f|last|l)(?==)|(quiet|q|count|c|no-run|nr|list-[a-z-]+|lt[cs])(?==|$))"
)
_XML = "--dt-reporters=xml"


class _Listed(NamedTuple):
    name: str
    number: int  # from 1, among those that pass the filters; 0 if it is marked with skip()


class Doctest(Suite):
    TITLE = "doctest"

    @classmethod
    def _refused(cls, command: Sequence[str]) -> list[str]:
        own = command[program_index(command, Path.cwd()) + 1 :]
        return [match[0] for match in map(_REFUSED.match, own) if match]

    def cases(self, process: Process) -> dict[str, _Listed]:
        running = self._list(process)
        with Process(process.target, process.host) as other:
            skipped = Counter(self._list(other, "--dt-no-skip")) - Counter(running)
        found = [
            *map(_Listed, running, count(1)),
            *(_Listed(name, 0) for name in skipped.elements()),
        ]
        return distinct((each.name, each) for each in found)

    def _list(self, process: Process, *arguments: str) -> list[str]:
        printed = "".join(self._ask(process, "--dt-list-test-cases", _XML, *arguments))
        if process.status != 0 or "</doctest>" not in printed:
            raise self._unlisted(process, printed)
        tags = (each for each in TAG.finditer(printed) if each["name"] == "TestCase")
        return [attributes_of(each).get("name", "") for each in tags]

    def run(self, batch: Batch, host: Host, emit: Callable[[Event], None]) -> None:
        ranges: list[list[str]] = []
        last = -1
        for name in batch.names:
            if not (number := batch.details[name].number):
                emit(Result(Case(self.name, name), batch.target, Status.SKIPPED))
            elif number == last + 1:
                ranges[-1].append(name)
            else:
                ranges.append([name])
            last = number or last
        for names in ranges:
            super().run(replace(batch, names=names), host, emit)

    def _start(
        self, process: Process, batch: Batch, pending: set[str], emit: Callable[[Event], None]
    ) -> Reader:
        numbers = [batch.details[name].number for name in pending]
        places = f"--dt-first={min(numbers)}", f"--dt-last={max(numbers)}"
        process.ask_for_boundaries()
        command = [*self.command, _XML, "--dt-no-skipped-summary", *places]
        process.start(command, self.directory, self.environment())
        return _Reader(batch, pending, process, emit)


class _Reader(XmlReader):
    _has_thrown = False

    def _identify(self, attributes: dict[str, str]) -> str | None:
        self._has_thrown, details = False, self._batch.details
        pending = (name for name in self._batch.names if name in self._pending)
        return next(
            (key for key in pending if details[key].name == attributes.get("name", "")), None
        )

    def _judge(self, element: str, attributes: dict[str, str]) -> None:
        if attributes.get("crash") == "true":
            self._verdict = Status.CRASHED
        elif element == "OverallResultsAsserts":
            # Older versions give no verdict of its own.
            is_clean = attributes.get("failures") == "0" and not self._has_thrown
            if attributes.get("test_case_success", str(is_clean).lower()) == "true":
                self._verdict = Status.PASSED
        self._has_thrown |= "crash" in attributes
