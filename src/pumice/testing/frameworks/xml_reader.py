"""The XML reporter that Catch2 and doctest share. It is their only one that announces each case.

No XML parser can read it: what the program itself prints lies in between, and a crash cuts it off.
"""

import re
from collections import Counter
from collections.abc import Iterable
from typing import TypeVar
from xml.sax.saxutils import unescape

from pumice.testing.frameworks.reader import Reader
from pumice.testing.results import Status

T = TypeVar("T")
_TEXTS = (
    "Original|Expanded|Exception|ExpectedException|ExpectedExceptionString|Info|Warning|Failure|"
    "Skip|FatalErrorCondition|Text|StdOut|StdErr"
)
_ATTRIBUTE = re.compile(r' ([\w-]+)="([^"]*)"')
TAG = re.compile(
    rf" *<(?P<end>/?)(?P<name>{_TEXTS}|Catch|Catch2TestRun|doctest|Options|Group|TestSuite|"
    rf"TestCase|Section|SubCase|Expression|Message|OverallResult\w*)(?:{_ATTRIBUTE.pattern})*/?>\n?"
)
_UNFINISHED = re.compile(r'<(/?|TestCase( [\w-]+="[^"]*")* [\w-]+="[^"]*)\Z')
_LONGEST_TAG = 1 << 14
_LABELS = {"Original": "", "Expanded": "with values: ", "Text": "", "StdOut": "", "StdErr": ""}


def plain(text: str) -> str:
    return unescape(text, {"&quot;": '"'})


def attributes_of(tag: re.Match[str]) -> dict[str, str]:
    return {name: plain(value) for name, value in _ATTRIBUTE.findall(tag[0])}


def distinct(cases: Iterable[tuple[str, T]]) -> dict[str, T]:
    """By the names that reports use: cases that share one are numbered."""
    named = [(" ".join(name.strip().splitlines()) or "(no name)", each) for name, each in cases]
    uses, seen = Counter(name for name, _ in named), Counter[str]()
    found = {}
    for name, each in named:
        seen[name] += 1
        found[f"{name} (#{seen[name]})" if uses[name] > 1 else name] = each
    return found


class XmlReader(Reader):
    _held = ""  # the start of a tag that a boundary, or a name's line end, has cut
    _label: str | None = None  # inside an element with text, what goes before that
    _verdict = Status.FAILED

    def _identify(self, attributes: dict[str, str]) -> str | None:
        """The pending case that a TestCase element stands for."""
        raise NotImplementedError

    def _judge(self, element: str, attributes: dict[str, str]) -> None:
        """Set the verdict, if this element of a case bears on it."""
        raise NotImplementedError

    def _read_line(self, line: str) -> None:
        line, self._held = self._held + line, ""
        if len(line) < _LONGEST_TAG and _UNFINISHED.search(line):
            self._held = line
            return
        position = 0
        for tag in TAG.finditer(line):
            self._read_text(line[position : tag.start()])
            self._read_tag(tag["name"], bool(tag["end"]), attributes_of(tag))
            position = tag.end()
        self._read_text(line[position:])

    def _read_text(self, text: str) -> None:
        if self._label is None:
            self._keep(text)
        elif text.strip():
            self._keep(f"  {self._label}{plain(text).strip()}\n")
            self._label = ""

    def _read_tag(self, element: str, is_end: bool, attributes: dict[str, str]) -> None:
        self._has_begun, self._label = True, None
        if is_end:
            # After a signal the reporter closes the case, and then the process dies of it.
            if element == "TestCase" and self._case and self._verdict != Status.CRASHED:
                self._end_case(self._verdict)
        elif element == "TestCase":
            if not self._case and (name := self._identify(attributes)):
                self._begin_case(name)
                self._verdict = Status.FAILED
        else:
            self._describe(element, attributes)
            if self._verdict != Status.CRASHED:
                self._judge(element, attributes)

    def _describe(self, element: str, attributes: dict[str, str]) -> None:
        """Keep it as the console's reporter might have put it."""
        if element in ("Section", "SubCase"):
            self._keep(f"in {attributes.get('name', '')}:\n")
        elif "line" in attributes and element != "Info":
            what = attributes.get("type", element) + " failed" * (
                attributes.get("success") == "false"
            )
            self._keep(f"{attributes.get('filename', '')}:{attributes['line']}: {what}\n")
        if element in _TEXTS.split("|"):
            self._label = _LABELS.get(element, "" if "line" in attributes else f"{element}: ")
