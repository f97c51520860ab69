"""The causes that a log points to."""

import io
from collections.abc import Iterable
from typing import NamedTuple

from pumice.doctor.causes import (
    Certainty,
    Condition,
    Finding,
    causes,
    rank,
    symptoms,
    without_guesses,
)
from pumice.doctor.failures import Failure, FailureSearch
from pumice.doctor.messages import catalogue
from pumice.doctor.text import blocks

_MOST_GUESSES = 5
_NOT_QUOTED = ("amd", "pytorch")  # they only say what the log is about


class Reading(NamedTuple):
    findings: list[Finding]
    failure: Failure | None  # the first


def read_log(stream: io.BufferedReader) -> Reading:
    search = FailureSearch()
    return Reading(_findings(catalogue().find(map(search.read, blocks(stream)))), search.first)


def _findings(seen: dict[str, list[str]]) -> list[Finding]:
    seen |= {name: [] for name in _NOT_QUOTED if name in seen}

    def evidence(conditions: Iterable[Condition]) -> list[str]:
        supports = (condition.support(seen) or () for condition in conditions)
        return [line for names in supports for name in names for line in seen[name]]

    for name, conditions in symptoms().items():
        if lines := evidence(conditions):
            seen[name] = lines
    findings = (
        Finding(cause, weight, tuple(lines))
        for cause in causes().values()
        for condition, weight in cause.clues
        if (lines := evidence([condition]))
    )
    ranked = without_guesses(rank(findings))
    best, rest = ranked[:_MOST_GUESSES], ranked[_MOST_GUESSES:]
    return best + [each for each in rest if each.certainty > Certainty.POSSIBLE]


def diagnose_text(text: bytes) -> list[Finding]:
    return read_log(io.BufferedReader(io.BytesIO(text))).findings
