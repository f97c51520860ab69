"""`pumice profile`: what each line of a program's kernels asks of the GPU."""

import shlex
import sys
from contextlib import suppress
from pathlib import Path

import click

from pumice.cli import launch
from pumice.cli.counting import counted, counts_file
from pumice.cli.vetting import ReportFile
from pumice.driver.config import Config
from pumice.errors import on_os_error
from pumice.native.abi import Tool

_FAILED = 1


def _share(text: str) -> float:
    with suppress(ValueError):
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if 0 <= share < (1e9 if text.endswith("%") else 1):
            return share
    raise click.BadParameter(f"{text!r} is not a share, such as 5% or 0.05")


@click.command(context_settings={"allow_interspersed_args": False})
@launch.gpu_options
@launch.stats_option
@click.option(
    "--json", "json_file", type=launch.JSON_REPORT, metavar="FILE", help="Write it all as JSON."
)
@click.option(
    "--html",
    type=ReportFile(b"<!doctype html>"),
    metavar="FILE",
    help="Write a web page: the source with its counts, and a roofline.",
)
@click.option(
    "--lines",
    type=click.IntRange(1),
    default=5,
    show_default=True,
    metavar="N",
    help="Print this many of each kernel's lines.",
)
@click.option(
    "--compare",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="OLD.json",
    help="Also print what has changed since that profile.",
)
@click.option(
    "--max-rise",
    type=_share,
    metavar="SHARE",
    help="With --compare, fail if a kernel's count has risen by more, such as 5%.",
)
@launch.program_argument
def profile(
    config: Config,
    stats: Path | None,
    json_file: Path | None,
    html: Path | None,
    lines: int,
    compare: Path | None,
    max_rise: float | None,
    command: tuple[str, ...],
) -> int:
    """Run PROGRAM, and print each kernel's costliest lines and what to do about them. Build it with
    -g. Kernels run on one thread unless --threads is given, so that the counts repeat.

    The exit status is 1 if a count has risen beyond --max-rise, or if none of the program's own
    kernels ran, and otherwise as for `pumice run`.
    """
    from pumice.counting import page, reports
    from pumice.counting.compare import Summary, changes, read_summary, rises
    from pumice.counting.profile import read_profile

    if max_rise is not None and not compare:
        raise click.UsageError("--max-rise is for --compare, which is missing.")
    paths = [path.resolve() for path in (stats, json_file, html, compare) if path]
    if len(set(paths)) < len(paths):
        raise click.UsageError("--json, --html, --stats and --compare need a file each.")
    old = compare and read_summary(compare)
    launch.check_writable(stats, json_file, html)
    threads = click.get_current_context().params["threads"] or 1
    config = config._replace(tool=Tool.PROFILE.value, hook="watch", threads=threads)
    with counts_file() as counts:
        status, outcome = launch.run_program(counted(config, counts), command)
        found = read_profile(Path(counts), command)

    launch.write_json(json_file, plain := reports.as_json(found))
    if html:
        with on_os_error(f"cannot write {html}"):
            html.write_bytes(page.render(found, shlex.join(command)))
    failures = ["nothing was profiled: no kernel of the program ran"]
    if found.kernels:
        print(f"\n{reports.as_text(found, lines)}")
        failures = []
    if old and found.kernels:
        new = Summary.of(plain)
        changed = "".join(f"\n{each}" for each in changes(old, new))
        print(f"\nSince {compare}:{changed or ' no change'}")
        if max_rise is not None:
            failures = [f"beyond --max-rise: {each}" for each in rises(old, new, max_rise)]
    sys.stdout.flush()
    outcome.notes.extend(failures)
    return launch.conclude(status or _FAILED * bool(failures), outcome, stats)
