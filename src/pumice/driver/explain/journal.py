"""What a tool's observer reports, with its addresses resolved while the process still exists.

Each entry is a line of JSON, in a file that the tool reads when the program has ended.
"""

import ctypes
import errno
import json
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from pumice.binary.names import demangle
from pumice.driver.config import Config
from pumice.driver.explain.death_tests import is_in_death_test
from pumice.driver.explain.stacks import Stacks
from pumice.driver.explain.variables import Variables
from pumice.driver.state.process import Call, Process
from pumice.errors import Error
from pumice.native import abi, journal
from pumice.native.journal import AreaKind, Deed, Entry, Lapse, Problem

_SPACES = ("global", "lds", "scratch")


def _append(config: Config, entry: dict[str, Any]) -> None:
    with Path(config.journal).open("ab", buffering=0) as file:  # one write, so that none mix
        file.write(json.dumps(entry).encode() + b"\n")


class _Scribe:
    """For one process."""

    def __init__(self) -> None:
        self._stacks, self._variables = Stacks(), Variables()
        self._described: dict[bytes, dict[str, Any]] = {}

    def finding(self, call: Call, generation: int, payload: bytes) -> dict[str, Any]:
        """Its repeats come as copies with another count."""
        finding = journal.Finding.from_buffer_copy(payload)
        own = {"count": finding.count, "mark": finding.mark}
        finding.count = finding.mark = 0
        if (key := bytes(finding)) not in self._described:
            area = finding.area
            self._described[key] = {
                "kind": Problem(finding.problem).name.lower().replace("_", "-"),
                "space": _SPACES[finding.space],
                "address": finding.address,
                "size": finding.size,
                "is_same_launch": bool(finding.is_same_launch),
                "act": self._act(call, generation, finding.act),
                "other": self._act(call, generation, finding.other),
                "base": area.base,
                "extent": area.size,
                "made": self._stacks.host(call, list(area.made.returns)),
                "freed": self._stacks.host(call, list(area.freed.returns)),
                "made_by": area.made.call.decode(),
                "freed_by": area.freed.call.decode(),
                "is_device_heap": area.kind == AreaKind.DEVICE_HEAP,
            }
            if area.kind == AreaKind.VARIABLE:
                self._described[key]["variable"] = demangle(
                    self._variables.name_at(call, area.base)
                )
            if finding.problem == Problem.UNCHECKED:
                program = Path(f"/proc/{call.process.pid}/comm").read_bytes().rstrip(b"\n")
                self._described[key] |= {
                    "lapse": Lapse(finding.lapse).name.lower(),
                    "program": program.decode(errors="replace"),
                }
        return self._described[key] | own

    def _act(self, call: Call, generation: int, act: journal.Act) -> dict[str, Any] | None:
        if not act.deed:
            return None
        pcs, stacks = [pc for pc in act.pcs if pc], self._stacks
        target = call.system.gpus[act.gpu].target
        return {
            "deed": Deed(act.deed).name.lower(),
            **self._kernel(call, generation, act.kernel_object),
            "stack": [place for pc in pcs for place in stacks.device(call, generation, pc)],
            "instruction": stacks.instruction(call, target, pcs[0]) if pcs else "",
            "queue": act.queue,
            "workgroup": list(act.workgroup),
            "thread": list(act.workitem),
        }

    def reaches(self, call: Call, generation: int, payload: bytes) -> bytes:
        key = abi.CodeKey.from_buffer_copy(payload)
        key.generation = generation
        return b"".join(map(bytes, self._variables.reaches(call, key)))

    def span(self, call: Call, generation: int, payload: bytes) -> dict[str, Any]:
        span = journal.Span.from_buffer_copy(payload)
        entry = {"pid": call.process.pid, "target": call.system.gpus[span.gpu].target.name}
        kernel = self._kernel(call, generation, span.kernel_object) if span.kernel_object else {}
        return {**entry, **kernel, **_plain(span)}

    def _kernel(self, call: Call, generation: int, kernel_object: int) -> dict[str, Any]:
        return {
            "kernel": self._stacks.kernel_name(call, generation, kernel_object),
            "is_internal": self._stacks.is_internal(call, generation, kernel_object),
        }


@lru_cache(maxsize=16)
def _scribe(process: int) -> _Scribe:
    return _Scribe()


def _plain(value: Any) -> Any:
    if isinstance(value, ctypes.Structure):
        return {name: _plain(getattr(value, name)) for name, *_ in value._fields_}
    return list(value) if isinstance(value, ctypes.Array) else value


def record(call: Call, message: abi.Message, payload: bytes) -> bytes:
    config, scribe = call.system.config, _scribe(call.process.number)
    if config.tool == abi.Tool.DEBUG and message.value == Entry.CODE:
        from pumice.driver.explain.gdb_images import new_mirrors

        return new_mirrors(call)
    if message.value == Entry.REACHES and len(payload) == ctypes.sizeof(abi.CodeKey):
        return scribe.reaches(call, message.address, payload)
    describe = {Entry.FINDING: scribe.finding, Entry.SPAN: scribe.span}.get(message.value)
    if not describe or not config.journal:
        raise OSError(errno.EINVAL, "no tool wants that")
    try:
        entry = describe(call, message.address, payload)
        if entry.get("lapse") != "stopped" or not is_in_death_test(call.process.pid):
            _append(config, entry)
    except (ValueError, IndexError):
        raise OSError(errno.EINVAL, "not an entry") from None
    except OSError as error:
        raise Error(f"cannot write {config.journal}: {error.strerror}") from None
    return b""


def note_evictions(config: Config, process: Process) -> None:
    """From now on, each time that the process is evicted or restored."""
    tell = process.tenant.tell

    def tell_and_note(is_evicted: bool, evicted_time: int) -> None:
        tell(is_evicted, evicted_time)
        now = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
        with suppress(OSError):  # the process's own next entry will say so
            _append(config, {"pid": process.pid, "is_evicted": is_evicted, "start": now})

    process.tenant.tell = tell_and_note
