"""The part of the pytest plugin that runs Triton's kernels on each target of --pumice-gpu."""

import os
import sys
from collections.abc import Generator

import pytest


class TritonPlugin:
    """Triton is slow to import, so that is left to the tests."""

    def __init__(self, config: pytest.Config, target_count: int) -> None:
        self._target_count = target_count
        config.add_cleanup((patch := pytest.MonkeyPatch()).undo)
        if os.environ.get("TRITON_DEFAULT_BACKEND") != "amd":  # which goes through HIP
            patch.setenv("TRITON_DEFAULT_BACKEND", "pumice")

    @pytest.hookimpl(tryfirst=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        """Any function may launch a kernel, so no test can be left out once Triton is there."""
        if "triton" in sys.modules and "_pumice_target" not in metafunc.fixturenames:
            metafunc.fixturenames.append("_pumice_target")

    @pytest.fixture(autouse=True)
    def _pumice_triton(self, request: pytest.FixtureRequest) -> None:
        """If a test imports Triton later, ROCR_VISIBLE_DEVICES tells it the GPU."""
        if _has_target(request.node):
            index = request.getfixturevalue("_pumice_target")
            if "triton" in sys.modules and os.environ.get("TRITON_DEFAULT_BACKEND") == "pumice":
                from pumice.triton import use

                use(index=index)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        before = _launches()
        yield
        if _launches() > before and self._target_count > 1 and not _has_target(item):
            pytest.fail(
                "its Triton kernels have run on one target only: import triton at the top of the "
                "file, or for a unittest.TestCase give --pumice-gpu one target at a time",
                pytrace=False,
            )


def _has_target(item: pytest.Item) -> bool:
    return "_pumice_target" in getattr(getattr(item, "callspec", None), "params", ())


def _launches() -> int:
    return getattr(sys.modules.get("pumice.triton.launcher"), "launches", 0)
