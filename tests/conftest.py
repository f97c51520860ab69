import fcntl
import os
import signal
from pathlib import Path

import pytest

import pumice
from tests import rocm as rocm_root

PROGRAMS = Path(__file__).parent / "programs"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`-m rocm` chooses the tests whose outcome depends on PUMICE_ROCM."""
    for item in items:
        if "rocm" in item.fixturenames:
            item.add_marker("rocm")


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A directory that parallel test processes have in common."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def private_environment(shared):
    os.environ["PUMICE_CACHE_DIR"] = str(shared / "cache")
    os.environ["PUMICE_DEVICE_LIBS"] = "none"
    # A shell's background job ignores Ctrl-C, and so would the programs that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def rocm():
    if reason := rocm_root.why_unavailable():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no ROCm to test with: {reason}")
    return rocm_root


@pytest.fixture(scope="session")
def once(shared):
    """Gives a path that `make(path)` has written, in this test process or in another."""

    def make_once(name, make):
        path = shared / "built" / name
        path.parent.mkdir(exist_ok=True)
        with path.with_name(f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                make(path)
        return path

    return make_once


@pytest.fixture(scope="session")
def hipcc(rocm, once):
    """Builds one of tests/programs."""

    def build(source, *flags, targets=rocm.TARGETS):
        options = ["-std=c++17", "-w", *(f"--offload-arch={each}" for each in targets), *flags]
        name = "".join([source.replace(".", "_"), *flags, *targets])
        return once(name, lambda path: rocm.tool("hipcc", PROGRAMS / source, *options, "-o", path))

    return build


@pytest.fixture(params=rocm_root.TARGETS)
def target(request):
    return request.param


@pytest.fixture
def gpu(target):
    with pumice.Device(target) as device:
        yield device
