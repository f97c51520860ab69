"""Processes that have outlived the program and may yet open a GPU, known by their environment."""

import os
import time
from pathlib import Path

_EXEC_TIME = 0.1  # in the middle of exec a process has no environment, so a search is made twice


class Orphans:
    def __init__(self, directory: Path) -> None:
        self._setting = b"\0PUMICE_DRIVER=" + os.fsencode(directory) + b"\0"
        self._known: list[Path] = []
        self._none_since: float | None = None

    def remain(self) -> bool:
        while self._known and not self._is_orphan(self._known[-1]):
            self._known.pop()
        if not self._known:
            self._known = list(filter(self._is_orphan, Path("/proc").glob("[0-9]*")))
        now = time.monotonic()
        self._none_since = None if self._known else self._none_since or now
        return not self._none_since or now - self._none_since < _EXEC_TIME

    def _is_orphan(self, process: Path) -> bool:
        try:
            return self._setting in b"\0" + (process / "environ").read_bytes()
        except OSError:
            return False
