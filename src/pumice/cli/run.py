"""`pumice run`: a program with a software GPU under it."""

from pathlib import Path

import click

from pumice.cli import launch
from pumice.cli.counting import counted, covering
from pumice.driver.config import Config


@click.command(context_settings={"allow_interspersed_args": False})
@launch.gpu_options
@launch.stats_option
@launch.coverage_option
# For `pumice test` and the pytest plugin, which read the findings and counts themselves.
@click.option("--check-journal", hidden=True)
@click.option("--counts", hidden=True, default="")
@launch.program_argument
def run(
    config: Config,
    stats: Path | None,
    coverage: Path | None,
    check_journal: str | None,
    counts: str,
    command: tuple[str, ...],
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
    with covering(coverage, command) as own:
        status, outcome = launch.run_program(counted(config, own or counts), command, variables)
    return launch.conclude(status, outcome, stats)
