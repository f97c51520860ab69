"""The part of the pytest plugin that gathers coverage, from all the GPUs that a session starts."""

import os
import sys
import tempfile
from pathlib import Path

import pytest

from pumice.counting.coverage import START, Coverage
from pumice.errors import Error, on_os_error
from pumice.testing import pytest_restart

_DIRECTORY = "PUMICE_PYTEST_COUNTS"


def start_coverage(config: pytest.Config) -> list[str]:
    """Gives the options for this process's GPUs, if it starts any."""
    if not hasattr(config, "workerinput") and pytest_restart.VARIABLE not in os.environ:
        _lead(config, config.invocation_params.dir / config.getoption("pumice_coverage"))
    return ["--counts", str(Path(os.environ.get(_DIRECTORY, ""), f"{os.getpid()}.counts"))]


def _lead(config: pytest.Config, output: Path) -> None:
    if os.environ.get("PUMICE_DRIVER"):
        raise pytest.UsageError(
            "--pumice-coverage needs GPUs of its own, and this process has some; "
            "give --coverage to `pumice run`, `test` or `stop` instead"
        )
    try:
        with on_os_error(f"cannot write {output}"), output.open("a+b") as file:
            if file.seekable() and not file.seek(0) and file.read(len(START)) == START:
                file.truncate(0)  # an older report must not outlast a crash
    except Error as error:
        raise pytest.UsageError(f"--pumice-coverage: {error}") from None
    scratch, patch = tempfile.TemporaryDirectory(prefix="pumice-counts-"), pytest.MonkeyPatch()
    patch.setenv(_DIRECTORY, scratch.name)

    def finish() -> None:
        """After the GPUs have stopped, since they start later."""
        patch.undo()
        with scratch:
            notes = Coverage.of(Path(scratch.name).glob("*.counts"), config.args).write(output)
        sys.stderr.writelines(f"{note}\n" for note in notes)

    config.add_cleanup(finish)
