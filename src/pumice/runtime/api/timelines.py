"""The timelines of one device, which outlive their streams for as long as they have work."""

import atexit
import ctypes
import os
import sys
import threading
import weakref
from collections import deque
from contextlib import suppress

from pumice.errors import Error
from pumice.runtime.api.timeline import Timeline
from pumice.runtime.hsa.gpu import Gpu
from pumice.runtime.thunk.nodes import LIBC, native_library

# Finalisers may run in the middle of anything, so they only leave a note here.
_abandoned: deque[tuple["Timelines", Timeline]] = deque()
_live: set["Timelines"] = set()


class Timelines:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._members: list[Timeline] = []
        self._lock = threading.Lock()

    @property
    def is_emulated(self) -> bool:
        return not self._gpu.thunk.is_hardware

    def create(self) -> Timeline:
        _collect()
        with self._lock:
            self._members.append(timeline := Timeline(self._gpu))
            _live.add(self)
        return timeline

    def tie(self, timeline: Timeline, owner: object) -> None:
        """The timeline goes once `owner` has gone and its work is done."""
        weakref.finalize(owner, _abandoned.append, (self, timeline)).atexit = False

    def remove(self, timeline: Timeline) -> None:
        timeline.cancel("its stream is gone")
        with self._lock:
            self._members.remove(timeline)
            if not self._members:
                _live.discard(self)

    def wait(self) -> None:
        """Raises the first failure, but only after all have settled."""
        failures = []
        try:
            for timeline in list(self._members):
                try:
                    timeline.wait()
                except Error as error:
                    failures.append(error)
        except KeyboardInterrupt:
            self.cancel("the work was interrupted")
            raise
        _collect()
        if failures:
            raise failures[0]

    def own_failures(self) -> list[str]:
        return list(filter(None, (timeline.own_failure() for timeline in list(self._members))))

    def cancel(self, reason: str) -> None:
        for timeline in list(self._members):
            timeline.cancel(reason)


def forget_failures() -> None:
    """For a test runner that has reported them, lest they be raised in a later test."""
    for timelines in list(_live):
        for timeline in list(timelines._members):
            with suppress(Error):
                timeline.has_done()


def _collect() -> None:
    for _ in range(len(_abandoned)):
        try:
            timelines, timeline = _abandoned.popleft()
        except IndexError:
            return
        if timeline.is_idle():
            timelines.remove(timeline)
        else:
            _abandoned.append((timelines, timeline))


@atexit.register
def _stop_all() -> None:
    """No kernel may be running while Python frees what it uses, and no failure may go unheard."""
    if any(timelines.is_emulated for timelines in list(_live)):
        native_library().pumice_drain()
    failures = [each for timelines in list(_live) for each in timelines.own_failures()]
    for timelines in list(_live):
        timelines.cancel("Python is exiting")
    for failure in failures:
        print(f"pumice: {failure}, and nothing waited for it", file=sys.stderr)
    if failures:
        # Python ignores what a handler raises. C's exit takes the status of its last call.
        LIBC["__cxa_atexit"](LIBC.exit, ctypes.c_void_p(1), None)


os.register_at_fork(after_in_child=_abandoned.clear)
os.register_at_fork(after_in_child=_live.clear)
