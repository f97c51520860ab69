"""Debian's ROCm test suites, unmodified: a uniform sample of each, on each target.

PUMICE_ROCM chooses the version. Only 7.2 has hipblaslt.
"""

import random
import sys
import tomllib
from collections import Counter
from contextlib import closing
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks.tables import heading, row
from pumice.check.findings import KINDS
from pumice.errors import Error
from pumice.isa.targets import find_target
from pumice.testing.campaign import run_campaign
from pumice.testing.frameworks.command import fingerprint_of
from pumice.testing.frameworks.gtest import GoogleTest
from pumice.testing.monitor import Check
from pumice.testing.plan import select
from pumice.testing.reports import html
from pumice.testing.reports.terminal import note
from pumice.testing.results import OUTSIDE, Report, Result, Status
from pumice.testing.resume import Journal
from pumice.testing.runners import Local
from tests.long.debian import ROCBLAS_TESTS, ROCSPARSE_TESTS, install
from tests.rocm import CDNA, CHECKOUT, RDNA, ROCM, ROOT, VERSION

KNOWN_FAILURES = Path(__file__).with_name("known_failures.toml")
NOT_GTEST = {"test_no_half_operators"}


class Suite(NamedTuple):
    package: str
    pattern: str
    arguments: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    listed_on: str = RDNA  # once for all targets, since it takes minutes

    def programs(self):
        install(self.package)
        directory = Path("/usr/libexec/rocm", self.package)
        files = sorted((ROOT / directory.relative_to("/")).glob(self.pattern))
        if not files:
            raise Error(f"{self.package} has no {directory / self.pattern}")
        for file in files:
            if file.name not in NOT_GTEST:
                command = ("env", *self.variables, str(directory / file.name), *self.arguments)
                fingerprint = fingerprint_of(command, [file])
                yield GoogleTest(file.name, (*ROCM, *command), CHECKOUT, fingerprint)


SUITES = {
    "rocrand": Suite("librocrand1-tests", "test_*"),
    "rocprim": Suite(
        "librocprim-tests",
        "test_*",
        variables=("LD_LIBRARY_PATH=/usr/libexec/rocm/librocprim-tests",),  # for `test_linking`
    ),
    # Its list is drawn at random, and by default it calls a failure at run time a skip. It would
    # also burn a core while it waits for its compilers in other processes.
    "rocfft": Suite(
        "librocfft0-tests",
        "rocfft-test",
        ("--seed=1", "--skip_runtime_fails=false"),
        ("ROCFFT_RTC_PROCESS=0",),
    ),
    "rocsparse": Suite(ROCSPARSE_TESTS, "rocsparse-test", ("--gtest_filter=quick/*",)),
    "rocblas": Suite(ROCBLAS_TESTS, "rocblas-test", ("--gtest_filter=*quick*-*known_bug*",)),
    "hipblaslt": Suite(
        "libhipblaslt1-tests",
        "hipblaslt-test",
        ("--gtest_filter=*quick*-*known_bug*",),
        listed_on="gfx90a",
    ),
}


def known_cause(known, suite, result):
    for failure in known:
        if (
            failure["suite"] == suite
            and fnmatchcase(result.case.name, failure["cases"])
            and any(fnmatchcase(result.target, each) for each in failure.get("targets", ["*"]))
        ):
            return failure["cause"]
    return None


def print_table(reports, seed):
    """Returns whether all is well: no unknown failure, few timeouts, and kernels everywhere."""
    known = tomllib.loads(KNOWN_FAILURES.read_text()).get("failure", [])
    columns = ["passed", "failed", "known failures", "skipped", "timed out"]
    heading(f"Seed {seed}", "suite", "target", *columns)
    remarks, is_well = [], True
    for suite, report in reports.items():
        for target in report.targets:
            counts = Counter()
            for result in report.results(target):
                column = "failed" if result.status == Status.CRASHED else result.status.value
                cause = column == "failed" and known_cause(known, suite, result)
                counts["known failures" if cause else column] += 1
                if result.status.is_bad:
                    what = f"{target} {' '.join(result.case)} {result.status}"
                    why = f"known: {cause}" if cause else result.reason
                    remarks.append(f"{what} ({why})" if why else what)
            row(suite, target, *(counts[column] for column in columns))
            is_well &= not counts["failed"] and counts["timed out"] <= 0.05 * counts.total()
        remarks += [f"{target} ran no kernel of {suite}" for target in report.idle_targets]
        is_well &= not report.idle_targets
    print("", *remarks, sep="\n")
    return is_well


def without_bad_results(events):
    """Fault outside the cases shows again only if all of that program's cases run again."""
    results = [event for event in events if isinstance(event, Result)]
    spoilt = {(each.case.program, each.target) for each in results if each.case.name == OUTSIDE}
    return [
        event
        for event in events
        if not isinstance(event, Result)
        or not (event.status.is_bad or (event.case.program, event.target) in spoilt)
    ]


def run_suite(name, targets, sample, timeout, runner, journal, check):
    note(f"Listing {name}")
    suite = SUITES[name]
    listings = {each: runner.listing(each, suite.listed_on) for each in suite.programs()}
    note(f"{name} has {sum(each.count for each in listings.values()):,} cases")
    selections = [
        selection
        for target in targets
        for selection in select(listings, target, sample, f"{journal.seed} {target}")
    ]
    report = Report(targets)
    run_campaign(selections, report, runner, timeout, journal, check)
    page = html.render(report, f"{name}, a sample of {sample} with seed {journal.seed}")
    journal.path.with_suffix(".html").write_bytes(page)
    return report


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--suites", default="rocrand,rocprim,rocfft,rocsparse,rocblas")
@click.option("--gpu", default=f"{RDNA},{CDNA}")
@click.option("--sample", type=click.IntRange(1), default=200, help="For each suite and target.")
@click.option("--seed", type=int, help="That of an earlier run resumes it.  [default: a new one]")
@click.option("--retry", is_flag=True, help="On resuming, repeat the cases that went wrong.")
@click.option("--check", is_flag=True, help="Fail a case in which `pumice check` finds a bug.")
@click.option(
    "--check-only",
    "kinds",
    multiple=True,
    type=click.Choice(KINDS),
    help="Likewise, for this kind alone, and inside the libraries too.",
)
@click.option("--timeout", default=120.0, help="Seconds for each case, start-up aside.")
@click.option("--jobs", type=click.IntRange(1))
@click.option("--results", type=Path, default=CHECKOUT / "build/suites", help="A directory.")
def main(suites, gpu, sample, seed, retry, check, kinds, timeout, jobs, results):
    others = [(each, "*") for each in KINDS if each not in kinds]
    checker = Check(others, checks_libraries=True) if kinds else Check() if check else None
    mode = "".join(f"-{each}" for each in kinds or ["check"] * check)
    names, targets = suites.lower().split(","), gpu.split(",")
    if unknown := set(names) - set(SUITES):
        raise click.UsageError(f"no suite {unknown.pop()}; choose from {', '.join(SUITES)}")
    seed = random.randrange(10**6) if seed is None else seed
    directory, reports = results / VERSION / str(seed), {}
    directory.mkdir(parents=True, exist_ok=True)
    note(f"Results go to {directory}; --seed {seed} resumes this run")
    try:
        for target in targets:
            find_target(target)
        for name in names:
            with closing(Journal(directory / f"{name}{mode}.jsonl", name, seed)) as journal:
                if retry:
                    journal.events = without_bad_results(journal.events)
                reports[name] = run_suite(
                    name, targets, sample, timeout, Local(jobs), journal, checker
                )
    except Error as error:
        raise click.ClickException(str(error)) from None
    sys.exit(0 if print_table(reports, seed) else 1)


if __name__ == "__main__":
    main()
