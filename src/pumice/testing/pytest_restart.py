"""Leaving the rest of a pytest session to a new process, since ROCm is of no use after a fault."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

VARIABLE = "PUMICE_PYTEST_RESTART"  # a directory with the names of the tests, and for their reports


class Parent:
    """In the process that had the fault, which passes the other's reports on as its own."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._reports: dict[str, list[pytest.TestReport]] | None = None
        self._output = ""

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool:
        if self._reports is None:
            items = item.session.items
            self._reports = self._run([each.nodeid for each in items[items.index(item) :]])
        lost = f"the process that took over after a fault did not run it:\n{self._output}"
        reports = self._reports.get(item.nodeid, [])
        if not any(each.when == "teardown" for each in reports):
            failure = pytest.TestReport(item.nodeid, item.location, {}, "failed", lost, "call")
            reports.append(failure)
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def _run(self, names: list[str]) -> dict[str, list[pytest.TestReport]]:
        config, reports = self._config, dict[str, list[pytest.TestReport]]()
        with tempfile.TemporaryDirectory(prefix="pumice-pytest-") as scratch:
            Path(scratch, "names").write_text(json.dumps(names))
            Path(scratch, "reports").touch()
            self._output = subprocess.run(
                [sys.executable, "-m", "pytest", *config.invocation_params.args],
                cwd=config.invocation_params.dir,
                env=os.environ | {VARIABLE: scratch},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
            ).stdout[-4000:]
            for line in Path(scratch, "reports").read_text().splitlines():
                data = json.loads(line)
                if isinstance(data["longrepr"], list):  # a skip's place and reason
                    data["longrepr"] = tuple(data["longrepr"])
                report = config.hook.pytest_report_from_serializable(config=config, data=data)
                reports.setdefault(report.nodeid, []).append(report)
        return reports


class Child:
    """In the new process."""

    def __init__(self, config: pytest.Config) -> None:
        self._config, self._directory = config, Path(os.environ.pop(VARIABLE))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        names = set(json.loads((self._directory / "names").read_text()))
        items[:] = [each for each in items if each.nodeid in names]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        data = self._config.hook.pytest_report_to_serializable(config=self._config, report=report)
        with (self._directory / "reports").open("a") as file:
            print(json.dumps(data, default=str), file=file)
