"""The arguments that a user gives ctest: each is honoured or refused."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple, Self

from pumice.errors import Error

# Each option's spellings, and whether it takes a value.
_CHOOSING = {
    ("-R", "--tests-regex"): True,
    ("-E", "--exclude-regex"): True,
    ("-L", "--label-regex"): True,
    ("-LE", "--label-exclude"): True,
    ("-I", "--tests-information"): True,
    ("--tests-from-file",): True,
    ("--exclude-from-file",): True,
    ("-U", "--union"): False,
    ("--rerun-failed",): False,
}
_RUNNING = {
    ("-C", "--build-config"): True,
    ("-FA", "--fixture-exclude-any"): True,
    ("-FS", "--fixture-exclude-setup"): True,
    ("-FC", "--fixture-exclude-cleanup"): True,
    ("--resource-spec-file",): True,
    ("--test-load",): True,
    ("--schedule-random",): False,
}
_ALWAYS_SO = ("--output-on-failure", "--no-tests=error")
_REPEATABLE = ("-L", "-LE")
_OURS = {
    **dict.fromkeys(("-j", "--parallel"), "--jobs"),
    **dict.fromkeys(("--timeout", "--test-timeout"), "--timeout"),
    "--output-junit": "--junit",
    "--test-dir": "--ctest",
}


class Arguments(NamedTuple):
    choosing: tuple[str, ...]
    running: tuple[str, ...]

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> Self:
        choosing: list[str] = []
        running: list[str] = []
        seen, words = set(), (word for word in arguments if word not in _ALWAYS_SO)
        for word in words:
            names, value = _split(word)
            if names in seen and names[0] not in _REPEATABLE:
                raise Error(f"ctest would take only the last {names[0]}; give it once")
            seen.add(names)
            if (_CHOOSING | _RUNNING)[names]:
                value = value or list(islice(words, 1))
                if not value:
                    raise Error(f"ctest's {word} needs a value")
            (choosing if names in _CHOOSING else running).extend([names[0], *value])
        return cls(tuple(choosing), tuple(running))


def _split(word: str) -> tuple[tuple[str, ...], list[str]]:
    """Its option's spellings, and the value if that is attached."""
    options = _CHOOSING | _RUNNING
    name, equals, value = word.partition("=")
    for candidate, attached in ((name, [value] * bool(equals)), (word[:2], [word[2:]])):
        for names, takes_value in options.items():
            if candidate in names and (takes_value or not attached):
                return names, attached
    if ours := _OURS.get(name) or _OURS.get(word[:2]):
        raise Error(f"leave out ctest's {word}, and give {ours} before the --")
    raise Error(f"pumice test cannot honour ctest's {word}; leave it out")
