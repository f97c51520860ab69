"""The journal's entries as findings: worded, placed in the user's own source, and folded."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import filterfalse
from typing import Any

from pumice.check.messages import message
from pumice.driver.journal import Event, FindingEntry, Frame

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
    "host-race": "The host touches device memory, or memory that work on the GPU may still use.",
    "api": "A failure that the program never looked at, or a misuse that a card does not report.",
}
_ALLOCATOR = re.compile(
    r"hip\w*([mM]alloc|MemAlloc|MemCreate|MemMap|Array\w*Create)"
    r"|cl(CreateBuffer|CreateImage|SVMAlloc|Enqueue|SetKernelArg)"
)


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
        return next((each.kernel for each in self.events if each.kernel), None)

    @property
    def frame(self) -> Frame | None:
        """A leak is where the program allocated it."""
        if self.event or not self.allocation:
            return self.event.frame if self.event else None
        return next((each for each in self.allocation.stack if each.is_the_users), None)

    @property
    def library(self) -> str:
        """The vendor's library that it lies wholly within, if any. What concerns the program's own
        memory or its streams is the program's, whoever wrote the kernel."""
        if not self.event or not all(each.library for each in self.events):
            return ""
        if self.kind == "race":
            is_its_own = self.is_same_launch or len({each.call.stack for each in self.events}) == 1
            is_its_own |= bool(self.area.made.library)
        elif self.kind in ("out-of-bounds", "uninitialized") and self.space == "global":
            is_its_own = bool(self.area.made.library or self.area.variable)
        else:
            is_its_own = self.kind not in ("use-after-free", "host-pointer")
        return self.event.library if is_its_own else ""

    @property
    def key(self) -> tuple[Any, ...]:
        """Findings that agree in this are repeats."""
        if not self.event:
            return self.kind, self.allocation.stack if self.allocation else self.message
        has_two_sides = self.kind == "race" and self.other and not self.other.is_the_hosts
        events = self.events if has_two_sides else [self.event]
        places = sorted((each.kernel, each.site) for each in events)
        return self.kind, self.space, self.error, bool(self.library), *places


def _finding(entry: FindingEntry) -> Finding:
    """A race with a copy or a fill is put at that, which is the likelier to be on the wrong
    stream."""
    event, other = entry.event, entry.other
    if entry.kind == "race" and event and other and other.is_internal and not event.is_a_free:
        entry = replace(entry, event=other, other=event)
    area, allocation = entry.area, None
    if entry.space == "global" and area.size:
        allocation = Allocation(area.base, area.size, area.made.frames, area.freed.frames)
    return Finding(**vars(entry), message=message(entry), allocation=allocation)


def _is_the_runtimes(finding: Finding) -> bool:
    """The runtime keeps memory of its own to the end, which no call to allocate has asked for."""
    if finding.kind != "leak" or not finding.allocation or not finding.allocation.stack:
        return False
    call = finding.allocation.stack[0]
    return call.is_the_runtimes and not _ALLOCATOR.match(call.function)


def _is_lower(event: Event | None, other: Event | None) -> bool:
    if not event or not other or event.workgroup != other.workgroup:
        return False
    return event.thread[::-1] < other.thread[::-1]


def fold(entries: Iterable[FindingEntry]) -> list[Finding]:
    """In the order in which each first came, and each for the lowest thread that it names.

    An entry with a count of -1 takes an earlier one back.
    """
    folded: dict[tuple[Any, ...], Finding] = {}
    for finding in filterfalse(_is_the_runtimes, map(_finding, entries)):
        if first := folded.get(finding.key):
            kept = finding if _is_lower(finding.event, first.event) else first
            finding = replace(kept, count=first.count + finding.count)
        folded[finding.key] = finding
    return [each for each in folded.values() if each.count > 0]
