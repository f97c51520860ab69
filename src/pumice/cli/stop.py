"""`pumice stop`: the end of a driver that stayed up."""

from pathlib import Path

import click

from pumice.cli import launch
from pumice.cli.counting import covering
from pumice.driver.directory import stop_started


@click.command()
@launch.name_option
@launch.stats_option
@launch.coverage_option
def stop(name: str, stats: Path | None, coverage: Path | None) -> int:
    """Stop the driver of `pumice start`. Processes that still use it lose their GPUs.

    The exit status is 1 if a process ignored a kernel's fault while it ran, 124 if a kernel timed
    out, and 125 if Pumice itself failed.
    """
    launch.check_writable(stats)
    with covering(coverage, ()) as counts:
        outcome = stop_started(name, counts)
    return launch.conclude(0, outcome, stats)
