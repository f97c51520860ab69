"""Having a run counted, for `--coverage` and `pumice profile`."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pumice.cli import launch
from pumice.driver.config import Config
from pumice.driver.directory import make_directory, remove_directory


def counted(config: Config, counts: str) -> Config:
    """With the driver's counts going to that file, if one is named."""
    return config._replace(tallies=True, counts=counts) if counts else config


@contextmanager
def counts_file() -> Iterator[str]:
    directory = make_directory(f"pumice-counts-{os.urandom(6).hex()}", False)
    try:
        (directory / "counts").touch()
        yield str(directory / "counts")
    finally:
        remove_directory(directory)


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
