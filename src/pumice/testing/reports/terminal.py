"""Progress on standard error, and the report on standard output."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import click

from pumice.testing.results import OUTSIDE, Report, Result, Row, Status, printable

_LOG_SECONDS = 30  # between lines of progress, where there is no terminal to redraw
_MOST_DETAILS, _MOST_LINES, _LONGEST_LINE = 20, 30, 500
_MOST_BAD_ROWS, _MOST_GOOD_ROWS = 500, 40
_COLOURS = {Status.PASSED: "green", Status.SKIPPED: "yellow"}
_WIDTH = max(map(len, Status))


def note(text: str) -> None:
    _echo(printable(text), err=True)


def _echo(text: str = "", *, err: bool = False) -> None:
    encoding = (sys.stderr if err else sys.stdout).encoding
    text = text.encode(encoding, "backslashreplace").decode(encoding)
    click.echo(text, err=err, color=False if os.environ.get("NO_COLOR") else None)


def _headline(result: Result) -> str:
    reason = f": {result.reason}" if result.reason else ""
    return printable(f"{result.case.name} {result.status} on {result.target}{reason}")


@contextmanager
def progress(total: int, done: int) -> Iterator[Callable[[Result], None]]:
    """Gives a function to call with each result."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
    columns = BarColumn(), MofNCompleteColumn(), "{task.description}", TimeElapsedColumn()
    is_live = console.is_interactive and sys.stderr.isatty()
    bar = Progress(*columns, console=console, transient=True, disable=not is_live)
    task = bar.add_task("", total=total, completed=done)
    bad, logged = 0, time.monotonic()

    def show(result: Result) -> None:
        nonlocal done, bad, logged
        done += result.case.name != OUTSIDE
        bad += result.status.is_bad
        bar.update(task, completed=done, description=f"{bad:,} not passed" if bad else "")
        if result.status.is_bad and bad <= _MOST_BAD_ROWS:
            (console.print if is_live else note)(_headline(result))
        if not is_live and time.monotonic() > logged + _LOG_SECONDS:
            logged = time.monotonic()
            note(f"{done:,} of {total:,} done")

    if done:
        note(f"Resuming with {done:,} of {total:,} done")
    with bar if is_live else nullcontext():
        yield show


def show_report(report: Report) -> None:
    rows = report.rows()
    bad = [row for row in rows if row.is_bad]
    for row in bad[:_MOST_DETAILS]:
        _show_details(report, row)
    notable = sum(row.differs or row.is_bad for row in rows)
    shown = rows[: max(min(notable, _MOST_BAD_ROWS), _MOST_GOOD_ROWS)]
    widths = {target: max(_WIDTH, len(target)) + 2 for target in report.targets}
    _echo()
    _echo(click.style("".join(map(str.ljust, widths, widths.values())) + "case", bold=True))
    for row in shown:
        cells = (_cell(row.results.get(target), width) for target, width in widths.items())
        _echo("".join(cells) + printable(row.case.name) + "  (differs)" * row.differs)
    if len(rows) > len(shown):
        _echo(f"and {len(rows) - len(shown):,} more; --html and --junit list all")
    _echo()
    for target in report.targets:
        _echo(f"{target}: {_summary(report, target)}")
    for text in sorted(report.notes)[:_MOST_DETAILS]:
        note(text)


def _summary(report: Report, target: str) -> str:
    counts, launches = report.counts(target), report.dispatches[target]
    parts = ", ".join(f"{counts[each]:,} {each}" for each in Status if counts[each]) or "no case"
    if not launches:
        return f"{parts}; none of the program's own kernels ran"
    return f"{parts}; {launches:,} kernel launch{'es' * (launches > 1)}"


def _cell(result: Result | None, width: int) -> str:
    if not result:
        return "-".ljust(width)
    return click.style(result.status.ljust(width), fg=_COLOURS.get(result.status, "red"))


def _show_details(report: Report, row: Row) -> None:
    """Of the first target on which it went wrong, since the others tend to say the same."""
    results = (row.results.get(target) for target in report.targets)
    result = next(each for each in results if each and each.status.is_bad)
    _echo()
    _echo(click.style(_headline(result), bold=True))
    lines = printable(result.output).strip("\n").splitlines()
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES // 2 : -_MOST_LINES // 2] = ["..."]
    for line in lines:
        _echo(f"  | {line[:_LONGEST_LINE]}")
