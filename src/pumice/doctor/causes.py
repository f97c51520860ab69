"""The causes that doctor knows, and a finding: one of them, with its evidence."""

import tomllib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any, Self

_MOST_EVIDENCE = 6


class Certainty(IntEnum):
    """The least weight of each grade."""

    POSSIBLE = 1
    LIKELY = 50
    CERTAIN = 80


@dataclass(frozen=True)
class Condition:
    terms: tuple[tuple[str, ...], ...]  # one of each must hold

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(tuple(tuple(term.strip().split("|")) for term in text.split("&")))

    def support(self, seen: Collection[str]) -> list[str] | None:
        """The messages that make it hold, or None if it does not."""
        messages = []
        for term in self.terms:
            present = [name for name in term if name in seen]
            if not present and all(name[1:] in seen for name in term if name.startswith("!")):
                return None
            messages += present
        return messages


@dataclass(frozen=True)
class Cause:
    id: str
    summary: str
    fix: str
    check: str  # a command that tells it from its look-alikes
    clues: tuple[tuple[Condition, int], ...]  # with their weights


@dataclass(frozen=True)
class Finding:
    cause: Cause
    weight: int
    evidence: tuple[str, ...]

    @property
    def certainty(self) -> Certainty:
        return max(grade for grade in Certainty if grade <= self.weight)


@cache
def _rules() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("causes.toml").read_text("utf-8"))


@cache
def symptoms() -> dict[str, list[Condition]]:
    return {name: list(map(Condition.parse, each)) for name, each in _rules()["symptoms"].items()}


@cache
def causes() -> dict[str, Cause]:
    return {
        name: Cause(
            name,
            rule["summary"],
            rule["fix"],
            rule["check"],
            tuple((Condition.parse(text), weight) for text, weight in rule["clues"].items()),
        )
        for name, rule in _rules().items()
        if name != "symptoms"
    }


def rank(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each cause, the best first."""
    merged: dict[str, Finding] = {}
    for finding in sorted(findings, key=lambda each: -each.weight):
        best = merged.get(finding.cause.id, finding)
        evidence = tuple(dict.fromkeys(best.evidence + finding.evidence))
        merged[finding.cause.id] = replace(best, evidence=evidence[:_MOST_EVIDENCE])
    return list(merged.values())


def without_guesses(findings: list[Finding]) -> list[Finding]:
    """A cause that is certain explains the symptoms that others would only be guessed from."""
    if any(each.certainty is Certainty.CERTAIN for each in findings):
        return [each for each in findings if each.certainty > Certainty.POSSIBLE]
    return findings
