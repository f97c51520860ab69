"""Choosing the path to compile, from those of a few workgroups."""

from collections import defaultdict
from collections.abc import Sequence

from pumice.native import abi
from pumice.translate.requests import Path, Step

_ENOUGH = 0.4  # the least share of the workgroups that must have taken it


def usual_path(request: abi.TraceRequest) -> Path | None:
    samples = [each.steps[: each.length] for each in request.paths[: request.path_count]]
    alike = defaultdict(list)
    for steps in samples:
        alike[tuple((step.wave, step.block) for step in steps)].append(steps)
    blocks, usual = max(alike.items(), key=lambda each: len(each[1]), default=((), []))
    if not blocks or len(usual) < _ENOUGH * len(samples):
        return None
    full = (1 << request.key.wave_size) - 1
    execs = ([step.exec for step in column] for column in zip(*usual, strict=True))
    steps = [Step(*place, _expected(each, full)) for place, each in zip(blocks, execs, strict=True)]
    firsts = {step.wave: step.exec for step in reversed(usual[0])}
    ids = (tuple(each.bases[: request.layout.count]) for each in request.ids[: len(firsts)])
    starts = tuple(firsts[wave] for wave in sorted(firsts))
    return Path(tuple(steps), tuple(request.shape), tuple(ids), starts)


def _expected(execs: Sequence[int], full: int) -> int | None:
    """One sample says little of a mask that is partial."""
    is_steady = len(set(execs)) == 1 and (len(execs) > 1 or execs[0] in (0, full))
    return execs[0] if is_steady else None
