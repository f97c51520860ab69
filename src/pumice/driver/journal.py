"""The journal's entries, which the driver writes and the tools read, a line of JSON each.

Their addresses are resolved already, since a process is often gone by the time that they are read.
"""

import json
import re
from dataclasses import dataclass
from typing import Any, get_args

from pumice.binary.lines import Origin, origin_of

_RUNTIME = re.compile(r"lib(amdhip64|amdocl64|hsa-runtime64|OpenCL|hiprtc)\b")
_LIBRARY = re.compile(
    r"lib((roc|hip)(blas(lt)?|solver|sparse(lt)?|fft|rand|tensor|alution|shmem)|MIOpen|rccl)\b"
)
# What stands between the program's line and a call.
_PLUMBING = re.compile(r"/include/hip/|pumice/blocks\.h$|__device_stub__")


@dataclass(frozen=True)
class Frame:
    function: str
    file: str | None
    line: int | None
    module: str  # the host's file; nothing for a kernel
    offset: int  # from the function's start, or if that is unknown from the module's

    @property
    def is_the_users(self) -> bool:
        return origin_of(self.file) is Origin.USER

    @property
    def is_the_runtimes(self) -> bool:
        return bool(_RUNTIME.match(self.module))


@dataclass(frozen=True)
class HostCall:
    name: str = ""  # if the stack does not show it
    stack: tuple[Frame, ...] = ()

    @property
    def frames(self) -> tuple[Frame, ...]:
        """Of the runtime's own frames only the outermost says anything: it is the call into it."""
        frames = list(self.stack)
        inside = [n for n, frame in enumerate(frames) if frame.is_the_runtimes]
        frames = frames[inside[-1] if inside else 0 :]
        if self.name:
            module = frames.pop(0).module if inside else "libamdhip64.so"
            frames.insert(0, Frame(self.name, None, None, module, 0))
        frames = [e for e in frames if not _PLUMBING.search(f"{e.function} {e.file or ''}")]
        mains = [n for n, frame in enumerate(frames) if frame.function == "main"]
        return tuple(frames[: mains[0] + 1] if mains else frames)

    @property
    def library(self) -> str:
        """The vendor's library that has made the call, if one has."""
        caller = next((each for each in self.frames if not each.is_the_runtimes), None)
        return library_of(caller.module) if caller else ""


@dataclass(frozen=True)
class Event:
    """What one thread did, or with no kernel what the host did."""

    action: str
    kernel: str
    is_internal: bool
    stack: tuple[Frame, ...]
    instruction: str
    workgroup: tuple[int, ...]
    thread: tuple[int, ...]
    call: HostCall = HostCall()  # for a kernel its launch, if the kernel is not the user's own
    library: str = ""  # the vendor's, whose kernel or call it is

    @property
    def is_the_hosts(self) -> bool:
        return not self.kernel

    @property
    def is_a_free(self) -> bool:
        """The checker fills a pool's block as it is freed, to see what races with that."""
        return self.is_internal and self.call.name.startswith("hipFree")

    @property
    def frame(self) -> Frame | None:
        """The innermost of the user's, or else of a library's, or else of all."""
        callers = (
            e for e in self.call.frames if not e.is_the_runtimes and not library_of(e.module)
        )
        frames = (*(() if self.is_internal else self.stack), *callers, *self.stack)
        return min(frames, key=lambda each: origin_of(each.file), default=None)

    @property
    def site(self) -> str:
        frame = self.frame
        if not frame or frame.file:
            return f"{frame.file}:{frame.line}" if frame else ""
        instruction = f" ({self.instruction})" * (not frame.module)
        return f"{frame.function or frame.module}+{frame.offset:#x}{instruction}"


def library_of(module: str) -> str:
    return found[1] if (found := _LIBRARY.match(module)) else ""


@dataclass(frozen=True)
class Area:
    """The allocation, variable, LDS or scratch that an access was in or near."""

    base: int
    size: int
    made: HostCall
    freed: HostCall
    is_device_heap: bool
    variable: str | None


@dataclass(frozen=True)
class FindingEntry:
    kind: str
    space: str
    address: int
    size: int
    is_same_launch: bool
    event: Event | None
    other: Event | None
    area: Area
    lapse: str  # why work went unchecked, if that is the kind
    program: str  # and whose it was
    count: int
    mark: int
    cause: str  # which of its kind's mistakes it is
    error: str  # that a call has failed with


@dataclass(frozen=True)
class FaultEntry:
    """A fault, a trap, or something that Pumice lacks, for a test runner."""

    text: str
    is_own_failure: bool
    pid: int
    mark: int


@dataclass(frozen=True)
class Counts:
    instructions: tuple[int, ...]  # by class
    active_lanes: int
    lanes: int
    bytes_loaded: int
    bytes_stored: int
    lds_bytes_loaded: int
    lds_bytes_stored: int
    bank_conflicts: int
    waves: int


@dataclass(frozen=True)
class SpanEntry:
    """A launch or a copy. Times are in nanoseconds."""

    pid: int
    gpu: int
    target: str
    queue: int
    start: int
    end: int
    kernel: str  # nothing for a copy engine's work
    is_internal: bool  # unless the kernel is the program's own
    grid: tuple[int, ...]
    workgroup_size: tuple[int, ...]
    bytes_copied: int
    counts: Counts


@dataclass(frozen=True)
class EvictionEntry:
    pid: int
    time: int
    is_evicted: bool  # or else restored


Entry = FindingEntry | FaultEntry | SpanEntry | EvictionEntry
_TYPES = {each.__name__: each for each in (*get_args(Entry), Frame, Event, HostCall, Area, Counts)}


def encode(entry: Entry) -> bytes:
    text = json.dumps(entry, default=lambda each: {"type": type(each).__name__, **vars(each)})
    return text.encode() + b"\n"


def decode(line: bytes) -> Entry:
    entry: Entry = json.loads(line, object_hook=_build)
    return entry


def _build(fields: dict[str, Any]) -> object:
    make: Any = _TYPES[fields.pop("type")]
    return make(*(tuple(each) if isinstance(each, list) else each for each in fields.values()))
