"""Printing text that came from files and programs, which may hold anything."""

import io
import sys
from collections.abc import Iterable


def print_lines(lines: Iterable[str]) -> None:
    """Control characters are spelled out, so that they cannot work on the terminal."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    for line in lines:
        if not line.isprintable():
            line = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)
        sys.stdout.write(line + "\n")
    sys.stdout.flush()
