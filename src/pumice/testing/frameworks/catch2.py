"""Catch2 programs, of version 2 or 3."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pumice.testing.frameworks.command import Suite, program_index
from pumice.testing.frameworks.reader import Reader
from pumice.testing.frameworks.xml_reader import XmlReader, distinct, plain
from pumice.testing.plan import Batch
from pumice.testing.process import Process
from pumice.testing.results import Event, Status

_REFUSED = re.compile(
    r"-[rov]|--(reporter|out|verbosity|list-[a-z-]+|shard-[a-z]+|wait-for-keypress)"
)
_FLAGS = re.compile(r"-[sbeia#]+|--(success|break|nothrow|invisibles|abort|filenames-as-tags)")
_INPUT_FILE = ("-f", "--input-file")
_LISTED = re.compile(
    r"<Name>(.*?)</Name>.*?(?:<Tags/>|<Tags>(.*?)</Tags>).*?<Line>(\d+)</Line>", re.DOTALL
)
_LISTED_BY_2 = re.compile(r'(?:"(#[^\t]*)"|([^\t]*))\t@.*:(\d+)\n')
_UNSPELLABLE = re.compile(r"(\n|\\x[0-9A-F]{2}).*", re.DOTALL)  # the XML's escape for a bad byte
_LARGEST_STATUS, _ALL_SKIPPED = 255, 4
_HIP_SKIP = "HIP_SKIP_THIS_TEST"  # how HIP's own tests skip, as version 2 cannot


class _Listed(NamedTuple):
    name: str
    tags: str
    line: str

    @property
    def pattern(self) -> str:
        """Catch2 ignores case, and takes a star at either end for a wildcard."""
        return _UNSPELLABLE.sub("*", self.name)

    @property
    def specification(self) -> str:
        name = re.sub(r'[\\,"\[\]]', r"\\\g<0>", self.pattern)
        return f'"{name}"' + re.sub(r"[\\,]", r"\\\g<0>", self.tags)

    def selects(self, name: str) -> bool:
        expression = re.sub(r"^\\\*|\\\*$", ".*", re.escape(self.pattern))
        return bool(re.fullmatch(expression, name, re.IGNORECASE | re.DOTALL))


class Catch2(Suite):
    TITLE = "Catch2"

    @classmethod
    def _refused(cls, command: Sequence[str]) -> list[str]:
        own = command[program_index(command, Path.cwd()) + 1 :]
        return list(filter(_REFUSED.fullmatch, (re.split("[=:]", word)[0] for word in own)))

    def cases(self, process: Process) -> dict[str, _Listed]:
        printed = "".join(self._ask(process, "--list-tests", "--reporter", "xml"))
        if "<MatchingTests" in printed and process.status == 0:
            found = [
                _Listed(plain(name), plain(tags), line)
                for name, tags, line in _LISTED.findall(printed)
            ]
        elif re.search("(All available|Matching) test cases:\n", printed):
            found = self._cases_of_version_2(Process(process.target, process.host))
        else:
            raise self._unlisted(process, printed)
        return distinct((each.name, each._replace(name=each.name.strip())) for each in found)

    def _cases_of_version_2(self, process: Process) -> list[_Listed]:
        """With their places, which tell them from anything else that the program prints."""
        with process:
            printed = "".join(self._ask(process, "--list-test-names-only", "--verbosity", "high"))
            first = printed.rfind("\n", 0, printed.find("\t@")) + 1
            places = _LISTED_BY_2.findall(printed, first) if "\t@" in printed else []
            found = [_Listed(quoted or bare, "", line) for quoted, bare, line in places]
            # Its status is the count, which a program's own main may make 0 or 1.
            if process.status not in (0, 1, min(len(found), _LARGEST_STATUS), len(found) % 256):
                raise self._unlisted(process, printed)
        return found

    def _start(
        self, process: Process, batch: Batch, pending: set[str], emit: Callable[[Event], None]
    ) -> Reader:
        lines = [batch.details[name].specification for name in batch.names if name in pending]
        names = process.scratch / "names"
        # What is left of the user's own filter narrows the first line, so that comes twice.
        names.write_bytes(os.fsencode("\n".join([lines[0], *lines, ""])))
        process.ask_for_boundaries()
        command = [*self._without_filters(), "--reporter", "xml", "--input-file", str(names)]
        process.start(command, self.directory, self.environment())
        return _Reader(batch, pending, process, emit)

    def _without_filters(self) -> Iterator[str]:
        """Those that have chosen the cases, and would add others to a batch: files and lists."""
        first = program_index(self.command, self.directory) + 1
        yield from self.command[:first]
        for before, word in zip(("", *self.command[first:]), self.command[first:], strict=False):
            is_value = before.startswith("-") and "=" not in before and not _FLAGS.fullmatch(before)
            is_list = "," in word and not word.startswith("-") and not is_value
            if not (is_list or before in _INPUT_FILE or word.partition("=")[0] in _INPUT_FILE):
                yield word


class _Reader(XmlReader):
    _stray: str | None = None  # a case that runs only since another's pattern fits it too
    _has_a_failure = _skips = False

    @cached_property
    def _by_place(self) -> dict[tuple[str, str], list[str]]:
        found: dict[tuple[str, str], list[str]] = {}
        for key, each in self._batch.details.items():
            found.setdefault((each.name, each.line), []).append(key)
        return found

    def _identify(self, attributes: dict[str, str]) -> str | None:
        name = attributes.get("name", "")
        fitting = self._by_place.get((name, attributes.get("line", "")), ())
        if key := next((each for each in fitting if each in self._pending), None):
            self._stray, self._skips = None, False
        else:
            self._stray = name
            self._allow_a_gap()
        return key

    def _read_text(self, text: str) -> None:
        self._skips |= _HIP_SKIP in text
        super()._read_text(text)

    def _judge(self, element: str, attributes: dict[str, str]) -> None:
        if element == "FatalErrorCondition":
            self._verdict = Status.CRASHED
        elif element == "OverallResult" and attributes.get("success") == "true":
            self._verdict = Status.PASSED
            self._skips |= attributes.get("skips", "0") != "0"
        elif element == "OverallResult":
            self._has_a_failure = True

    def _end_case(self, status: Status, reason: str = "") -> None:
        super()._end_case(
            Status.SKIPPED if status == Status.PASSED and self._skips else status, reason
        )

    def _blocked(self) -> tuple[list[str], str]:
        if self._stray is None:
            return [], ""
        blocked = [name for name in self._pending if self._batch.details[name].selects(self._stray)]
        return blocked, f"in {self._stray!r}, which Catch2 cannot tell from this case"

    def _is_explained(self, status: int) -> bool:
        if status == _ALL_SKIPPED and Status.SKIPPED in self._statuses:
            return True
        return status > 0 and self._has_a_failure
