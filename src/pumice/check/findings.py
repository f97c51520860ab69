"""The journal's entries as findings: worded, placed in the user's own source, and folded."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from pumice.driver.explain.stacks import Place

KINDS = {
    "out-of-bounds": "An access outside its allocation, LDS or private memory.",
    "use-after-free": "An access to memory that has been freed.",
    "host-pointer": "An access to host memory that the GPU has not mapped.",
    "uninitialized": "A use of a value that was never written.",
    "race": "Two accesses that nothing orders, of which one changes the memory.",
    "barrier": "A barrier that not all threads of a workgroup reach together.",
    "leak": "Device memory that was never freed.",
    "unchecked": "Work on the GPU that could not be checked.",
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
_SYSTEM_HEADER = re.compile(r"/(include/(hip|c\+\+)|lib/clang/[^/]+/include|compiler/include)/")
_HIP_HEADER = re.compile(r"/include/hip/")
_RUNTIME = re.compile(r"lib(amdhip64|amdocl64|hsa-runtime64|OpenCL|hiprtc)\b")
_ALLOCATOR = re.compile(
    r"hip\w*([mM]alloc|MemAlloc|MemCreate|MemMap|Array\w*Create)"
    r"|cl(CreateBuffer|CreateImage|SVMAlloc|Enqueue|SetKernelArg)"
)
_NOUNS = {"load": "load", "store": "store", "atomic": "atomic update"}
_USES = {
    "branch": "decides a branch",
    "address": "decides an address",
    "store": "goes into a value that is stored to global memory",
    "atomic": "is updated by an atomic",
}


@dataclass(frozen=True)
class Act:
    """What one thread did."""

    deed: str
    kernel: str
    is_internal: bool
    stack: tuple[Place, ...]
    instruction: str
    queue: int
    workgroup: tuple[int, ...]
    thread: tuple[int, ...]

    @property
    def place(self) -> Place | None:
        """The innermost that is not in one of HIP's or the compiler's headers."""
        own = (each for each in self.stack if each.file and not _SYSTEM_HEADER.search(each.file))
        return next(own, self.stack[0] if self.stack else None)

    @property
    def where(self) -> str:
        place = self.place
        if place and place.file:
            return f"{place.file}:{place.line}"
        return f"{place.function}+{place.offset:#x} ({self.instruction})" if place else ""

    @property
    def who(self) -> str:
        if self.is_internal:
            return "a copy or fill by the runtime"
        return f"thread {self.thread} of workgroup {self.workgroup}"


@dataclass(frozen=True)
class Allocation:
    address: int
    size: int
    stack: tuple[Place, ...]
    freed_stack: tuple[Place, ...]


@dataclass
class Finding:
    kind: str
    message: str
    space: str
    address: int
    act: Act | None
    other: Act | None
    allocation: Allocation | None
    count: int = field(compare=False)

    @property
    def kernel(self) -> str | None:
        return self.act.kernel if self.act else None

    @property
    def place(self) -> Place | None:
        """A leak is where the program allocated it."""
        if self.act or not self.allocation:
            return self.act.place if self.act else None
        stack = self.allocation.stack
        own = (each for each in stack if each.file and not _SYSTEM_HEADER.search(each.file))
        return next(own, None)

    @property
    def key(self) -> tuple[Any, ...]:
        """Findings that agree in this are repeats."""
        if not self.act:
            return self.kind, self.allocation.stack if self.allocation else self.message
        acts = [self.act, *[self.other] * (self.kind == "race")]
        return self.kind, self.space, *sorted((each.kernel, each.where) for each in acts if each)


def _act(entry: dict[str, Any] | None) -> Act | None:
    if entry is None:
        return None
    tuples: dict[str, Any] = {each: tuple(entry[each]) for each in ("workgroup", "thread")}
    tuples["stack"] = tuple(Place(*each) for each in entry["stack"])
    return Act(**entry | tuples)


def _host_stack(rows: list[list[Any]], call: str) -> tuple[Place, ...]:
    """Of the runtime's own frames only the outermost says anything: it is the call into it."""
    places = [Place(*row) for row in rows]
    inside = [n for n, place in enumerate(places) if _RUNTIME.match(place.module)]
    places = places[inside[-1] if inside else 0 :]
    if call:
        module = places.pop(0).module if inside else "libamdhip64.so"
        places.insert(0, Place(call, None, None, module, 0))
    places = [each for each in places if not _HIP_HEADER.search(each.file or "")]
    mains = [n for n, place in enumerate(places) if place.function == "main"]
    return tuple(places[: mains[0] + 1] if mains else places)


def _bytes(count: int) -> str:
    return f"{count:,} byte{'s' * (count != 1)}"


def _location(entry: dict[str, Any]) -> str:
    offset, extent = entry["address"] - entry["base"], entry["extent"]
    if entry["space"] != "global":
        offset -= (offset >= 1 << 31) << 32
        space = entry["space"].replace("lds", "LDS")
        return f"at offset {offset:,} of {_bytes(extent)} of {space}"
    if entry["is_device_heap"]:
        return "in the device's heap, outside all blocks that malloc has given and that are in use"
    if not extent:
        return f"at address {entry['address']:#x}"
    what = f"the variable {entry['variable']}" if "variable" in entry else "an allocation"
    what += f" of {_bytes(extent)}"
    if offset < 0:
        return f"{_bytes(-offset)} before {what}"
    if offset >= extent:
        distance = _bytes(offset - extent) if offset > extent else "just"
        return f"{distance} past the end of {what}"
    return f"at offset {offset:,} of {what}"


def _message(entry: dict[str, Any], act: Act | None, other: Act | None) -> str:
    kind, location = entry["kind"], _location(entry)
    if kind == "unchecked":
        return f"{entry['program']} {_LAPSES[entry['lapse']]}"
    if not act:
        return f"an allocation of {_bytes(entry['extent'])} was never freed"
    if kind == "uninitialized":
        return f"a value that was never written, {location}, {_USES[act.deed]}"
    if kind == "barrier" and other:
        absence = {"skip": "is inactive there", "end": "has ended", "wait": "waits at another"}
        return f"a barrier is reached while thread {other.thread} {absence[other.deed]}"
    access = (
        f"{_NOUNS[act.deed]} of {_bytes(entry['size'])}{',' * location[0].isdigit()} {location}"
    )
    if kind == "race" and other:
        rival = "another wave" if other.workgroup == act.workgroup else "another workgroup"
        rival = rival if entry["is_same_launch"] else "an unordered stream"
        article = "an" if other.deed == "atomic" else "a"
        return f"{access} races with {article} {_NOUNS[other.deed]} in {rival}"
    endings = {
        "use-after-free": " that was freed",
        "host-pointer": ", which is host memory that the GPU has not mapped",
    }
    return access + endings.get(kind, "")


def _finding(entry: dict[str, Any]) -> Finding:
    act, other, allocation = _act(entry["act"]), _act(entry["other"]), None
    if entry["space"] == "global" and entry["extent"]:
        stacks = (_host_stack(entry[each], entry[f"{each}_by"]) for each in ("made", "freed"))
        allocation = Allocation(entry["base"], entry["extent"], *stacks)
    message = _message(entry, act, other)
    return Finding(
        entry["kind"],
        message,
        entry["space"],
        entry["address"],
        act,
        other,
        allocation,
        entry["count"],
    )


def _is_the_runtimes(finding: Finding) -> bool:
    """The runtime keeps memory of its own to the end, which no call to allocate has asked for."""
    if finding.kind != "leak" or not finding.allocation or not finding.allocation.stack:
        return False
    call = finding.allocation.stack[0]
    return bool(_RUNTIME.match(call.module)) and not _ALLOCATOR.match(call.function)


def _is_lower(act: Act | None, other: Act | None) -> bool:
    if not act or not other or act.workgroup != other.workgroup:
        return False
    return act.thread[::-1] < other.thread[::-1]


def fold(entries: Iterable[dict[str, Any]]) -> list[Finding]:
    """In the order in which each first came, and each for the lowest thread that it names."""
    folded: dict[tuple[Any, ...], Finding] = {}
    for finding in map(_finding, entries):
        if not _is_the_runtimes(finding):
            first = folded.setdefault(finding.key, finding)
            count = first.count + finding.count * (first is not finding)
            kept = folded[finding.key] = finding if _is_lower(finding.act, first.act) else first
            kept.count = count
    return list(folded.values())
