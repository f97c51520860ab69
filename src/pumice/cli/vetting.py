"""A first look at a command line: no option is dropped, and no older report outlasts the run."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from pathlib import Path

import click

from pumice.binary.heads import head_of
from pumice.errors import on_os_error
from pumice.quantities import parse_duration

_SHORTEST, _LONGEST = 1e-9, 1e9  # seconds


def duration(text: object) -> float:
    """The type of an option that is a time."""
    with suppress(ValueError):
        if (seconds := parse_duration(str(text))) > 0:
            return min(max(seconds, _SHORTEST), _LONGEST)
    raise click.BadParameter(f"{text!r} is not a positive number of seconds, or a time such as 5m")


class ReportFile(click.Path):
    """A file that a command writes, and how such a file starts."""

    def __init__(self, *starts: bytes) -> None:
        super().__init__(dir_okay=False, readable=False, path_type=Path)
        self._starts = starts

    def discard(self, path: Path) -> None:
        """Only a report: a slip on the command line may have put any file in the option's place."""
        if not head_of(path, max(map(len, self._starts))).startswith(self._starts):
            return
        with on_os_error(f"cannot write {path}"):
            if path.is_symlink() or not os.access(path.parent, os.W_OK):
                os.truncate(path, 0)
            else:
                path.unlink(missing_ok=True)


def vet(command: click.Command, context: click.Context, arguments: Sequence[str]) -> None:
    """Before click reads them, since it keeps only an option's last value and stops at an error."""
    options = [each for each in command.params if isinstance(each, click.Option)]
    has_program = not command.context_settings.get("allow_interspersed_args", True)
    is_marked = "--" in arguments
    given, rest = _scan(command, context, arguments, has_program)
    if rest and (rest[0].startswith("-") if is_marked else command.name == "test"):
        # What was taken for the program is a slip, and the options after it are ours too.
        ours = arguments[: arguments.index("--")] if is_marked else arguments
        _discard_reports(options, _scan(command, context, ours, has_program=False)[0])
    _discard_reports(options, given)
    for option in options:
        if not (option.multiple or option.is_flag) and len(set(given.get(option.name, ()))) > 1:
            raise click.UsageError(f"{option.opts[-1]} takes one value; give it once.")
    names = {name for each in options for name in each.opts}
    if command.name != "test":  # too many programs have an -o of their own
        names = {name for name in names if name.startswith("--")}
    late = [word for word in rest[1:] if word.partition("=")[0] in names]
    is_separate = "--" in arguments[: len(arguments) - len(rest)]
    if late and has_program and not is_separate and not rest[0].startswith("-"):
        advice = f"put it before {rest[0]}, or put -- there if it is the program's"
        if command.name == "test":  # GoogleTest says nothing of an option that it does not know
            raise click.UsageError(f"{late[0]} comes after the program; {advice}.")
        print(f"pumice: warning: {late[0]} goes to the program; {advice}", file=sys.stderr)


def _discard_reports(options: list[click.Option], given: dict[str | None, list[str]]) -> None:
    """But not one that the command is also to read."""
    read = (each for each in options if type(each.type) is click.Path)
    inputs = {os.path.realpath(value) for each in read for value in given.get(each.name, ())}
    for option in options:
        if isinstance(option.type, ReportFile):
            for value in given.get(option.name, ()):
                if os.path.realpath(value) not in inputs:
                    option.type.discard(Path(value))


def _scan(
    command: click.Command, parent: click.Context, arguments: Sequence[str], has_program: bool
) -> tuple[dict[str | None, list[str]], list[str]]:
    """Every value of every option, and the other words. Nothing if help is asked for."""
    lenient = click.Command(command.name)
    for option in command.params:
        if isinstance(option, click.Option):
            lenient.params.append(each := copy(option))
            each.multiple = True
    context = click.Context(lenient, parent, resilient_parsing=True, ignore_unknown_options=True)
    context.allow_interspersed_args = not has_program
    values, rest, order = lenient.make_parser(context).parse_args(list(arguments))
    if lenient.get_help_option(context) in order:
        return {}, []
    return {each.name: values[each.name] for each in order if each.name in values}, rest
