"""`pumice check`: a program's kernels, watched for bugs."""

import sys
from pathlib import Path

import click

from pumice.cli import launch
from pumice.cli.counting import counted, covering
from pumice.driver.config import Config

_FOUND = 1
_OUTPUT = launch.JSON_REPORT


@click.command(context_settings={"allow_interspersed_args": False})
@launch.gpu_options
@launch.stats_option
@launch.coverage_option
@click.option(
    "--json", "json_file", type=_OUTPUT, metavar="FILE", help="Write the findings as JSON."
)
@click.option("--sarif", type=_OUTPUT, metavar="FILE", help="Write the findings as SARIF 2.1.")
@click.option("--leak-check", is_flag=True, help="Also report device memory that is never freed.")
@click.option("--nan-check", is_flag=True, help="Also report where NaNs and infinities are made.")
@click.option("--kernel", multiple=True, metavar="PATTERN", help="Report only on these kernels.")
@click.option("--exclude-kernel", multiple=True, metavar="PATTERN", help="Do not report on these.")
@launch.suppressions_option
@launch.libraries_option
@launch.program_argument
def check(
    config: Config,
    stats: Path | None,
    coverage: Path | None,
    json_file: Path | None,
    sarif: Path | None,
    leak_check: bool,
    nan_check: bool,
    kernel: tuple[str, ...],
    exclude_kernel: tuple[str, ...],
    suppressions: tuple[Path, ...],
    check_libraries: bool,
    command: tuple[str, ...],
) -> int:
    """Run PROGRAM, and find its stray accesses, uninitialized values, races, missing waits and
    ignored errors. Build it with -g for source lines.

    The exit status is 1 if there is a finding, or if none of the program's own kernels ran, and
    otherwise as for `pumice run`.
    """
    from pumice.check import reports
    from pumice.check.filters import Filters, read_suppressions
    from pumice.check.findings import fold
    from pumice.cli.observing import CHECK_VARIABLES, checking, observe
    from pumice.driver.journal import FindingEntry, SpanEntry

    filters = Filters(kernel, exclude_kernel, read_suppressions(suppressions), check_libraries)
    launch.check_writable(stats, json_file, sarif)
    with covering(coverage, command) as counts:
        config = checking(counted(config, counts), leak_check, nan_check)
        with observe(config, command, CHECK_VARIABLES) as run:
            entries = list(run.entries)
    everything = fold(each for each in entries if isinstance(each, FindingEntry))
    findings = list(filter(filters.wants, everything))
    ran = {each.kernel for each in entries if isinstance(each, SpanEntry) and not each.is_internal}
    libraries = [each.library for each in everything if filters.only_counts(each)]
    checked = list(filter(filters.wants_kernel, ran))
    hidden = len(everything) - len(findings) - len(libraries)

    for finding in findings:
        print(f"\n{reports.as_text(finding)}", file=sys.stderr)
    summary = f"{_some(len(findings), 'finding')} in {_some(len(checked), 'kernel')}"
    if not checked:
        which = "that the filters want" if ran else "of the program"
        summary = f"nothing was checked: no kernel {which} ran"
    summary += f", and {hidden} left out" * bool(hidden)
    print("\n" * bool(findings) + f"pumice: {summary}", file=sys.stderr)
    if libraries:
        names = ", ".join(sorted(set(libraries)))
        line = f"{len(libraries)} more wholly inside {names}, which --check-libraries shows"
        print(f"pumice: {line}", file=sys.stderr)
    launch.write_json(json_file, reports.as_json(findings, hidden, len(libraries)))
    launch.write_json(sarif, reports.as_sarif(findings))
    could_not_start = run.status in (126, 127) and not ran
    # A program that has failed by itself keeps its status, unless a bug was found too.
    has_bugs = any(each.kind != "unchecked" or not run.status for each in findings)
    is_bad = (has_bugs or not checked) and not could_not_start
    outcome = run.outcome._replace(has_ignored_fault=False)  # a finding, which may be suppressed
    return launch.conclude(_FOUND if is_bad else run.status, outcome, stats)


def _some(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
