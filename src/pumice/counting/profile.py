"""From the driver's counts to a profile: which line and kernel each instruction is charged to."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from pumice.binary import metadata
from pumice.binary.elf import Elf, Symbol
from pumice.binary.lines import Line, Origin, origin_of
from pumice.binary.names import demangle_untrusted
from pumice.counting.flops import flops_of
from pumice.counting.results import CLASSES, TRAFFIC, Counts, Kernel, Profile
from pumice.counting.sources import SourceFinder, read_source
from pumice.counting.steps import Reader, Step
from pumice.driver.counts import Code, Context, Unit, read_counts
from pumice.inspection.functions import Functions
from pumice.inspection.occupancy import occupancy
from pumice.isa.encodings import DUAL_ISSUE
from pumice.isa.instruction import Form
from pumice.isa.targets import find_target
from pumice.translate.instrument.hooks import class_of
from pumice.translate.requests import Machine
from pumice.translate.template import template

_NOWHERE = Line("", 0)
_USE_LANES = "vector", "matrix", "vector_memory", "lds"


class _Weights(NamedTuple):
    """What an instruction adds to the counts."""

    per_wave: Counter[str]
    per_lane: Counter[str]


@cache
def _weights(machine: Machine, form: Form) -> _Weights:
    kind, flops = CLASSES[class_of(form, template(machine, form).nodes)], flops_of(form.name)
    weights = _Weights(
        *(Counter({f"{kind}_flops": n for kind, n in each.items()}) for each in reversed(flops))
    )
    weights.per_wave[kind] = 2 if form.encoding in DUAL_ISSUE else 1
    if kind in _USE_LANES:
        weights.per_wave["lanes"], weights.per_lane["active_lanes"] = machine.wave_size, 1
    return weights


def _rank(line: Line) -> Origin:
    return origin_of(line.file)


class _Code:
    """One code object."""

    def __init__(self, code: Code) -> None:
        elf = Elf(memoryview(code.data))
        self._reader, self._functions = Reader(elf), Functions(elf)
        self.files = {each.path: each for each in self._reader.sources.files()}
        kernels = map(metadata.kernel, metadata.read(elf)["amdhsa.kernels"])
        self._kernels = {self._functions.symbol(e.descriptor_symbol).address: e for e in kernels}
        self._function = cache(self._read_function)
        self._block = cache(self._read_block)

    def kernel(self, context: Context) -> Kernel | None:
        if not (built := self._kernels.get(context.kernel)):
            return None
        target, sizes = find_target(context.target), (context.workgroup_size, context.lds_size)
        launched = replace(built, max_workgroup_size=sizes[0], lds_size=sizes[1])
        spans = self._functions.descriptor(built).spans_two_units
        return Kernel(built.name, Counts(target), launched, occupancy(target.name, launched, spans))

    def _read_function(self, symbol: Symbol) -> list[tuple[Step, Line]]:
        """Each instruction with its line. One that has none, or only a header's, takes the nearest
        among those that always run with it."""
        steps = self._reader.steps(symbol)
        chains = (step.place.lines if step.place else () for step in steps)
        lines = [min(chain, key=_rank, default=_NOWHERE) for chain in chains]
        worst = max(Origin.LIBRARY, min(map(_rank, lines), default=Origin.USER))
        charged = []
        for _, group in groupby(zip(steps, lines, strict=True), key=lambda each: each[0].stretch):
            stretch = list(group)
            last = next((line for _, line in stretch if _rank(line) <= worst), _NOWHERE)
            for step, line in stretch:
                last = line if _rank(line) <= worst else last
                charged.append((step, last))
        return charged

    def _steps(self, start: int, end: int) -> list[tuple[Step, Line]]:
        steps = self._function(self._reader.function_at(start))
        bounds = (
            bisect_left(steps, at, key=lambda e: e[0].instruction.offset) for at in (start, end)
        )
        return steps[slice(*bounds)]

    def _line_at(self, address: int) -> Line:
        return next((line for _, line in self._steps(address, address + 1)), _NOWHERE)

    def _read_block(self, machine: Machine, start: int, end: int) -> dict[Line, _Weights]:
        lines: dict[Line, _Weights] = defaultdict(lambda: _Weights(Counter(), Counter()))
        for step, line in self._steps(start, end):
            for total, each in zip(
                lines[line], _weights(machine, step.instruction.form), strict=True
            ):
                total.update(each)
        return lines

    def _charges(self, unit: Unit) -> Iterator[tuple[Line, dict[str, int]]]:
        machine = Machine(find_target(unit.context.target).isa, unit.context.wave_size)
        for block in unit.blocks:
            for line, (per_wave, per_lane) in self._block(machine, block.start, block.end).items():
                yield line, {name: count * block.waves for name, count in per_wave.items()}
                yield line, {name: count * block.lanes for name, count in per_lane.items()}
            for step, line in self._steps(block.start, block.end):
                if traffic := unit.traffic.get(step.instruction.offset):
                    yield line, dict(zip(TRAFFIC, traffic, strict=True))
                if step.branch:  # which ends its block
                    yield line, {"branches": block.waves, "divergent_branches": block.splits}

    def lines(self, unit: Unit) -> dict[Line, Counter[str]]:
        """What has no line is mostly there to join a branch's sides, so the last one gets it."""
        caller = min(map(self._line_at, unit.context.calls), key=_rank, default=_NOWHERE)
        charges = list(self._charges(unit))
        branch = next((line for line, _ in charges if line.number), _NOWHERE)
        lines: dict[Line, Counter[str]] = defaultdict(Counter)
        for line, counts in charges:
            line = line if line.number else branch
            branch = line if "branches" in counts else branch
            lines[min(line, caller, key=_rank)].update(counts)
        return lines


def read_profile(counts: Path, command: Sequence[str]) -> Profile:
    finder, sources = SourceFinder(command), {}
    launches: dict[tuple[str, str], list[Kernel]] = defaultdict(list)
    for counted in read_counts(counts):
        code = _Code(counted)
        shapes: dict[Context, Kernel | None] = {}
        for unit in counted.units:
            if (shape := unit.context._replace(calls=())) not in shapes:
                shapes[shape] = code.kernel(shape)
            if not (kernel := shapes[shape]):
                continue
            kernel.launches += unit.launches
            kernel.waves += unit.waves * bool(unit.launches)
            for line, sums in code.lines(unit).items():
                kernel.counts.sums.update(sums)
                if line.number:
                    file = finder.find(code.files[line.file])
                    if file.path not in sources:
                        text = file.text or read_source(Path(file.path)).decode(errors="replace")
                        sources[file.path] = re.split(r"\r\n?|\n", text.removeprefix("\ufeff"))
                    _add(kernel, line._replace(file=file.path), sums)
        for kernel in filter(None, shapes.values()):
            launches[kernel.name, kernel.target.full_name].append(kernel)
    kernels = [_merged(each) for _, each in sorted(launches.items())]
    names = demangle_untrusted([kernel.name for kernel in kernels])
    named = (replace(kernel, name=name) for kernel, name in zip(kernels, names, strict=True))
    return Profile(sorted(named, key=lambda kernel: -kernel.counts.cost), sources)


def _add(kernel: Kernel, line: Line, sums: Counter[str]) -> None:
    kernel.lines.setdefault(line, Counts(kernel.target)).sums.update(sums)


def _merged(kernels: list[Kernel]) -> Kernel:
    whole, *others = sorted(kernels, key=lambda each: (-each.waves, repr(each.metadata)))
    for other in others:
        whole.launches += other.launches
        whole.waves += other.waves
        whole.counts.sums.update(other.counts.sums)
        for line, counts in other.lines.items():
            _add(whole, line, counts.sums)
    return whole
