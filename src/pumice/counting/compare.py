"""What has changed between two profiles, as JSON has them."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from pumice.binary.names import printable
from pumice.counting.reports import JSON_VERSION, short_name
from pumice.errors import Error, on_os_error

# Those for which more is worse, and then those that are only shown.
_COSTS = (
    *("instructions", "bytes_loaded", "bytes_stored", "cache_line_bytes", "bank_conflicts"),
    *("scratch_bytes_loaded", "scratch_bytes_stored", "atomics", "divergent_branches"),
)
_OTHERS = "launches", "vgprs", "sgprs", "lds_bytes", "scratch_bytes"
_MOST_LINES = 5
_Kernel = tuple[str, str]  # its name and target


class Summary(NamedTuple):
    kernels: dict[_Kernel, Counter[str]]
    # A line is known by its file's name and its text, which an edit above it does not change.
    lines: dict[_Kernel, dict[tuple[str, str], Counter[str]]]
    numbers: dict[tuple[_Kernel, tuple[str, str]], int]

    @classmethod
    def of(cls, profile: Any) -> "Summary":
        summary = cls(defaultdict(Counter), defaultdict(lambda: defaultdict(Counter)), {})
        for each in profile["kernels"]:
            kernel = str(each["name"]), str(each["target"])
            summary.kernels[kernel].update({name: int(each[name]) for name in (*_COSTS, *_OTHERS)})
        for each in profile["lines"]:
            kernel = each["kernel"], each["target"]
            line = PurePath(each["file"]).name, str(each["source"] or each["line"])
            summary.lines[kernel][line].update(
                {name: int(each[name]) for name in (*_COSTS, "cost")}
            )
            summary.numbers[kernel, line] = int(each["line"])
        return summary


def read_summary(path: Path) -> Summary:
    with on_os_error(f"cannot read {path}"):
        data = path.read_bytes()
    try:
        if (profile := json.loads(data))["version"] != JSON_VERSION:
            raise Error(f"{path} is a profile of a later Pumice; make it again")
        return Summary.of(profile)
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        raise Error(f"{path} is not a whole file of `pumice profile --json`") from None


def _rise(old: int, new: int) -> float:
    return (new - old) / old if old else math.inf * new if new else 0


def _changes(old: Counter[str], new: Counter[str], names: Iterable[str]) -> Iterator[str]:
    for name in (each for each in names if old[each] != new[each]):
        share = f" ({_rise(old[name], new[name]):+.1%})" * bool(old[name])
        yield f"{name.replace('_', ' ')} {old[name]:,} -> {new[name]:,}{share}"


def _label(kernel: _Kernel) -> str:
    return f"{short_name(kernel[0])} on {printable(kernel[1])}"


def changes(old: Summary, new: Summary) -> Iterator[str]:
    for kernel in dict.fromkeys([*new.kernels, *old.kernels]):
        if kernel not in old.kernels or kernel not in new.kernels:
            yield f"{_label(kernel)}: {'new' if kernel in new.kernels else 'no longer runs'}"
        elif found := list(_changes(old.kernels[kernel], new.kernels[kernel], _COSTS + _OTHERS)):
            yield _label(kernel)
            yield from (f"  {each}" for each in found)
            yield from _changed_lines(old, new, kernel)


def _changed_lines(old: Summary, new: Summary, kernel: _Kernel) -> Iterator[str]:
    before, after = old.lines[kernel], new.lines[kernel]
    changed = [line for line in sorted({*before, *after}) if before[line] != after[line]]
    changed.sort(key=lambda line: -abs(after[line]["cost"] - before[line]["cost"]))
    for line in changed[:_MOST_LINES]:
        number = new.numbers.get((kernel, line)) or f"{old.numbers[kernel, line]}, as it was"
        yield f"  {printable(line[0])}:{number}: {short_name(line[1], 80)}"
        yield from (f"    {each}" for each in _changes(before[line], after[line], _COSTS))


def rises(old: Summary, new: Summary, share: float) -> Iterator[str]:
    """Beyond that share. The sum of all kernels catches one that is new, or has a new name."""
    both = (kernel for kernel in new.kernels if kernel in old.kernels)
    pairs = [(_label(kernel), old.kernels[kernel], new.kernels[kernel]) for kernel in both]
    if new.kernels.keys() - old.kernels.keys():
        before, after = (sum(each.kernels.values(), Counter[str]()) for each in (old, new))
        pairs.append(("all kernels", before, after))
    for label, before, after in pairs:
        risen = (name for name in _COSTS if _rise(before[name], after[name]) > share)
        yield from (f"{label}: {each}" for each in _changes(before, after, risen))
