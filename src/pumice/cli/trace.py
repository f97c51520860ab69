"""`pumice trace`: a timeline of a program's work on the GPU, and counts for each kernel."""

import sys
from pathlib import Path

import click

from pumice.cli import launch
from pumice.cli.vetting import ReportFile
from pumice.driver.config import Config
from pumice.errors import on_os_error
from pumice.native.abi import Tool


@click.command(context_settings={"allow_interspersed_args": False})
@launch.gpu_options
@launch.stats_option
@click.option(
    "-o",
    "--output",
    required=True,
    type=ReportFile(b'{"displayTimeUnit"'),
    metavar="FILE",
    help="Write the timeline here, as JSON that Perfetto opens.",
)
@launch.program_argument
def trace(config: Config, stats: Path | None, output: Path, command: tuple[str, ...]) -> int:
    """Run PROGRAM, write a timeline of its kernels, copies and evictions, and print what each
    kernel did.

    The exit status is as for `pumice run`.
    """
    from pumice.cli.observing import observe
    from pumice.trace.chrome import ChromeTrace
    from pumice.trace.counts import Totals

    launch.check_writable(stats, output)
    totals, failure = Totals(), f"cannot write {output}"
    tracing = config._replace(tool=Tool.TRACE.value, hook="trace")
    with observe(tracing, command, {}) as run, on_os_error(failure), output.open("w") as file:
        ChromeTrace().write(file, totals.count(run.entries))
    for table in totals.tables():
        print(f"\n{table}")
    sys.stdout.flush()
    if not totals.kernels:
        print("pumice: no kernel of the program ran", file=sys.stderr)
    return launch.conclude(run.status, run.outcome, stats)
