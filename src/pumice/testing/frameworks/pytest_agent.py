"""A pytest plugin that lists and runs tests for `pumice test`, and tells it of each.

It is copied to where the suite's own Python finds it. That may be old, and need not have Pumice.
"""

from __future__ import annotations

import ctypes
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

_DIRECTORY = Path(__file__).parent  # of the journal; with no file of names, it is to list them
_NAMES = _DIRECTORY / "names"
_output = os.dup(1)  # before pytest captures it
_reports: list[Any] = []
for _variable, _ours in (("PYTEST_PLUGINS", __name__), ("PYTEST_ADDOPTS", "--capture=no")):
    # A pytest that a test starts is none of ours.
    os.environ[_variable] = os.environ.get(_variable, "").replace(_ours, "", 1).lstrip(", ")


def _say(text: str) -> None:
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream and not stream.closed:
            stream.flush()
    os.write(_output, f"pumice: {text}\n".encode())


def _tell(**news: Any) -> None:
    _say(f"pytest {json.dumps(news)}")


_tell(version=pytest.__version__)  # at once, since pytest may refuse its arguments


def _mark_boundary() -> None:
    library = ctypes.CDLL(None)
    if hasattr(library, "pumice_drain_case"):
        library.pumice_drain_case()
    files = (_DIRECTORY / name for name in ("journal", "inputs"))
    _say("boundary {} {}".format(*(each.stat().st_size if each.exists() else -1 for each in files)))


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config: Any) -> Iterator[None]:
    """`pumice test` has the processes, so xdist starts none."""
    vars(config.option).update(numprocesses=0, dist="no", tx=[], collectonly=not _NAMES.exists())
    if hasattr(sys.__stdout__, "reconfigure"):
        sys.__stdout__.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    yield


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_collection_modifyitems(items: list[Any]) -> Iterator[None]:
    yield
    if _NAMES.exists():
        names = set(json.loads(_NAMES.read_text()))
        items[:] = [each for each in items if each.nodeid in names]


def pytest_collection_finish(session: Any) -> None:
    if _NAMES.exists():
        _mark_boundary()
        _tell(collected=len(session.items))
    else:
        for item in session.items:
            _tell(listed=item.nodeid)


@pytest.hookimpl(tryfirst=True)
def pytest_report_teststatus(report: Any) -> tuple[str, str, str]:
    """No letters of progress among a test's own output."""
    return report.outcome, "", ""


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_protocol(item: Any) -> Iterator[None]:
    _reports.clear()
    _mark_boundary()
    _tell(started=item.nodeid)
    yield
    _mark_boundary()
    bad = [each for each in _reports if each.failed] or [each for each in _reports if each.skipped]
    _tell(
        ended=bad[0].outcome if bad else "passed" if _reports else "failed",
        reason=_reason(bad[0]) if bad else "",
        output="\n".join(_details(each) for each in bad if each.failed),
        expected=[mark for each in _reports for mark in getattr(each, "pumice_expected", ())],
    )


def pytest_runtest_logreport(report: Any) -> None:
    _reports.append(report)


def _reason(report: Any) -> str:
    if hasattr(report, "wasxfail"):
        return f"expected to fail: {report.wasxfail}".rstrip(": ")
    if isinstance(report.longrepr, tuple):  # a skip's place and reason
        return str(report.longrepr[2])
    message = getattr(getattr(report.longrepr, "reprcrash", None), "message", "")
    return str(message).partition("\n")[0][:200]


def _details(report: Any) -> str:
    sections = (f"{title}:\n{text}" for title, text in report.sections)
    return "\n".join([report.longreprtext, *sections])[-48_000:]
