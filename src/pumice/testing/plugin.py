"""The pytest plugin. Every pytest beside Pumice loads it, so it imports little and waits."""

import itertools
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pumice.errors import Error

if TYPE_CHECKING:
    from pumice.runtime.api.device import Device
    from pumice.testing.pytest_faults import FaultPlugin

_TARGETS = pytest.StashKey[list[str]]()
# Runs under `pumice run`: tells how to reach the GPUs, and keeps them until its input ends.
_HOLDER = "import json, os, sys; print(json.dumps(dict(os.environ)), flush=True); sys.stdin.read()"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("pumice", "software AMD GPUs")
    group.addoption(
        "--pumice-gpu",
        action="append",
        metavar="TARGET[,TARGET...]",
        help="Run each test that uses the gpu fixture, or Triton, on each of these.",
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
    group.addoption(
        "--pumice-coverage",
        type=Path,
        metavar="FILE",
        help="Write which lines of the kernels ran to FILE, for lcov.",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "pumice_faults: a kernel of this test is meant to fault.")
    names, checks = config.getoption("pumice_gpu"), config.getoption("pumice_check")
    if config.getoption("pumice_suppressions") and not checks:
        raise pytest.UsageError("--pumice-suppressions is for --pumice-check, which is missing")
    has_gpus = bool(os.environ.get("PUMICE_DRIVER"))  # under `pumice run`, and in xdist's workers
    covers = config.getoption("pumice_coverage")
    if not (names or checks or covers or has_gpus):
        return
    from pumice.isa.targets import DEFAULT_TARGET
    from pumice.testing.targets import parse_targets

    try:
        targets = parse_targets(",".join(names or [DEFAULT_TARGET]))
    except Error as error:
        raise pytest.UsageError(f"--pumice-gpu: {error}") from None
    if names:
        config.stash[_TARGETS] = targets
    options = []
    if covers:
        from pumice.testing.pytest_coverage import start_coverage

        options = start_coverage(config)
    plugin = _register_fault_plugin(config, judges_all=True)
    if checks:
        _start_checking(config, targets, "--check-journal", str(plugin.monitor.journal), *options)
    elif not has_gpus:
        _start_gpus(config, targets, *options)
    if names or checks or covers:
        from pumice.testing.pytest_triton import TritonPlugin

        config.pluginmanager.register(TritonPlugin(config, len(targets)), "pumice-triton")


def _register_fault_plugin(config: pytest.Config, judges_all: bool) -> "FaultPlugin":
    from pumice.testing.pytest_faults import FaultPlugin

    config.pluginmanager.register(plugin := FaultPlugin(config, judges_all), "pumice-faults")
    return plugin


def pytest_collection_finish(session: pytest.Session) -> None:
    """With no option, only the tests that use our fixture are judged."""
    is_wanted = any("_pumice_target" in getattr(each, "fixturenames", ()) for each in session.items)
    if is_wanted and not session.config.pluginmanager.has_plugin("pumice-faults"):
        _register_fault_plugin(session.config, judges_all=False)


def _start_checking(config: pytest.Config, targets: list[str], *options: str) -> None:
    """Each of xdist's workers has GPUs of its own, so that all findings are its own test's."""
    if "libpumice" in Path("/proc/self/maps").read_text() and not hasattr(config, "workerinput"):
        raise pytest.UsageError(
            "--pumice-check needs GPUs of its own, and this process has some; "
            "run pytest under `pumice check` instead"
        )
    _start_gpus(config, targets, *options)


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


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if _TARGETS in metafunc.config.stash and "_pumice_target" in metafunc.fixturenames:
        metafunc.parametrize("_pumice_target", metafunc.config.stash[_TARGETS], indirect=True)


@pytest.fixture
def _pumice_target(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> int:
    """The GPU's index. Its name is our own, since a project may have another `gpu` fixture."""
    if not hasattr(request, "param"):
        return 0
    index = _index_of(request.param, request.config.stash[_TARGETS])
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", str(index))
    return index


@pytest.fixture
def gpu(_pumice_target: int) -> Iterator["Device"]:
    """A pumice.Device, for each target of --pumice-gpu in turn."""
    from pumice.runtime.api.device import Device

    with Device(index=_pumice_target) as device:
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
