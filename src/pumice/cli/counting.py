"""Having a run counted, for `--coverage` and `pumice profile`."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pumice.cli import launch
from pumice.driver.config import Config
from pumice.errors import on_os_error


def counted(config: Config, counts: str) -> Config:
    """With the driver's counts going to that file, if one is named."""
    return config._replace(tallies=True, counts=counts) if counts else config


@contextmanager
def counts_file() -> Iterator[str]:
    import tempfile

    with on_os_error("cannot create a temporary file; set TMPDIR"):
        file = tempfile.NamedTemporaryFile(prefix="pumice-counts-")  # noqa: SIM115
    with file:
        yield file.name


@contextmanager
def covering(output: Path | None, command: Sequence[str]) -> Iterator[str]:
    """Gives a file for the driver's counts, and afterwards writes their coverage to `output`."""
    if not output:
        yield ""
        return
    launch.check_writable(output)
    with counts_file() as counts:
        yield counts
        from pumice.counting.coverage import Coverage

        for note in Coverage.of([Path(counts)], command).write(output):
            print(note, file=sys.stderr)
