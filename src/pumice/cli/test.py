"""`pumice test`: a test suite on each of several targets."""

import os
import random
import shlex
import signal
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pumice.cli import launch
from pumice.cli.vetting import ReportFile, duration
from pumice.errors import Error, on_os_error
from pumice.isa.targets import TARGETS, find_target

if TYPE_CHECKING:
    from pumice.testing.plan import Listing, Program, Selection
    from pumice.testing.runners import Runner


def _complete_targets(context: click.Context, option: click.Parameter, typed: str) -> list[str]:
    done, comma, last = typed.rpartition(",")
    return [done + comma + name for name in TARGETS if name.startswith(last)]


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--gpu",
    multiple=True,
    metavar="TARGET[,TARGET...]",
    help="Run every case on each of these; `pumice info` lists them.  " + launch.DEFAULT_GPU,
    shell_complete=_complete_targets,
)
@click.option(
    "--framework",
    type=click.Choice(["gtest", "catch2", "doctest", "pytest", "plain"], case_sensitive=False),
    help="What the program is written with; plain is one case.  [default: as its files show]",
)
@click.option(
    "--ctest",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    metavar="BUILD_DIR",
    help="Run the tests of a CMake build. Arguments after -- choose among them, as ctest's do.",
)
@click.option("--check", is_flag=True, help="Fail a case in which `pumice check` finds a bug.")
@launch.suppressions_option
@launch.coverage_option
@launch.exact_option
@launch.libraries_option
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="Processes at a time.  [default: by the CPUs and memory]",
)
@click.option(
    "--timeout",
    type=duration,
    default=300,
    show_default=True,
    metavar="SECONDS",
    help="For each case, without the program's start-up.",
)
@click.option("--sample", type=click.IntRange(1), metavar="N", help="Run N cases, drawn at random.")
@click.option("--seed", type=int, metavar="S", help="Of the sample.  [default: a new one]")
@click.option(
    "--junit",
    type=ReportFile(b"<?xml", b"<testsuites"),
    metavar="FILE",
    help="Write the results as JUnit XML.",
)
@click.option(
    "--html",
    type=ReportFile(b"<!doctype html>"),
    metavar="FILE",
    help="Write the results as a web page.",
)
@click.option(
    "--resume",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    metavar="FILE",
    help="Record each result in FILE, and do not repeat those that it has.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
@click.argument("command", nargs=-1, metavar="-- PROGRAM [ARGS...]")
def test(
    gpu: tuple[str, ...],
    framework: str | None,
    ctest: Path | None,
    check: bool,
    suppressions: tuple[Path, ...],
    coverage: Path | None,
    exact: bool,
    check_libraries: bool,
    jobs: int | None,
    timeout: float,
    sample: int | None,
    seed: int | None,
    junit: Path | None,
    html: Path | None,
    resume: Path | None,
    scheduler: str | None,
    command: tuple[str, ...],
) -> int:
    """Run a test suite on each target.

    It may use GoogleTest, Catch2, doctest, pytest or CTest, and any other program is one case. A
    crash or hang costs only its own case. The exit status is 1 if a case did not pass or if no
    kernel ran on a target, and 125 if Pumice itself fails.
    """
    from pumice.check.filters import read_suppressions
    from pumice.testing.campaign import WrongTarget, run_campaign
    from pumice.testing.frameworks.detection import FRAMEWORKS, framework_of, target_of
    from pumice.testing.monitor import Check
    from pumice.testing.reports import html as html_report
    from pumice.testing.reports import junit as junit_report
    from pumice.testing.reports.terminal import note, show_report
    from pumice.testing.results import Report
    from pumice.testing.resume import Journal
    from pumice.testing.targets import parse_targets

    if seed is not None and not sample:
        raise click.UsageError("--seed is for --sample, which is missing.")
    if suppressions and not check:
        raise click.UsageError("--suppressions is for --check, which is missing.")
    if check_libraries and not check:
        raise click.UsageError("--check-libraries is for --check, which is missing.")
    checking = Check(read_suppressions(suppressions), check_libraries) if check else None
    targets = parse_targets(",".join(gpu)) if gpu else []
    program = _cmake_build(ctest, command, framework, jobs) if ctest else None
    if not (ctest or command):
        raise click.UsageError("Name a test program after --, or give --ctest BUILD_DIR.")
    title = shlex.join(["ctest", "--test-dir", str(ctest), *command] if ctest else command)
    _prepare([path for path in (junit, html, resume, coverage) if path])
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    with ExitStack() as stack:
        runner = _runner(scheduler, jobs, stack)
        if not program:
            framework = framework or runner.call(framework_of, command, Path.cwd(), timeout)
            program = FRAMEWORKS[framework].find(command)
        targets = targets or [runner.call(target_of, () if ctest else command, ctest or Path.cwd())]
        drawn, journal = random.randrange(10**6) if seed is None else seed, None
        if resume:
            subject = program.fingerprint or title  # stored files hold this wording
            if checking:
                subject += f" Check(suppressions={checking.suppressions!r})"
                subject += " libraries" * checking.checks_libraries
            subject += f" {framework}" * (framework not in (None, "gtest"))
            subject += " coverage" * bool(coverage) + " exact" * exact
            journal = Journal(resume, subject, drawn, title)
            journal.reports += filter(None, (junit, html, coverage))
            stack.enter_context(closing(journal))
            drawn = journal.seed if seed is None else seed
        records_inputs = bool(journal and journal.written_at)
        lister = partial(runner.listing, program, records_inputs=records_inputs)
        if sample:
            title += f" (a sample of {sample:,}, seed {drawn})"
        try:
            for may_move in (not gpu, False):
                report = Report(targets)
                selections = _select(program, report.targets, lister, sample, drawn)
                with suppress(WrongTarget):
                    run_campaign(
                        selections,
                        report,
                        runner,
                        timeout,
                        journal,
                        checking,
                        may_move,
                        bool(coverage),
                        exact,
                    )
                if not (may_move and report.advised_target):
                    break
                note(f"pumice: it has no code for {targets[0]}, so it runs on another target")
                targets = [find_target(report.advised_target).full_name]
        except KeyboardInterrupt:
            show_report(report)
            advice = "the same command goes on" if resume else "with --resume FILE it could go on"
            note(f"pumice: interrupted; {advice} from here")
            return 130
    try:
        for path, form in ((junit, junit_report), (html, html_report)):
            if path:
                with on_os_error(f"cannot write {path}"):
                    path.write_bytes(form.render(report, title))
        if coverage:
            report.notes.update(_write_coverage(coverage, report.coverage))
    finally:
        show_report(report)
    return 0 if report.is_green else 1


def _write_coverage(path: Path, parts: list[str]) -> list[str]:
    from pumice.counting.coverage import Coverage

    total = Coverage()
    for part in parts:
        total.add(part)
    return total.write(path)


def _cmake_build(
    build: Path, command: tuple[str, ...], framework: str | None, jobs: int | None
) -> "Program":
    from pumice.testing.frameworks.ctest import CTest
    from pumice.testing.frameworks.ctest_arguments import Arguments

    if framework:
        raise click.UsageError("--framework is for a program; with --ctest, ctest runs the tests.")
    if command and not command[0].startswith("-"):
        raise click.UsageError("Give either --ctest or a test program, not both.")
    if not (build / "CTestTestfile.cmake").exists():
        raise Error(f"{build} has no tests: is it a CMake build that calls enable_testing()?")
    return CTest(build, Arguments.parse(command), jobs)


def _runner(scheduler: str | None, jobs: int | None, stack: ExitStack) -> "Runner":
    if scheduler:
        from pumice.testing.cluster import Cluster

        return stack.enter_context(closing(Cluster(scheduler, jobs)))
    from pumice.testing.runners import Local

    return Local(jobs)


def _select(
    program: "Program",
    targets: tuple[str, ...],
    lister: Callable[[str], "Listing"],
    sample: int | None,
    seed: int,
) -> list["Selection"]:
    """A sample comes from the first target's list, so that all targets run the same one."""
    from pumice.testing.plan import select
    from pumice.testing.reports.terminal import note

    selections, listing = [], None
    for target in targets:
        if not (sample and listing):
            listing = lister(target)
            noun = "case" if listing.count == 1 else "cases"
            note(f"{program.name} has {listing.count:,} {noun} on {target}")
            if not listing.count:
                note("pumice: is it a program with tests, and does its filter match any?")
        selections += select({program: listing}, target, sample, str(seed))
    if sample and selections:
        note(f"Running {len(selections[0].names):,} of them, drawn with --seed {seed}")
    return selections


def _prepare(paths: list[Path]) -> None:
    """Fail before the tests run, not after."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise click.UsageError("--junit, --html, --coverage and --resume need a file each.")
    for path in paths:
        with on_os_error(f"cannot write {path}"):
            path.parent.mkdir(parents=True, exist_ok=True)
            if not os.access(path if path.exists() else path.parent, os.W_OK):
                raise Error(f"cannot write {path}: Permission denied")
