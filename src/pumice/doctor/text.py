"""A log's text with all taken out that terminals, mail and launchers do to it.

Wrapping can break a line anywhere, so messages are sought in *squeezed* text, which has no white
space and no line ends at all.
"""

import io
import re
import string
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate

import webencodings

from pumice.errors import Error

_BLOCK, _OVERLAP = 1 << 20, 1 << 13
_LONGEST_QUOTE = 400
_NOT_TEXT = {
    b"\x1f\x8b": "is compressed; try `zcat FILE | pumice doctor --log -`",
    b"\xfd7zXZ": "is compressed; try `xzcat FILE | pumice doctor --log -`",
    b"\x28\xb5\x2f\xfd": "is compressed; try `zstdcat FILE | pumice doctor --log -`",
    b"PK\3\4": "is a zip archive; unpack it first",
    b"\x7fELF": "is a program, not text; try `pumice doctor -- FILE`",
    b"\x89PNG": "is a picture, not text",
}

_KEPT = (string.ascii_letters + string.digits + "+-=./_").encode()
_DROPPED = bytes(set(range(256)) - set(_KEPT))
_LOWER = bytes(range(256)).lower()

_UNSHOWN = re.compile(r"[\0-\x06\x0e-\x1a\x7f\ufeff]+")  # a terminal shows nothing for these
# The escape character as itself, and as editors, syslog and JSON spell it.
_ESCAPES = ("\x1b", "^[", "\u241b", "\ufffd", "#033", "\\033", "\\x1b", "\\u001b", "\\e")
_CONTROLS = {
    escape: re.compile(
        re.escape(escape) + r"(?:\[[0-9;:?]*[A-Za-z]|\(B|\][^\a\x1b\n]*(?:\a|\x1b\\))"
    )
    for escape in _ESCAPES
}

_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
_SENDER = r"(?:\ [\w.-]{1,64}\ (?:kernel|[\w.@-]{1,64}\[\d+\]):)?"
_PREFIXES = re.compile(
    rf"""\n(?:[ \t]*+(?:
        [>|#]++(?:\d+\ \d+\.\d+\ )?                 # mail, TAP, BuildKit
      | \[[^\]\n=]{{0,40}}?\d[^\]\n=]{{0,16}}\](?:<std(?:out|err)>)?:?  # dmesg, MPI, torchrun
      | (?=\d)(?:
            (?:\d{{4}}[-/]\d\d[-/]\d\d[T ])?{_TIME}{_SENDER}
          | \d{{1,6}}:(?=\s)                        # srun --label
          | \d{{1,4}}\.\d{{2,3}}(?=\ )               # BuildKit's summary of a failed step
          | \d{{10}}(?:\.\d+)?(?=\s)                # seconds since 1970
          | \d{{1,2}},\d+,\d+,[-c+][^;\n]{{0,40}};  # /dev/kmsg
        )
      | [A-Z][a-z][a-z]\ [ \d]?\d\ {_TIME}{_SENDER}  # syslog
      | \([\w ]{{1,40}}\ pid=\d+[^)\n]{{0,30}}\)     # Ray, vLLM
      | [\w.-]{{1,40}}+\ ++\|(?=\ )                  # Compose
      | (?:[Rr]ank|node|nid)\ ?\d+:                 # pdsh, and programs' own labels
    ))++""",
    re.VERBOSE | re.ASCII,
)


def squeeze(text: str) -> bytes:
    return text.encode("ascii", "ignore").translate(_LOWER, _DROPPED)


class Block:
    """A stretch of a log."""

    def __init__(self, text: str) -> None:
        text = _UNSHOWN.sub("", text).replace("\r", "\n")
        for escape, control in _CONTROLS.items():
            if escape in text:
                text = control.sub("", text)
        self.text = _PREFIXES.sub("\n", "\n" + text)
        self.squeezed = squeeze(self.text)

    @cached_property
    def _lines(self) -> tuple[list[str], list[int]]:
        """The lines, and where each starts in the squeezed text."""
        lines = self.text.split("\n")
        return lines, list(accumulate(map(len, map(squeeze, lines)), initial=0))

    def quote(self, start: int, end: int) -> list[str]:
        """The lines that hold a span of the squeezed text."""
        lines, starts = self._lines
        numbers = range(bisect_right(starts, start) - 1, bisect_right(starts, end - 1))
        quotes = (excerpt(lines[number], start - starts[number]) for number in numbers)
        return [quote for quote in quotes if quote]


def excerpt(line: str, position: int) -> str:
    """A line that is safe to print, cut down to the part around a place in its squeezed form."""
    if len(line) > _LONGEST_QUOTE:
        index = bisect_right(range(len(line)), position, key=lambda n: len(squeeze(line[:n])))
        first = max(0, index - _LONGEST_QUOTE // 4)
        line = line[first : first + _LONGEST_QUOTE]
    return "".join(each if each.isprintable() else " " for each in line).strip()


def require_text(stream: io.BufferedReader) -> None:
    """To find no cause in such a file would be a wrong answer."""
    for magic, complaint in _NOT_TEXT.items():
        if stream.peek(8).startswith(magic):
            raise Error(f"the log {complaint}")


def blocks(stream: io.BufferedReader) -> Iterator[Block]:
    """They overlap, so that each message lies whole in one."""
    pieces = iter(lambda: stream.read(_BLOCK) + stream.readline(_OVERLAP), b"")
    text = ""
    for fresh in webencodings.iter_decode(pieces, "utf-8")[0]:
        text = text[-_OVERLAP:] + fresh
        yield Block(text)
