"""What a compilation can read besides its own text, which its key in the cache must allow for."""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from pumice.compiler import prelude
from pumice.errors import Error

_DEEPEST_RESPONSE_FILE = 20
# Pasting and trigraphs can spell any of the others, and assembly can include files too.
_OPEN_TEXT = re.compile(r"include|embed|import|__DATE__|__TIME|##|%:|\?\?|\basm|__asm")
_SPLICE = re.compile(r"\\\s*\n")
_CLOSED_OPTION = re.compile(
    r"-[DUOWRwg].*|-std=.*|-cl-.*|-mllvm|-[fm][\w-]+|-ffp-contract=.*"
    r"|-mcode-object-version=\d",
    re.DOTALL,
)
# Only the front end reads the files that these name, so its output shows what it found there.
_FRONT_END_OPTION = re.compile(r"-(I|include|imacros|isystem|iquote|idirafter|-embed-dir=)(.*)")


def expanded(options: Iterable[str], depth: int = 0) -> tuple[str, ...]:
    """With the words of each `@file` in its place."""
    words: list[str] = []
    for option in options:
        if not option.startswith("@"):
            words.append(option)
        elif depth == _DEEPEST_RESPONSE_FILE:
            raise Error(f"the options in {option[1:]} include themselves")
        else:
            try:
                words += expanded(shlex.split(Path(option[1:]).read_text()), depth + 1)
            except (OSError, ValueError) as error:
                raise Error(f"cannot read the options in {option[1:]}: {error}") from None
    return tuple(words)


def is_open(texts: Iterable[str], options: Sequence[str]) -> bool:
    """Whether the front end may read files or the clock, so that only its output tells."""
    text = _SPLICE.sub("", "\n\n;".join(texts))
    for name in prelude.standard_headers():
        text = text.replace(f"#include <{name}>", "")
    return bool(_OPEN_TEXT.search(text)) or not all(
        _CLOSED_OPTION.fullmatch(each) and not each.startswith("-Wp,") for each in options
    )


def may_name_files(options: Sequence[str]) -> bool:
    """Whether a later stage may be given a file, such as a profile, a plugin or more options."""
    for before, option in pairwise(["", *options]):
        is_a_value = (match := _FRONT_END_OPTION.fullmatch(before)) and not match[2]
        is_the_front_ends = is_a_value or _FRONT_END_OPTION.fullmatch(option)
        if not is_the_front_ends and not option.startswith("-D"):
            names = re.split("[=,@]", option)
            if option.startswith(("--config", "-fprofile")) or any(map(os.path.exists, names)):
                return True
    return False


def assembler_reads_files(ir: str) -> bool:
    return bool(re.search(r'\basm [^"\n]*"[^"]*\.(incbin|include)', ir, re.IGNORECASE))
