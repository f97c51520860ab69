"""Printing text that came from files and programs, which may hold anything."""

import io
import sys
from collections.abc import Iterable

from pumice.binary.names import printable


def print_lines(lines: Iterable[str]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    for line in lines:
        sys.stdout.write(printable(line) + "\n")
    sys.stdout.flush()
