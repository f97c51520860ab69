"""`pumice run`: a program with a software GPU under it."""

from pathlib import Path

import click

from pumice.cli import launch
from pumice.driver.config import Config


@click.command(context_settings={"allow_interspersed_args": False})
@launch.gpu_options
@launch.stats_option
# For `pumice test` and the pytest plugin, which read the findings themselves.
@click.option("--check-journal", hidden=True)
@launch.program_argument
def run(
    config: Config, stats: Path | None, check_journal: str | None, command: tuple[str, ...]
) -> int:
    """Run PROGRAM, and its children, on a software AMD GPU.

    The exit status is the program's, or 1 if it ignored a kernel's fault, 124 if a kernel timed
    out, 125 if Pumice itself fails, 126 if the program cannot be run, and 127 if it is not found.
    """
    launch.check_writable(stats)
    variables = {}
    if check_journal:
        from pumice.cli.observing import CHECK_VARIABLES, checking

        config, variables = checking(config)._replace(journal=check_journal), CHECK_VARIABLES
    return launch.conclude(*launch.run_program(config, command, variables), stats)
