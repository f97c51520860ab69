"""The wording of each finding."""

from pumice.check.wave_messages import MESSAGES, USES, register_name
from pumice.driver.journal import Event, FindingEntry

_LAPSES = {
    "unfinished": "exited while the GPU was still at work; make it wait for its kernels",
    "stopped": "had a kernel that trapped or faulted, which ended the work of its queue",
    "no_tool": (
        "launched kernels, but its runtime did not load Pumice as an HSA tool, so its allocations "
        "and waits are unknown; if that is ROCr, try it with no profiler, or with "
        "HSA_TOOLS_DISABLE_REGISTER=1"
    ),
    "pool": (
        "has a stream-ordered pool whose blocks cannot be told apart; "
        "do not let it change DEBUG_HIP_MEM_POOL_VMHEAP"
    ),
}
_NOUNS = {"load": "load", "store": "store", "atomic": "atomic update"}
_CAUSES = {
    "no_release": ", which no release fence covers before the flag is set",
    "no_acquire": ", and follows no acquire fence after the flag is seen",
    "narrow_scope": ", which the scope of one of them does not include",
    "non_coherent": ", in memory that is not coherent between them",
    "wrapped_index": ", as when an index overflows 32 bits",
}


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


def _access(entry: FindingEntry, event: Event) -> str:
    location = _location(entry)
    return f"{_NOUNS[event.action]} of {_bytes(entry.size)}{',' * location[0].isdigit()} {location}"


def _with_article(event: Event) -> str:
    return f"{'an' if event.action == 'atomic' else 'a'} {_NOUNS[event.action]}"


def _race(entry: FindingEntry, event: Event, other: Event) -> str:
    if entry.cause == "lost_update":
        return f"{_access(entry, event)} loses the updates of other lanes of its wave"
    if event.is_a_free:
        access = f"{_with_article(other)} {_location(entry)}"
        return f"{event.call.name} gives a block back, and nothing orders {access} before that"
    if other.is_the_hosts:
        rival = "by the host"
    elif entry.cause == "lanes":
        rival = "of another value by another lane of its wave"
    elif not entry.is_same_launch:
        rival = "in an unordered stream"
    else:
        rival = "in another wave" if other.workgroup == event.workgroup else "in another workgroup"
    cause = _CAUSES.get(entry.cause, "")
    return f"{_access(entry, event)} races with {_with_article(other)} {rival}{cause}"


def _host_race(entry: FindingEntry, event: Event, other: Event | None) -> str:
    if entry.cause == "dead_source":
        return "a graph is launched when the host's memory for one of its copies is gone"
    access = f"the host {'reads' if event.action == 'load' else 'writes'}"
    if not other:
        return f"{access} device memory: {_location(entry)}"
    work = "a copy or fill" if other.is_internal else "a kernel"
    verb = "reads" if other.action == "load" else "writes"
    return f"{access} memory that {work} {verb}, with no wait between: {_location(entry)}"


def _api(entry: FindingEntry, event: Event) -> str:
    match entry.cause:
        case "failed_launch":
            return f"a launch failed with {entry.error}, and hipGetLastError never reported that"
        case "failed_call":
            return f"{event.call.name} failed with {entry.error}, and the program never looked"
        case "wrapped_grid":
            return "a launch has 2^32 threads or more along one axis, so most of them do not run"
        case "dropped_atomic":
            return f"{event.instruction} goes to fine-grained memory, where the card drops it"
        case "deep_stack":
            limit = _bytes(entry.area.size)
            return f"the stack grows past its limit of {limit}; raise hipLimitStackSize"
    return (
        f"{event.instruction} {_location(entry)} drops the low bits of its address, which is not "
        "aligned"
    )


def message(entry: FindingEntry) -> str:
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
    if kind == "race" and other:
        return _race(entry, event, other)
    if kind == "host-race":
        return _host_race(entry, event, other)
    if kind == "api":
        return _api(entry, event)
    endings = {
        "use-after-free": " that was freed",
        "host-pointer": ", which is host memory that the GPU has not mapped",
    }
    return _access(entry, event) + endings.get(kind, "") + _CAUSES.get(entry.cause, "")
