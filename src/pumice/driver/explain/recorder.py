"""From what a tool's observer reports to the journal's entries, while the process still exists."""

import ctypes
import errno
import os
import re
import time
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from pumice.binary.names import demangle
from pumice.driver import journal
from pumice.driver.config import Config
from pumice.driver.explain.arrays import Arrays
from pumice.driver.explain.death_tests import is_in_death_test
from pumice.driver.explain.results import is_thrown_away
from pumice.driver.explain.stacks import Stacks
from pumice.driver.explain.variables import Variables
from pumice.driver.state.process import Call, Process
from pumice.errors import Error
from pumice.isa.decoder import LONGEST_INSTRUCTION
from pumice.native import abi
from pumice.native import journal as native
from pumice.native.journal import Action, AreaKind, Cause, Entry, Lapse, Problem

_SPACES = ("global", "lds", "scratch", "flat", "register")
_ABOUT_UNITS = Entry.REACHES, Entry.ARRAYS, Entry.ALLOCATOR, Entry.DATA_LOADS
_HEADER_LIBRARY = re.compile(r"(?:void )?(rocprim|hipcub)::")
_DEVICE_RUNTIMES = {
    "libgomp": r"^(gomp|GOMP)_|/libgomp/|/newlib/",
    "libomp": r"^(__kmpc_|ompx::)|/DeviceRTL/|/openmp/device/",
    "ockl": r"^__ockl_(dm_|hostcall|devmem|f?printf)",
}
# XLA also launches the user's Pallas kernels, but only compilers place their waits and barriers.
_XLA, _UP_TO_COMPILERS = "xla_rocm_plugin.so", (Problem.WAIT, Problem.BARRIER)
_LONGEST_UPDATE = 2048  # bytes of code


def _append(config: Config, entry: journal.Entry) -> None:
    with Path(config.journal).open("ab", buffering=0) as file:  # one write, so that none mix
        file.write(journal.encode(entry))


def _library(launcher: str, kernel: str, stack: tuple[journal.Frame, ...]) -> str:
    """Whose code a kernel's event is in: by the module that has launched it, by the kernel's name
    if it is from headers, or by the innermost function if that is a runtime's."""
    if library := journal.library_of(launcher):
        return library
    if (found := _HEADER_LIBRARY.match(kernel)) and not any(each.is_the_users for each in stack):
        return found[1]
    place = f"{stack[0].function} {stack[0].file}" if stack else ""
    return next(
        (name for name, pattern in _DEVICE_RUNTIMES.items() if re.search(pattern, place)), ""
    )


def _is_borne_out(call: Call, finding: native.Finding) -> bool:
    if finding.cause == Cause.FAILED_CALL:
        return is_thrown_away(call.connection.read, list(finding.event.host.returns))
    if finding.cause == Cause.LOST_UPDATE:
        from pumice.translate.checks.updates import accumulates
        from pumice.translate.requests import Machine

        load, target = finding.other.pcs[0], call.system.gpus[finding.event.gpu].target
        if not 0 < (distance := finding.event.pcs[0] - load) < _LONGEST_UPDATE:
            return False
        code = call.connection.read(load, distance + LONGEST_INSTRUCTION)
        return accumulates(Machine(target.isa, max(target.wave_sizes), ""), code, distance)
    return True


def _data_loads(call: Call, key: abi.CodeKey) -> list[int]:
    from pumice.translate.checks.code import Code
    from pumice.translate.checks.steering import loads_of_data
    from pumice.translate.flow import Unit
    from pumice.translate.requests import Machine, Source

    if not (loaded := call.loaded_at(key.address, key.code_epoch)).image:
        return []
    text = loaded.text_at(key.address, 0)
    machine = Machine(call.system.gpu(key.gpu_id).target.isa, key.wave_size)
    unit = Unit(Source(machine, text.code, key.address - text.address, key.mode))
    return [text.address + offset for offset in loads_of_data(Code(unit))]


class _Recorder:
    """For one process."""

    def __init__(self) -> None:
        self._stacks, self._variables = Stacks(), Variables()
        self._arrays = Arrays()
        self._resolved: dict[bytes, journal.FindingEntry | None] = {}

    def finding(self, call: Call, code_epoch: int, payload: bytes) -> journal.FindingEntry | None:
        """Its repeats come as copies with another count. None if the code shows it to be none."""
        finding = native.Finding.from_buffer_copy(payload)
        count, mark = finding.count, finding.mark
        finding.count = finding.mark = 0
        if (key := bytes(finding)) not in self._resolved and not _is_borne_out(call, finding):
            self._resolved[key] = None
        if key not in self._resolved:
            lapse = program = ""
            if finding.problem == Problem.UNCHECKED:
                name = Path(f"/proc/{call.process.pid}/comm").read_bytes().rstrip(b"\n")
                lapse, program = Lapse(finding.lapse).name.lower(), name.decode(errors="replace")
            self._resolved[key] = journal.FindingEntry(
                kind=Problem(finding.problem).name.lower().replace("_", "-"),
                space=_SPACES[finding.space],
                address=finding.address,
                size=finding.size,
                is_same_launch=bool(finding.is_same_launch),
                event=self._event(call, code_epoch, finding.event, finding.problem),
                other=self._event(call, code_epoch, finding.other, finding.problem),
                area=self._area(call, finding),
                lapse=lapse,
                program=program,
                count=count,
                mark=mark,
                cause=Cause(finding.cause).name.lower(),
                error=finding.error.decode(),
            )
        entry = self._resolved[key]
        return entry and replace(entry, count=count, mark=mark)

    def _host_call(self, call: Call, stack: native.HostStack) -> journal.HostCall:
        if stack.file:
            frames = [journal.Frame("", os.fsdecode(stack.file), stack.line, "", 0)]
        else:
            frames = self._stacks.host(call, list(stack.returns))
        return journal.HostCall(stack.call.decode(), tuple(frames))

    def _area(self, call: Call, finding: native.Finding) -> journal.Area:
        area = finding.area
        made, freed = (self._host_call(call, each) for each in (area.made, area.freed))
        is_variable, is_heap = area.kind == AreaKind.VARIABLE, area.kind == AreaKind.DEVICE_HEAP
        variable = None
        if is_variable and finding.space:
            variable = self._arrays.names.get((finding.event.pcs[0], area.base), "")
        elif is_variable:
            variable = demangle(self._variables.name_at(call, area.base))
        return journal.Area(area.base, area.size, made, freed, is_heap, variable)

    def _event(
        self, call: Call, code_epoch: int, event: native.Event, problem: int
    ) -> journal.Event | None:
        if not event.action:
            return None
        if not event.kernel_object:
            host = self._host_call(call, event.host)
            action = Action(event.action).name.lower()
            return journal.Event(action, "", False, (), "", (), (), host, host.library)
        pcs, stacks = [pc for pc in event.pcs if pc], self._stacks
        kernel, is_internal = stacks.kernel(call, code_epoch, event.kernel_object)
        stack = tuple(frame for pc in pcs for frame in stacks.device(call, code_epoch, pc))
        library = _library(launcher := stacks.module(call, event.host.returns[0]), kernel, stack)
        has_own_line = any(each.is_the_users for each in stack)
        if launcher == _XLA and problem in _UP_TO_COMPILERS and not has_own_line:
            library = "XLA"
        is_foreign = is_internal or library or (not has_own_line and any(e.file for e in stack))
        target = call.system.gpus[event.gpu].target
        return journal.Event(
            Action(event.action).name.lower(),
            kernel,
            is_internal,
            stack,
            instruction=stacks.instruction(call, target, pcs[0]) if pcs else "",
            workgroup=tuple(event.workgroup),
            thread=tuple(event.workitem),
            call=self._host_call(call, event.host) if is_foreign else journal.HostCall(),
            library=library,
        )

    def about_unit(self, call: Call, message: abi.Message, payload: bytes) -> bytes:
        key = abi.CodeKey.from_buffer_copy(payload)
        key.code_epoch = message.address
        if message.value == Entry.ARRAYS:
            return b"".join(map(bytes, self._arrays.sites(call, key)))
        if message.value == Entry.DATA_LOADS:
            return b"".join(each.to_bytes(8, "little") for each in _data_loads(call, key))
        if message.value == Entry.ALLOCATOR:
            address = self._variables.allocator(call, key.address)
            return address.to_bytes(8, "little") if address else b""
        source = partial(self._stacks.source, call, key.code_epoch)
        return b"".join(map(bytes, self._variables.reaches(call, key, source)))

    def span(self, call: Call, code_epoch: int, payload: bytes) -> journal.SpanEntry:
        span = native.Span.from_buffer_copy(payload)
        instructions, *others = (getattr(span.tally, name) for name, *_ in span.tally._fields_)
        address = span.kernel_object
        kernel = self._stacks.kernel(call, code_epoch, address) if address else ("", True)
        return journal.SpanEntry(
            call.process.pid,
            span.gpu,
            call.system.gpus[span.gpu].target.name,
            span.queue,
            span.start,
            span.end,
            *kernel,
            grid=tuple(span.grid),
            workgroup_size=tuple(span.workgroup_size),
            bytes_copied=span.bytes,
            counts=journal.Counts(tuple(instructions), *others),
        )


@lru_cache(maxsize=16)
def _recorder(process: int) -> _Recorder:
    return _Recorder()


def record(call: Call, message: abi.Message, payload: bytes) -> bytes:
    config, recorder = call.system.config, _recorder(call.process.number)
    if message.value in _ABOUT_UNITS and len(payload) == ctypes.sizeof(abi.CodeKey):
        return recorder.about_unit(call, message, payload)
    if message.value not in (Entry.FINDING, Entry.SPAN) or not config.journal:
        raise OSError(errno.EINVAL, "no tool wants that")
    try:
        if message.value == Entry.SPAN:
            _append(config, recorder.span(call, message.address, payload))
        else:
            entry = recorder.finding(call, message.address, payload)
            if entry and (entry.lapse != "stopped" or not is_in_death_test(call.process.pid)):
                _append(config, entry)
            word = config.word_finding
            if entry and word and (text := word(entry, call.process.number)):
                return text.encode(errors="replace") + b"\0"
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
            _append(config, journal.EvictionEntry(process.pid, now, is_evicted))

    process.tenant.tell = tell_and_note
