"""The pytest plugin. Every pytest beside Pumice loads it, so it imports little and waits."""

import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pumice.errors import Error

if TYPE_CHECKING:
    from pumice.check.follower import Follower
    from pumice.runtime.api.device import Device

_TARGETS = pytest.StashKey[list[str]]()
_FOLLOWER: "pytest.StashKey[Follower]" = pytest.StashKey()
# Runs under `pumice run`: tells how to reach the GPUs, and keeps them until its input ends.
_HOLDER = "import json, os, sys; print(json.dumps(dict(os.environ)), flush=True); sys.stdin.read()"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("pumice", "software AMD GPUs")
    group.addoption(
        "--pumice-gpu",
        metavar="TARGET[,TARGET...]",
        help="Run each test that uses the gpu fixture on each of these.",
    )
    group.addoption(
        "--pumice-check", action="store_true", help="Fail a test in which pumice check finds a bug."
    )
    group.addoption(
        "--pumice-suppressions",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="Findings that --pumice-check is to leave out.",
    )


def pytest_configure(config: pytest.Config) -> None:
    names, checks = config.getoption("pumice_gpu"), config.getoption("pumice_check")
    if names is None and not checks:
        return
    from pumice.isa.targets import DEFAULT_TARGET
    from pumice.testing.targets import parse_targets

    try:
        targets = parse_targets(DEFAULT_TARGET if names is None else names)
    except Error as error:
        raise pytest.UsageError(f"--pumice-gpu: {error}") from None
    if names is not None:
        config.stash[_TARGETS] = targets
    if checks:
        _start_checking(config, targets)
    elif not os.environ.get("PUMICE_DRIVER"):  # as under `pumice run`, and in xdist's workers
        _start_gpus(config, targets)


def _start_checking(config: pytest.Config, targets: list[str]) -> None:
    """Each of xdist's workers has GPUs of its own, so that all findings are its own test's."""
    from pumice.check.filters import read_suppressions
    from pumice.check.follower import Follower

    try:
        suppressions = read_suppressions(config.getoption("pumice_suppressions"))
    except Error as error:
        raise pytest.UsageError(f"--pumice-suppressions: {error}") from None
    if "libpumice" in Path("/proc/self/maps").read_text() and not hasattr(config, "workerinput"):
        raise pytest.UsageError(
            "--pumice-check needs GPUs of its own, and this process has some; "
            "run pytest under `pumice check` instead"
        )
    scratch = tempfile.TemporaryDirectory(prefix="pumice-pytest-")
    config.add_cleanup(scratch.cleanup)
    journal = Path(scratch.name, "journal")
    config.stash[_FOLLOWER] = Follower(journal, suppressions)
    _start_gpus(config, targets, "--check-journal", str(journal))


def _start_gpus(config: pytest.Config, targets: list[str], *options: str) -> None:
    """For this process, and for the programs that its tests start."""
    run = [sys.executable, "-P", "-m", "pumice", "run", "--gpu", ",".join(targets), *options]
    holder = subprocess.Popen(
        [*run, "--", sys.executable, "-I", "-S", "-c", _HOLDER],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    assert holder.stdin and holder.stdout and holder.stderr
    if not (line := holder.stdout.readline()):
        raise pytest.UsageError(holder.communicate()[1].decode(errors="replace").strip())
    patch = pytest.MonkeyPatch()
    for name, value in json.loads(line).items() - os.environ.items():
        patch.setenv(name, value)

    def stop() -> None:
        patch.undo()
        holder.terminate()  # a test's forked child may hold its input open
        holder.communicate()

    config.add_cleanup(stop)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """A finding fails the phase in which it came: the test's set-up, its call or its teardown."""
    report = yield
    follower = item.config.stash.get(_FOLLOWER, None)
    if verdict := follower and follower.claim():
        if report.failed:
            report.sections.append((verdict.reason, verdict.details))
        else:
            report.outcome, report.longrepr = "failed", f"{verdict.reason}\n{verdict.details}"
    return report


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if _TARGETS in metafunc.config.stash and "_pumice_target" in metafunc.fixturenames:
        metafunc.parametrize("_pumice_target", metafunc.config.stash[_TARGETS])


@pytest.fixture
def _pumice_target() -> str | None:
    """A name of our own to vary, since a project may have a `gpu` fixture that is not ours."""
    return None


@pytest.fixture
def gpu(
    _pumice_target: str | None, pytestconfig: pytest.Config, monkeypatch: pytest.MonkeyPatch
) -> Iterator["Device"]:
    """A pumice.Device, for each target of --pumice-gpu in turn."""
    from pumice.runtime.api.device import Device

    index = 0
    if _pumice_target:
        index = _index_of(_pumice_target, pytestconfig.stash[_TARGETS])
        monkeypatch.setenv("ROCR_VISIBLE_DEVICES", str(index))
    with Device(index=index) as device:
        yield device


def _index_of(target: str, targets: list[str]) -> int:
    """Its place among the GPUs, which under `pumice run` are that run's."""
    from pumice.isa.targets import find_target
    from pumice.runtime.thunk.kfd import open_thunk

    name = find_target(target).name
    twins_before = sum(find_target(each).name == name for each in targets[: targets.index(target)])
    places = (i for i, agent in enumerate(open_thunk(None).agents) if agent.target == name)
    for place in itertools.islice(places, twins_before, None):
        return place
    pytest.fail(f"there is no {target}: `pumice run --gpu` must name it too", pytrace=False)
