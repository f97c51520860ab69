"""`pumice doctor`: the cause of a ROCm failure, its evidence and its fix."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from pumice.cli.output import print_lines
from pumice.cli.vetting import duration
from pumice.errors import on_os_error

if TYPE_CHECKING:
    from pumice.doctor.log import Reading


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
@click.option("--log", metavar="FILE|-", help="Read this log, and ignore the machine.")
@click.option(
    "--timeout",
    type=duration,
    default=300,
    show_default=True,
    metavar="SECONDS",
    help="How long each run of PROGRAM may take.",
)
@click.argument("command", nargs=-1, metavar="[-- PROGRAM [ARGS...]]")
def doctor(as_json: bool, log: str | None, timeout: float, command: tuple[str, ...]) -> int:
    """Explain why ROCm fails on this machine, in a log, or under PROGRAM.

    PROGRAM is run as it is and, if it fails, again on a software GPU of the same target.

    For the machine or a program, the exit status is 1 if something is wrong. For a log it is 0
    whatever is found.
    """
    from pumice.doctor import report
    from pumice.doctor.causes import Certainty

    source = click.get_current_context().get_parameter_source("timeout")
    if source == click.core.ParameterSource.COMMANDLINE and not command:
        raise click.UsageError("--timeout is for a program, which is missing")
    if log is not None:
        if command:
            raise click.UsageError("give either --log or a program, not both")
        found, failure = _read_log(log)
        _show(
            as_json,
            report.causes_json(found, failure),
            report.causes_text(found, failure, "this log"),
        )
        return 0

    from pumice.cli.program import original_environment
    from pumice.doctor.host import Host
    from pumice.doctor.machine import Machine, findings
    from pumice.doctor.program import diagnose_program

    machine = Machine(Host(environment=original_environment()))
    if command:
        diagnosis = diagnose_program(machine, command, timeout)
        layers, found, passed = diagnosis.layers, diagnosis.findings, diagnosis.on_machine.passed
        failure = None if passed else diagnosis.on_machine.failure
        runs, story = report.runs_json(diagnosis), [*report.runs_text(diagnosis)]
    else:
        layers = machine.examine()
        found, failure, passed, runs, story = findings(layers), None, True, {}, []
    data = report.causes_json(found, failure) | report.layers_json(layers) | runs
    lines = [
        *report.layers_text(layers),
        *story,
        *report.causes_text(found, failure, "what was seen"),
    ]
    _show(as_json, data, lines)
    return int(not passed or any(each.certainty >= Certainty.LIKELY for each in found))


def _read_log(name: str) -> "Reading":
    from pumice.doctor.log import read_log
    from pumice.doctor.text import require_text

    source = 0 if name == "-" else name
    with on_os_error(f"cannot read {name}"), open(source, "rb", closefd=name != "-") as stream:
        require_text(stream)
        if not stream.peek(1):
            click.echo("pumice: the log is empty", err=True)
        return read_log(stream)


def _show(as_json: bool, data: dict[str, Any], lines: Iterable[str]) -> None:
    print_lines(json.dumps(data, indent=2).splitlines() if as_json else lines)
