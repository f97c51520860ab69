"""The journal's spans as events in Chrome's trace format, which Perfetto opens."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from pumice.driver.journal import Entry, EvictionEntry, SpanEntry
from pumice.trace.counts import counts_of, name_of

_EVICTIONS = 0  # a track's number; those of queues follow


def _track(pid: int, track: int, name: str) -> dict[str, Any]:
    return {"ph": "M", "name": "thread_name", "pid": pid, "tid": track, "args": {"name": name}}


class ChromeTrace:
    def __init__(self) -> None:
        self._ends: dict[tuple[int, int], int] = {}  # of each track's last event

    def write(self, file: TextIO, entries: Iterable[Entry]) -> None:
        file.write('{"displayTimeUnit": "ns", "traceEvents": [')
        for number, event in enumerate(event for entry in entries for event in self._events(entry)):
            file.write("," * bool(number) + "\n" + json.dumps(event))
        file.write("\n]}\n")

    def _events(self, entry: Entry) -> Iterator[dict[str, Any]]:
        if isinstance(entry, SpanEntry):
            yield from self._span(entry)
        elif isinstance(entry, EvictionEntry):
            head = self._head(entry.pid, _EVICTIONS, entry.time, "evicted", "eviction")
            yield {"ph": "B" if entry.is_evicted else "E", **head}
            if entry.is_evicted:
                yield _track(entry.pid, _EVICTIONS, "evictions")

    def _head(self, pid: int, track: int, time: int, name: str, category: str) -> dict[str, Any]:
        return {"name": name, "cat": category, "pid": pid, "tid": track, "ts": time / 1000}

    def _span(self, entry: SpanEntry) -> Iterator[dict[str, Any]]:
        """Events on one track may not overlap, so one that does starts when the last has ended."""
        pid, track, is_kernel = entry.pid, entry.queue + 1, bool(entry.kernel)
        if (pid, track) not in self._ends:
            kind = "queue" if is_kernel else "copy queue"
            yield _track(pid, track, f"GPU {entry.gpu} ({entry.target}), {kind} {entry.queue}")
        start = max(entry.start, self._ends.get((pid, track), 0))
        self._ends[pid, track] = end = max(entry.end, start)
        details: dict[str, object] = {"bytes": entry.bytes_copied}
        if is_kernel:
            details = {"grid": entry.grid, "workgroup_size": entry.workgroup_size}
            details |= counts_of(entry)
        category = "copy" if entry.is_internal else "kernel"
        head = self._head(pid, track, start, name_of(entry), category)
        yield {"ph": "X", **head, "dur": (end - start) / 1000, "args": details}
