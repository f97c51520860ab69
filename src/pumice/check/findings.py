"""The journal's entries as findings: worded, placed in the user's own source, and folded."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import filterfalse
from typing import Any

from pumice.check.wave_messages import MESSAGES, USES, register_name
from pumice.driver.journal import Event, FindingEntry, Frame, HostCall

KINDS = {
    "out-of-bounds": "An access outside its allocation, LDS or private memory.",
    "use-after-free": "An access to memory that has been freed.",
    "host-pointer": "An access to host memory that the GPU has not mapped.",
    "uninitialized": "A use of a value that was never written.",
    "race": "Two accesses that nothing orders, of which one changes the memory.",
    "barrier": "A barrier that not all threads of a workgroup reach together.",
    "leak": "Device memory that was never freed.",
    "unchecked": "Work on the GPU that could not be checked.",
    "wait": "A use of a register or of LDS before the wait that covers its access.",
    "hazard": "Two instructions with too few wait states between them.",
    "lane": "A use of an inactive lane's value, or of a mask that has lost its upper lanes.",
    "nan": "The instruction that makes a NaN or an infinity which reaches memory.",
}
_LAPSES = {
    "unfinished": "exited while the GPU was still at work; make it wait for its kernels",
    "stopped": "had a kernel that trapped or faulted, which ended the work of its queue",
    "no_tool": (
        "launched kernels, but its runtime did not load Pumice as an HSA tool, so its allocations "
        "and waits are unknown; try it with no profiler, or with HSA_TOOLS_DISABLE_REGISTER=1"
    ),
    "pool": (
        "has a stream-ordered pool whose blocks cannot be told apart; "
        "do not let it change DEBUG_HIP_MEM_POOL_VMHEAP"
    ),
}
_HIP_HEADER = re.compile(r"/include/hip/|pumice/blocks\.h$")
_RUNTIME = re.compile(r"lib(amdhip64|amdocl64|hsa-runtime64|OpenCL|hiprtc)\b")
_ALLOCATOR = re.compile(
    r"hip\w*([mM]alloc|MemAlloc|MemCreate|MemMap|Array\w*Create)"
    r"|cl(CreateBuffer|CreateImage|SVMAlloc|Enqueue|SetKernelArg)"
)
_NOUNS = {"load": "load", "store": "store", "atomic": "atomic update"}


@dataclass(frozen=True)
class Allocation:
    address: int
    size: int
    stack: tuple[Frame, ...]
    freed_stack: tuple[Frame, ...]


@dataclass(frozen=True)
class Finding(FindingEntry):
    """An entry with its wording. Once folded, its count is that of all its repeats."""

    message: str
    allocation: Allocation | None

    @property
    def events(self) -> list[Event]:
        return [each for each in (self.event, self.other) if each]

    @property
    def kernel(self) -> str | None:
        return self.event.kernel if self.event else None

    @property
    def frame(self) -> Frame | None:
        """A leak is where the program allocated it."""
        if self.event or not self.allocation:
            return self.event.frame if self.event else None
        return next((each for each in self.allocation.stack if each.is_the_users), None)

    @property
    def key(self) -> tuple[Any, ...]:
        """Findings that agree in this are repeats."""
        if not self.event:
            return self.kind, self.allocation.stack if self.allocation else self.message
        events = [self.event, *[self.other] * (self.kind == "race")]
        return self.kind, self.space, *sorted((each.kernel, each.site) for each in events if each)


def _host_stack(call: HostCall) -> tuple[Frame, ...]:
    """Of the runtime's own frames only the outermost says anything: it is the call into it."""
    frames = list(call.stack)
    inside = [n for n, frame in enumerate(frames) if _RUNTIME.match(frame.module)]
    frames = frames[inside[-1] if inside else 0 :]
    if call.name:
        module = frames.pop(0).module if inside else "libamdhip64.so"
        frames.insert(0, Frame(call.name, None, None, module, 0))
    frames = [each for each in frames if not _HIP_HEADER.search(each.file or "")]
    mains = [n for n, frame in enumerate(frames) if frame.function == "main"]
    return tuple(frames[: mains[0] + 1] if mains else frames)


def _bytes(count: int) -> str:
    return f"{count:,} byte{'s' * (count != 1)}"


def _location(entry: FindingEntry) -> str:
    offset, extent = entry.address - entry.area.base, entry.area.size
    if entry.space == "register" and extent:
        return f"at offset {offset:,} of a private array in registers of at most {_bytes(extent)}"
    if entry.space == "register":
        return f"in {register_name(entry.address)}"
    if entry.space != "global":
        offset -= (offset >= 1 << 31) << 32
    if entry.space != "global" and entry.area.variable is None:
        space = entry.space.replace("lds", "LDS")
        return f"at offset {offset:,} of {_bytes(extent)} of {space}"
    if entry.area.is_device_heap:
        return "in the device's heap, outside all blocks that malloc has given and that are in use"
    if not extent:
        return f"at address {entry.address:#x}"
    what = "an allocation" if entry.area.variable is None else f"the variable {entry.area.variable}"
    what += f" of {_bytes(extent)}"
    if offset < 0:
        return f"{_bytes(-offset)} before {what}"
    if offset >= extent:
        distance = _bytes(offset - extent) if offset > extent else "just"
        return f"{distance} past the end of {what}"
    return f"at offset {offset:,} of {what}"


def _message(entry: FindingEntry) -> str:
    kind, event, other, location = entry.kind, entry.event, entry.other, _location(entry)
    if kind == "unchecked":
        return f"{entry.program} {_LAPSES[entry.lapse]}"
    if not event:
        return f"an allocation of {_bytes(entry.area.size)} was never freed"
    if kind in MESSAGES and other:
        return MESSAGES[kind](entry, event, other)
    if kind == "uninitialized":
        return f"a value that was never written, {location}, {USES[event.action]}"
    if kind == "barrier" and other:
        absence = {"skip": "is inactive there", "end": "has ended", "wait": "waits at another"}
        return f"a barrier is reached while thread {other.thread} {absence[other.action]}"
    comma = "," * location[0].isdigit()
    access = f"{_NOUNS[event.action]} of {_bytes(entry.size)}{comma} {location}"
    if kind == "race" and other:
        rival = "another wave" if other.workgroup == event.workgroup else "another workgroup"
        rival = rival if entry.is_same_launch else "an unordered stream"
        article = "an" if other.action == "atomic" else "a"
        return f"{access} races with {article} {_NOUNS[other.action]} in {rival}"
    endings = {
        "use-after-free": " that was freed",
        "host-pointer": ", which is host memory that the GPU has not mapped",
    }
    return access + endings.get(kind, "")


def _finding(entry: FindingEntry) -> Finding:
    area, allocation = entry.area, None
    if entry.space == "global" and area.size:
        stacks = map(_host_stack, (area.made, area.freed))
        allocation = Allocation(area.base, area.size, *stacks)
    return Finding(**vars(entry), message=_message(entry), allocation=allocation)


def _is_the_runtimes(finding: Finding) -> bool:
    """The runtime keeps memory of its own to the end, which no call to allocate has asked for."""
    if finding.kind != "leak" or not finding.allocation or not finding.allocation.stack:
        return False
    call = finding.allocation.stack[0]
    return bool(_RUNTIME.match(call.module)) and not _ALLOCATOR.match(call.function)


def _is_lower(event: Event | None, other: Event | None) -> bool:
    if not event or not other or event.workgroup != other.workgroup:
        return False
    return event.thread[::-1] < other.thread[::-1]


def fold(entries: Iterable[FindingEntry]) -> list[Finding]:
    """In the order in which each first came, and each for the lowest thread that it names."""
    folded: dict[tuple[Any, ...], Finding] = {}
    for finding in filterfalse(_is_the_runtimes, map(_finding, entries)):
        if first := folded.get(finding.key):
            kept = finding if _is_lower(finding.event, first.event) else first
            finding = replace(kept, count=first.count + finding.count)
        folded[finding.key] = finding
    return list(folded.values())
