"""A diagnosis as text, and as JSON."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pumice.doctor.causes import Certainty, Finding
from pumice.doctor.failures import Failure

if TYPE_CHECKING:  # reading a log needs none of these
    from pumice.doctor.host import Note
    from pumice.doctor.program import Diagnosis
    from pumice.doctor.trial import Trial

_WIDTH = 100
_MARKS = {Certainty.POSSIBLE: "?", Certainty.LIKELY: "!", Certainty.CERTAIN: "!"}


def _unexplained(findings: Sequence[Finding], failure: Failure | None) -> Failure | None:
    return failure if all(each.certainty < Certainty.LIKELY for each in findings) else None


def causes_json(findings: Sequence[Finding], failure: Failure | None) -> dict[str, Any]:
    causes = [
        {
            "id": each.cause.id,
            "certainty": each.certainty.name.lower(),
            "summary": each.cause.summary,
            "evidence": list(each.evidence),
            "fix": each.cause.fix,
            "check": each.cause.check,
        }
        for each in findings
    ]
    if not (failure := _unexplained(findings, failure)):
        return {"causes": causes}
    first = {"layer": failure.layer.name, "line": failure.line, "next": failure.layer.command}
    return {"causes": causes, "first_failure": first}


def layers_json(layers: Mapping[str, Sequence["Note"]]) -> dict[str, Any]:
    seen = {
        name: [{"text": note.text, "cause": note.cause or None} for note in notes]
        for name, notes in layers.items()
    }
    return {"layers": seen}


def _trial_json(trial: "Trial") -> dict[str, Any]:
    return {"passed": trial.passed, "status": trial.status, "last_lines": trial.last_lines}


def runs_json(diagnosis: "Diagnosis") -> dict[str, Any]:
    software = diagnosis.on_software
    return {
        "fault": diagnosis.fault,
        "verdict": diagnosis.verdict,
        "on_machine": _trial_json(diagnosis.on_machine),
        "on_software": software
        and _trial_json(software) | {"target": software.target, "dispatches": software.dispatches},
    }


def layers_text(layers: Mapping[str, Sequence["Note"]]) -> Iterator[str]:
    for name, notes in layers.items():
        for index, note in enumerate(notes):
            mark = _MARKS[note.certainty] if note.cause else " "
            yield f"{'' if index else name:<12}{mark} {note.text}"
    yield ""


def runs_text(diagnosis: "Diagnosis") -> Iterator[str]:
    for trial in filter(None, (diagnosis.on_machine, diagnosis.on_software)):
        place = f"a software {trial.target}" if trial.target else "this machine"
        yield f"On {place} it {trial.ending}."
        if not trial.passed:
            yield from (f"    | {line}" for line in trial.last_lines)
    yield from textwrap.wrap(diagnosis.verdict, _WIDTH)
    yield ""


def _paragraph(label: str, text: str) -> list[str]:
    first = f"   {label:<10}"
    return textwrap.wrap(
        text,
        _WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_on_hyphens=False,
    )


def causes_text(
    findings: Sequence[Finding], failure: Failure | None, subject: str
) -> Iterator[str]:
    if not findings:
        yield f"No known cause fits {subject}."
    elif len(findings) > 1:
        yield f"{len(findings)} causes fit {subject}, the best first. The checks tell them apart."
    for number, each in enumerate(findings, 1):
        if len(findings) > 1:
            yield ""
        yield f"{number}. {each.cause.id} ({each.certainty.name.lower()}): {each.cause.summary}"
        for index, line in enumerate(each.evidence):
            yield f"   {'' if index else 'Evidence:':<10}{line}"
        yield from _paragraph("Fix:", each.cause.fix)
        yield f"   {'Check:':<10}{each.cause.check}"
    if failure := _unexplained(findings, failure):
        yield from [""] * bool(findings)
        yield f"The first failure is in the {failure.layer.name} layer: {failure.layer.summary}."
        yield f"   {'Line:':<10}{failure.line}"
        yield f"   {'Next:':<10}{failure.layer.command}"
