"""`pumice debug`: a program under gdb, kernels and all."""

import os
import shlex
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pumice.cli import launch
from pumice.debug import EXTENSION
from pumice.driver.config import Config
from pumice.errors import Error

if TYPE_CHECKING:
    from pumice.driver.journal import FindingEntry

# Code is loaded before main, or a breakpoint on a kernel's line would land on the host's next one.
_VARIABLES = {"HIP_ENABLE_DEFERRED_LOADING": "0", **launch.opencl_debug_variables()}
_WITHOUT_PRELOAD = 'export PUMICE_DEBUG_PRELOAD="$LD_PRELOAD"; unset LD_PRELOAD; exec "$@"'


@click.command(context_settings={"allow_interspersed_args": False})
@launch.gpu_options
@click.option("--gdb", default="gdb", show_default=True, metavar="COMMAND", help="The gdb to run.")
@click.option(
    "-ex", "--ex", multiple=True, metavar="COMMAND", help="A command for gdb to start with."
)
@click.option("--batch", is_flag=True, help="Exit after those commands.")
@click.option("--check", is_flag=True, help="Stop at each finding of `pumice check`.")
@launch.suppressions_option
@launch.program_argument
def debug(
    config: Config,
    gdb: str,
    ex: tuple[str, ...],
    batch: bool,
    check: bool,
    suppressions: tuple[Path, ...],
    command: tuple[str, ...],
) -> int:
    """Debug PROGRAM and its kernels in gdb. Build it with -g.

    Breakpoints, stepping and backtraces work in kernels as in host code, and `help gpu` lists the
    commands for waves, lanes, registers, LDS, one thread's breakpoints, and watchpoints.
    """
    given = click.get_current_context().params
    if config.timeout or given["threads"] not in (None, 1):
        raise click.UsageError(
            "gdb stops kernels, and they run on one thread; leave out --timeout and --threads."
        )
    if suppressions and not check:
        raise click.UsageError("--suppressions is for --check, which is missing.")
    try:
        words = shlex.split(gdb)
    except ValueError as error:
        raise Error(f"cannot read --gdb {gdb!r}: {error}") from None
    if not words or not shutil.which(words[0]):
        raise Error(f"cannot find {gdb!r}; install gdb with Python support, or name it with --gdb")
    config, variables = config._replace(debugs=True, hook="watch", threads=1), _VARIABLES
    options = ["-q", "-x", str(EXTENSION), *["-batch"] * batch]
    if check:
        from pumice.cli.observing import CHECK_VARIABLES, checking

        config = checking(config)._replace(journal=os.devnull, word_finding=_wording(suppressions))
        variables = CHECK_VARIABLES | variables | {"PUMICE_DEBUG_CHECK": "1"}
    options += [word for each in ex for word in ("-ex", each)]
    wrapped = ["/bin/sh", "-c", _WITHOUT_PRELOAD, "gdb", *words, *options, "--args", *command]
    return launch.conclude(*launch.run_program(config, wrapped, variables), None)


def _wording(suppressions: tuple[Path, ...]) -> "Callable[[FindingEntry, int], str]":
    """It runs in the driver. Like `pumice check`, it tells of each finding once."""
    from pumice.check.filters import Filters, read_suppressions
    from pumice.check.findings import fold
    from pumice.check.reports import as_text

    filters, told = Filters((), (), read_suppressions(suppressions)), set()

    def word(entry: "FindingEntry", process: int) -> str:
        for finding in filter(filters.wants, fold([entry])):
            if entry.count > 0 and entry.lapse != "stopped" and (process, finding.key) not in told:
                told.add((process, finding.key))
                return as_text(finding)
        return ""

    return word
