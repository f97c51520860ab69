"""The report as JUnit XML: a `testsuite` for each target, and in it a `testcase` for each case."""

import io

import junitparser

from pumice.testing.results import Case, Report, Result, Status, printable

_NO_KERNEL = "(no kernel ran)"
_ELEMENTS = {
    Status.FAILED: junitparser.Failure,
    Status.CRASHED: junitparser.Error,
    Status.TIMED_OUT: junitparser.Error,
    Status.SKIPPED: junitparser.Skipped,
}


def render(report: Report, title: str) -> bytes:
    document = junitparser.JUnitXml(printable(title))
    for target in report.targets:
        suite = junitparser.TestSuite(target)
        suite.add_property("dispatches", str(report.dispatches[target]))
        results = report.results(target)
        # A CI server sees no exit status, and would show the run as green.
        if target in report.idle_targets and not any(each.status.is_bad for each in results):
            reason, notes = "none of the program's own kernels ran", "\n".join(sorted(report.notes))
            results.append(Result(Case("", _NO_KERNEL), target, Status.FAILED, 0, reason, notes))
        suite.add_testcases([_testcase(result) for result in results])
        document.add_testsuite(suite)
    document.update_statistics()
    stream = io.BytesIO()
    document.write(stream)
    return stream.getvalue()


def _testcase(result: Result) -> junitparser.TestCase:
    # CI servers tell cases apart by these two, and some ignore the suite.
    case = junitparser.TestCase(printable(result.case.name), result.target, result.seconds)
    if result.status in _ELEMENTS:
        message = printable(result.reason or result.status)
        element = _ELEMENTS[result.status](message, result.status.value)
        element.text = printable(result.output)
        case.result = [element]
    return case
