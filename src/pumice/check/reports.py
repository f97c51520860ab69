"""Findings as text, as JSON and as SARIF."""

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from pumice import __version__
from pumice.binary.names import printable
from pumice.check.findings import KINDS, Act, Finding
from pumice.driver.explain.stacks import Place

_ROLES = {
    "race": "the other access",
    "uninitialized": "it was loaded",
    "barrier": "the other thread",
}


def _frame(place: Place) -> str:
    if place.file:
        return f"{place.function or '?'} at {place.file}:{place.line}"
    name = (place.function or place.module or "?") + f"+{place.offset:#x}" * bool(place.offset)
    return f"{name} in {place.module}" if place.function and place.module else name


def _act_lines(act: Act, lead: str) -> Iterator[str]:
    if act.is_internal:
        yield f"  {lead} {act.who}"
        return
    yield f"  {lead} {act.who}, in kernel {act.kernel}" + f", at {act.where}" * bool(act.where)
    if len(act.stack) > 1:
        yield from (f"    {_frame(place)}" for place in act.stack)


def _lines(finding: Finding) -> Iterator[str]:
    repeats = f" ({finding.count:,} times)" * (finding.count > 1)
    place = finding.place
    prefix = f"{place.file}:{place.line}: " if place and place.file else ""
    yield f"{prefix}{finding.kind}: {finding.message}{repeats}"
    if finding.act:
        yield from _act_lines(finding.act, "by")
    if finding.other and finding.other.stack and finding.other.deed != "skip":
        yield from _act_lines(finding.other, f"{_ROLES[finding.kind]}: by")
    if allocation := finding.allocation:
        for title, stack in (("allocated", allocation.stack), ("freed", allocation.freed_stack)):
            if stack:
                yield f"  {title} by"
                yield from (f"    {_frame(place)}" for place in stack)


def as_text(finding: Finding) -> str:
    return "\n".join(map(printable, _lines(finding)))


def _stack(stack: Sequence[Place]) -> list[dict[str, Any]]:
    return [place._asdict() for place in stack]


def _act(act: Act) -> dict[str, Any]:
    place = act.place
    return {
        "kernel": act.kernel,
        "file": place and place.file,
        "line": place and place.line,
        "action": act.deed,
        "instruction": act.instruction,
        "offset": place and place.offset,
        "workgroup": act.workgroup,
        "thread": act.thread,
        "stack": _stack(act.stack),
    }


def _json(finding: Finding) -> dict[str, Any]:
    place, allocation = finding.place, finding.allocation
    return {
        "kind": finding.kind,
        "kernel": finding.kernel,
        "file": place and place.file,
        "line": place and place.line,
        "message": finding.message,
        "count": finding.count,
        **(_act(finding.act) if finding.act else {}),
        **(
            {"space": finding.space, "address": finding.address}
            if finding.act and finding.kind != "barrier"
            else {}
        ),
        "other": finding.other and _act(finding.other),
        "allocation": allocation
        and {
            "address": allocation.address,
            "size": allocation.size,
            "stack": _stack(allocation.stack),
            "freed_stack": _stack(allocation.freed_stack),
        },
    }


def as_json(findings: Sequence[Finding], suppressed: int) -> dict[str, Any]:
    return {"findings": list(map(_json, findings)), "suppressed": suppressed}


def _sarif_text(text: str) -> dict[str, str]:
    """Brackets would make links, and braces placeholders."""
    for plain, escaped in (("\\", "\\\\"), ("[", "\\["), ("]", "\\]"), ("{", "{{"), ("}", "}}")):
        text = text.replace(plain, escaped)
    return {"text": text}


def _sarif_location(place: Place | None, role: str = "") -> dict[str, Any]:
    location: dict[str, Any] = {"message": _sarif_text(role)} if role else {}
    if place and place.function:
        location["logicalLocations"] = [{"fullyQualifiedName": place.function, "kind": "function"}]
    if place and place.file:
        scheme = "file://" * PurePosixPath(place.file).is_absolute()
        location["physicalLocation"] = {
            "artifactLocation": {"uri": scheme + quote(place.file, errors="replace")},
            "region": {"startLine": max(place.line or 1, 1)},
        }
    return location


def _sarif_result(finding: Finding) -> dict[str, Any]:
    related, stacks = [], []
    if finding.other and finding.other.place:
        related.append(_sarif_location(finding.other.place, _ROLES[finding.kind]))
    if allocation := finding.allocation:
        for title, stack in (("allocated", allocation.stack), ("freed", allocation.freed_stack)):
            frames = [{"location": _sarif_location(place)} for place in stack]
            stacks += [{"message": _sarif_text(title), "frames": frames}] * bool(frames)
    who = f", by {finding.act.who} in kernel {finding.act.kernel}" if finding.act else ""
    return {
        "ruleId": finding.kind,
        "ruleIndex": list(KINDS).index(finding.kind),
        "level": "error",
        "message": _sarif_text(finding.message + who),
        "locations": [_sarif_location(finding.place)],
        "relatedLocations": related,
        "stacks": stacks,
        "occurrenceCount": finding.count,
    }


def as_sarif(findings: Sequence[Finding]) -> dict[str, Any]:
    rules = [{"id": kind, "shortDescription": {"text": text}} for kind, text in KINDS.items()]
    driver = {"name": "pumice check", "version": __version__, "rules": rules}
    results = list(map(_sarif_result, findings))
    return {"version": "2.1.0", "runs": [{"tool": {"driver": driver}, "results": results}]}
