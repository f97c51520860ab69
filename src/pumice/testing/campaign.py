"""Running a selection of cases to its end, less what a journal already has."""

from collections.abc import Sequence
from dataclasses import replace

from pumice.testing.monitor import Check
from pumice.testing.plan import Selection, cut
from pumice.testing.reports.terminal import progress
from pumice.testing.results import OUTSIDE, Activity, Event, Report, Result
from pumice.testing.resume import Journal
from pumice.testing.runners import Runner
from pumice.testing.staleness import begin_session


class WrongTarget(Exception):
    """The program has no code for it, but has for the report's `advised_target`."""


def run_campaign(
    selections: Sequence[Selection],
    report: Report,
    runner: Runner,
    timeout: float,
    journal: Journal | None = None,
    check: Check | None = None,
    may_move: bool = False,
    covers: bool = False,
    is_exact: bool = False,
) -> None:
    """Fills `report`, which has the results so far if the run is interrupted."""
    total = sum(len(each.names) for each in selections)
    if journal:
        begin_session(journal, runner, {each.program: each.listing for each in selections}, timeout)
        selections = [_resume(each, journal.events, report) for each in selections]
    selections = [each for each in selections if each.names]
    batches = cut(selections, runner.jobs, timeout, check, bool(journal), covers, is_exact)
    rounds = [[each] for each in batches if each.program.is_exclusive]
    rounds.append([each for each in batches if not each.program.is_exclusive])
    with progress(total, total - sum(len(each.names) for each in selections)) as show:

        def record(event: Event) -> None:
            if journal:
                journal.add(event)
            report.add(event)
            if isinstance(event, Result):
                show(event)
            elif may_move and report.advised_target:
                raise WrongTarget

        for together in filter(None, rounds):
            runner.run(together, record)


def _resume(selection: Selection, events: Sequence[Event], report: Report) -> Selection:
    wanted, done = {*selection.names, OUTSIDE}, set()
    own = selection.program.name, selection.target
    for event in events:
        if isinstance(event, Activity) and (event.program, event.target) == own:
            report.add(event)
        elif (
            isinstance(event, Result)
            and (event.case.program, event.target) == own
            and event.case.name in wanted
        ):
            report.add(event)
            done.add(event.case.name)
    return replace(selection, names=[name for name in selection.names if name not in done])
