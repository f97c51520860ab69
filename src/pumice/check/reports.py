"""Findings as text, as JSON and as SARIF."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from pumice import __version__
from pumice.binary.names import printable
from pumice.check.findings import KINDS, Finding
from pumice.driver.journal import Event, Frame, HostCall

_ROLES = {
    "race": "the other access",
    "uninitialized": "it was loaded",
    "barrier": "the other thread",
    "host-race": "the work",
    "wait": "the access that is under way",
    "hazard": "the earlier instruction",
    "lane": "it is used",
    "nan": "it is stored",
    "out-of-bounds": "its value is used",
}


def _role(finding: Finding) -> str:
    is_cut = finding.other and finding.other.action == "cut"
    return "the mask was made" if is_cut else _ROLES[finding.kind]


def _frame_text(frame: Frame) -> str:
    if frame.file:
        return f"{frame.function} at {frame.file}:{frame.line}".lstrip()
    name = (frame.function or frame.module or "?") + f"+{frame.offset:#x}" * bool(frame.offset)
    return f"{name} in {frame.module}" if frame.function and frame.module else name


def _thread(event: Event) -> str:
    if event.is_the_hosts or event.is_a_free:
        return "the host"
    if event.is_internal:
        return "a copy or fill by the runtime"
    return f"thread {event.thread} of workgroup {event.workgroup}"


def _stack_lines(stack: Sequence[Frame]) -> Iterator[str]:
    return (f"    {_frame_text(frame)}" for frame in stack)


def _event_lines(event: Event, lead: str) -> Iterator[str]:
    if event.is_internal or event.is_the_hosts:
        yield f"  {lead} {_thread(event)}"
    else:
        site = replace(event, call=HostCall()).site
        yield f"  {lead} {_thread(event)}, in kernel {event.kernel}{f', at {site}' * bool(site)}"
        yield from _stack_lines(event.stack * (len(event.stack) > 1))
        yield from ["  launched by"] * bool(event.call.frames)
    yield from _stack_lines(event.call.frames)


def _lines(finding: Finding) -> Iterator[str]:
    repeats = f" ({finding.count:,} times)" * (finding.count > 1)
    frame = finding.frame
    prefix = f"{frame.file}:{frame.line}: " if frame and frame.file else ""
    yield f"{prefix}{finding.kind}: {finding.message}{repeats}"
    if finding.event:
        yield from _event_lines(finding.event, "by")
    if finding.other and finding.other.frame and finding.other.action != "skip":
        yield from _event_lines(finding.other, f"{_role(finding)}: by")
    if allocation := finding.allocation:
        for title, stack in (("allocated", allocation.stack), ("freed", allocation.freed_stack)):
            if stack:
                yield f"  {title} by"
                yield from _stack_lines(stack)


def as_text(finding: Finding) -> str:
    return "\n".join(map(printable, _lines(finding)))


def _event(event: Event) -> dict[str, Any]:
    frame = event.frame
    return {
        "kernel": event.kernel or None,
        "file": frame and frame.file,
        "line": frame and frame.line,
        "action": event.action,
        "instruction": event.instruction,
        "offset": frame and frame.offset,
        "workgroup": event.workgroup,
        "thread": event.thread,
        "stack": list(map(asdict, event.stack)),
        "host_stack": list(map(asdict, event.call.frames)),
    }


def _json(finding: Finding) -> dict[str, Any]:
    frame, allocation = finding.frame, finding.allocation
    record: dict[str, Any] = {
        "kind": finding.kind,
        "kernel": finding.kernel,
        "file": frame and frame.file,
        "line": frame and frame.line,
        "message": finding.message,
        "count": finding.count,
        "library": finding.library or None,
    }
    if finding.event:
        record |= _event(finding.event) | {"kernel": finding.kernel}
        if (
            finding.kind not in ("barrier", "hazard", "lane", "nan")
            and finding.event.action != "call"
        ):
            record |= {"space": finding.space, "address": finding.address}
    other = finding.other and _event(finding.other)
    return record | {"other": other, "allocation": allocation and asdict(allocation)}


def as_json(findings: Sequence[Finding], suppressed: int, in_libraries: int) -> dict[str, Any]:
    records = list(map(_json, findings))
    return {"findings": records, "suppressed": suppressed, "in_libraries": in_libraries}


def _sarif_text(text: str) -> dict[str, str]:
    """Brackets would make links, and braces placeholders."""
    for plain, escaped in (("\\", "\\\\"), ("[", "\\["), ("]", "\\]"), ("{", "{{"), ("}", "}}")):
        text = text.replace(plain, escaped)
    return {"text": text}


def _sarif_location(frame: Frame | None, role: str = "") -> dict[str, Any]:
    location: dict[str, Any] = {"message": _sarif_text(role)} if role else {}
    if frame and frame.function:
        location["logicalLocations"] = [{"fullyQualifiedName": frame.function, "kind": "function"}]
    if frame and frame.file:
        scheme = "file://" * PurePosixPath(frame.file).is_absolute()
        location["physicalLocation"] = {
            "artifactLocation": {"uri": scheme + quote(frame.file, errors="replace")},
            "region": {"startLine": max(frame.line or 1, 1)},
        }
    return location


def _sarif_result(finding: Finding) -> dict[str, Any]:
    related, stacks = [], []
    if finding.other and finding.other.frame:
        related.append(_sarif_location(finding.other.frame, _role(finding)))
    titled = [("called", each.call.frames) for each in finding.events]
    if allocation := finding.allocation:
        titled += [("allocated", allocation.stack), ("freed", allocation.freed_stack)]
    for title, stack in titled:
        frames = [{"location": _sarif_location(frame)} for frame in stack]
        stacks += [{"message": _sarif_text(title), "frames": frames}] * bool(frames)
    event = finding.event
    by = f", by {_thread(event)} in kernel {event.kernel}" if event and event.kernel else ""
    return {
        "ruleId": finding.kind,
        "ruleIndex": list(KINDS).index(finding.kind),
        "level": "error",
        "message": _sarif_text(finding.message + by),
        "locations": [_sarif_location(finding.frame)],
        "relatedLocations": related,
        "stacks": stacks,
        "occurrenceCount": finding.count,
    }


def as_sarif(findings: Sequence[Finding]) -> dict[str, Any]:
    rules = [{"id": kind, "shortDescription": {"text": text}} for kind, text in KINDS.items()]
    driver = {"name": "pumice check", "version": __version__, "rules": rules}
    results = list(map(_sarif_result, findings))
    return {"version": "2.1.0", "runs": [{"tool": {"driver": driver}, "results": results}]}
