"""The part of the pytest plugin that fails a test for its kernels' faults and findings."""

import ctypes
import os
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from pumice.check.filters import read_suppressions
from pumice.errors import Error, KernelError
from pumice.testing import pytest_restart
from pumice.testing.monitor import Check, Monitor, Problems

# How a fault reaches Python: from the API, or as the status of a program that the test started.
_SIGNS_OF_A_FAULT = (KernelError, subprocess.CalledProcessError)


class FaultPlugin:
    def __init__(self, config: pytest.Config, judges_all: bool) -> None:
        try:
            check = Check(read_suppressions(config.getoption("pumice_suppressions")))
        except Error as error:
            raise pytest.UsageError(f"--pumice-suppressions: {error}") from None
        # `pumice test` has a journal and judges by itself. It only needs to hear what is expected.
        self._is_under_runner = config.pluginmanager.has_plugin("pumice_agent")
        if self._is_under_runner:
            directory = os.environ["PUMICE_TEST"]
        else:
            scratch = tempfile.TemporaryDirectory(prefix="pumice-pytest-")
            config.add_cleanup(scratch.cleanup)
            directory = scratch.name
        patch = pytest.MonkeyPatch()
        config.add_cleanup(lambda: _tell_library(os.environ.get("PUMICE_TEST", "")))
        config.add_cleanup(patch.undo)
        checks = config.getoption("pumice_check")
        self.monitor = Monitor(Path(directory), check if checks else None, marks_findings=False)
        self._judges_all = judges_all and not self._is_under_runner
        self._expected: set[int] = set()
        for name, value in self.monitor.variables.items():
            patch.setenv(name, value)
        _tell_library(directory)
        if pytest_restart.VARIABLE in os.environ:
            config.pluginmanager.register(pytest_restart.Child(config))
        for expectation in (pytest.raises(Error), unittest.TestCase().assertRaises(Error)):
            self._watch(type(expectation), patch)

    def _watch(self, expectation: Any, patch: pytest.MonkeyPatch) -> None:
        """pytest has no hook for an exception that a test expects."""
        leave = expectation.__exit__

        def leave_and_note(context: object, kind: object, error: object, trace: object) -> bool:
            __tracebackhide__ = True
            is_expected = bool(leave(context, kind, error, trace))
            if is_expected and isinstance(error, _SIGNS_OF_A_FAULT):
                self._expected.update(self.monitor.unclaimed())
            return is_expected

        patch.setattr(expectation, "__exit__", leave_and_note)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """It fails the phase that caused it: the test's set-up, its call or its teardown."""
        report = yield
        if call.when != "setup" and (library := _library()):
            library.pumice_drain_case()
        problems = self.monitor.claim()
        faults = problems.faults
        is_marked = item.get_closest_marker("pumice_faults")
        expected = {each.mark for each in faults} if is_marked else self._expected
        unexpected = [each for each in faults if each.is_own_failure or each.mark not in expected]
        if self._is_under_runner:
            marks = [each.mark for each in faults if each not in unexpected]
            vars(report)["pumice_expected"] = marks
            return report
        verdict = Problems(unexpected, problems.findings)
        is_judged = self._judges_all or "_pumice_target" in getattr(item, "fixturenames", ())
        if is_judged and any(each.pid == os.getpid() for each in faults):
            _recover(item)
        if is_judged and verdict.reason:
            _fail(report, verdict)
        return report

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """For what came after the last test, or when none ran."""
        if (verdict := self.monitor.claim()).reason and self._judges_all:
            print(f"\noutside the tests: {verdict.reason}\n{verdict.details()}", file=sys.stderr)
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED


def _fail(report: pytest.TestReport, verdict: Problems) -> None:
    if report.failed or (report.skipped and hasattr(report, "wasxfail")):
        report.sections.append((verdict.reason, verdict.details()))
    else:
        report.outcome, report.longrepr = "failed", f"{verdict.reason}\n{verdict.details()}"
        vars(report).pop("wasxfail", None)


def _recover(item: pytest.Item) -> None:
    """From a fault in this process, so that no later test suffers for it."""
    from pumice.runtime.api.timelines import forget_failures

    forget_failures()
    is_preloaded = hasattr(ctypes.CDLL(None), "pumice_test")  # or ROCm has none of our GPUs
    if not (is_preloaded and _has_loaded("libhsa-runtime64")):
        return
    if hasattr(item.config, "workerinput"):
        os.abort()  # as ROCm 5 does: xdist fails the test, and starts another worker
    if not item.config.pluginmanager.has_plugin("pumice-restart"):
        item.config.pluginmanager.register(pytest_restart.Parent(item.config), "pumice-restart")


def _has_loaded(library: str) -> bool:
    return library.encode() in Path("/proc/self/maps").read_bytes()


def _library() -> Any:
    """Pumice's C library, if this process has loaded it."""
    if not _has_loaded("libpumice"):
        return None
    from pumice.runtime.thunk.nodes import native_library

    return native_library()


def _tell_library(directory: str) -> None:
    if library := _library():
        library.pumice_test(os.fsencode(directory))
