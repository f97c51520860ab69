"""The wording of what goes wrong within one wave: its waits, hazards, lanes and values."""

from pumice.driver.journal import Event, FindingEntry
from pumice.isa.instruction import AGPR0, EXEC, M0, VCC

USES = {
    "branch": "decides a branch",
    "address": "decides an address",
    "store": "goes into a value that is stored to global memory",
    "atomic": "is updated by an atomic",
}
_NAMED = {VCC: "vcc_lo", VCC + 1: "vcc_hi", M0: "m0", EXEC: "exec_lo", EXEC + 1: "exec_hi"}
_V0 = 256


def register_name(code: int) -> str:
    """From its number as a source operand, where the VGPRs follow the rest."""
    if code < _V0:
        return _NAMED.get(code, f"s{code}")
    return f"v{code - _V0}" if code < _V0 + AGPR0 else f"a{code - _V0 - AGPR0}"


def _wait(entry: FindingEntry, event: Event, other: Event) -> str:
    uncovered = f"before a wait covers the {other.instruction} that"
    if entry.space == "register":
        verb = "read" if event.action == "load" else "overwritten"
        return f"{register_name(entry.address)} is {verb} {uncovered} loads it"
    verb = "read" if event.action == "load" else "written"
    theirs = "reads" if other.action == "load" else "writes"
    return f"offset {entry.address:,} of LDS is {verb} {uncovered} {theirs} it"


def _hazard(entry: FindingEntry, event: Event, other: Event) -> str:
    if not entry.size:
        return f"{event.instruction} follows {other.instruction} with nothing that keeps them apart"
    missing = f"{entry.size} more wait state{'s' * (entry.size > 1)}"
    return f"{event.instruction} needs {missing} after {other.instruction}"


def _lane(entry: FindingEntry, event: Event, other: Event) -> str:
    if event.action == "cut":
        return "a mask of 64 lanes is used as 32 bits, which loses lanes that are set"
    return f"a value that is read from an inactive lane {USES[other.action]}"


def _nan(entry: FindingEntry, event: Event, other: Event) -> str:
    return f"{event.instruction} makes a NaN or an infinity that reaches global memory"


MESSAGES = {"wait": _wait, "hazard": _hazard, "lane": _lane, "nan": _nan}
