"""For each line, function and branch of a code object, the instructions that show how often it ran.

A line is counted in each copy of its function, inlined or not, by the instruction that most threads
ran. A line that calls an inlined function is counted by that function's first instruction.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any

from pumice.binary.descriptor import PRELOAD_PROLOGUE
from pumice.binary.elf import Elf, Symbol
from pumice.binary.lines import Line, Origin, Scope, origin_of
from pumice.counting.steps import Evidence, Reader, Step

_BODY = "__clang_ocl_kern_imp_"


class _Witnesses:
    """Only those with the best evidence, and of those only one in each stretch."""

    def __init__(self) -> None:
        self.evidence = Evidence.NONE
        self.addresses: dict[int, int] = {}

    def add(self, step: Step) -> None:
        if step.evidence > self.evidence:
            self.evidence, self.addresses = step.evidence, {}
        if step.evidence == self.evidence:
            self.addresses.setdefault(step.stretch, step.instruction.offset)


# How good they are, and some addresses, of which the first that ran gives the count.
_Choice = tuple[Evidence, tuple[int, ...]]
_Rows = list[tuple[Any, ...]]


class _Copy:
    """Of a function."""

    def __init__(self) -> None:
        self.entry = _Witnesses()
        self.lines: dict[Line, _Witnesses] = defaultdict(_Witnesses)


def _is_wanted(line: Line) -> bool:
    return bool(line.number) and origin_of(line.file) < Origin.TOOLCHAIN


def _is_inside(line: Line, scope: Scope | None) -> bool:
    start = scope.start if scope else None
    return not start or (line.file == start.file and line.number >= start.number)


class _Function:
    """One symbol's code."""

    def __init__(self, symbol: Symbol, steps: list[Step]) -> None:
        self._symbol, self._steps = symbol, steps
        self._copies: dict[Scope | None, _Copy] = defaultdict(_Copy)
        self._ends = [e.instruction.offset for e in steps if e.instruction.form.name == "s_endpgm"]
        for step in steps:
            if step.evidence and step.place and step.line:
                scope = step.place.scope
                self._copies[scope].lines[step.line].add(step)
                while scope:
                    self._copies[scope].entry.add(step)
                    scope = scope.caller

    def _entry(self, scope: Scope | None) -> _Choice:
        if not scope or not scope.caller:
            skipped = range(0, min(self._symbol.size, PRELOAD_PROLOGUE + 1), PRELOAD_PROLOGUE)
            return Evidence.STRONG, tuple(self._symbol.address + each for each in skipped)
        witnesses = self._copies[scope].entry
        return witnesses.evidence, tuple(witnesses.addresses.values())

    def _start(self, scope: Scope | None) -> Line | None:
        """With line tables alone there is no declaration."""
        start = (scope and scope.start) or min(self._copies[scope].lines, default=None)
        return start if start and _is_wanted(start) else None

    def _name(self, scope: Scope | None) -> str:
        return scope.function if scope and scope.caller else self._symbol.name

    def functions(self) -> Iterator[tuple[Any, ...]]:
        for scope in self._copies:
            if start := self._start(scope):
                yield *start, self._name(scope), self._entry(scope)[1]

    def lines(self) -> Iterator[tuple[Any, ...]]:
        choices: dict[tuple[Scope | None, Line], list[_Choice]] = defaultdict(list)
        for scope, copy in self._copies.items():
            for line, each in copy.lines.items():
                addresses = list(each.addresses.values())
                choices[scope, line] += [(each.evidence, (at,)) for at in addresses]
                if addresses == self._ends[:1] == self._ends:  # all come here, active or not
                    choices[scope, line].append(self._entry(None))
            if start := self._start(scope):
                choices[scope, start].append(self._entry(scope))
            if scope and scope.call:
                choices[scope.caller, scope.call].append(self._entry(scope))
        # An instruction with no line of its own keeps the last, even that of another function.
        at_home = {line for scope, line in choices if _is_inside(line, scope)}
        for (scope, line), found in choices.items():
            if _is_wanted(line) and (line not in at_home or _is_inside(line, scope)):
                best = max(evidence for evidence, _ in found)
                yield (
                    *line,
                    self._name(scope),
                    [addresses for evidence, addresses in found if evidence == best],
                )

    def branches(self) -> Iterator[tuple[Any, ...]]:
        for step, following in pairwise(self._steps):
            # Often only the jump that follows a change of EXEC has the line.
            is_jump = following.instruction.form.name.startswith("s_cbranch_exec")
            place = following.place if is_jump and not step.line else step.place
            if step.branch and place and _is_wanted(place.line):
                yield *place.line, step.branch, place.column, step.instruction.end


def _without_stubs(rows: _Rows) -> _Rows:
    """From clang 21 on, an OpenCL kernel only calls a function that has its body and its lines."""
    stubs = {name.removeprefix(_BODY) for _, _, name, _ in rows if name.startswith(_BODY)}
    kept = (row for row in rows if row[2] not in stubs)
    return [(file, line, name.removeprefix(_BODY), rest) for file, line, name, rest in kept]


def _numbered(branches: _Rows) -> Iterator[tuple[Any, ...]]:
    """In a line's order, since targets differ in the column that they give a branch."""
    for kind, group in groupby(sorted(branches), key=itemgetter(0, 1, 2)):
        for number, (_, copies) in enumerate(groupby(group, key=itemgetter(3))):
            yield from ((*kind, number, end) for *_, end in copies)


def line_map(code_object: bytes) -> list[_Rows]:
    """Its files, lines, functions and branches, plain enough for the cache."""
    reader = Reader(Elf(memoryview(code_object)))
    lines: _Rows = []
    functions: _Rows = []
    branches: _Rows = []
    for symbol in reader.functions:
        function = _Function(symbol, reader.steps(symbol))
        lines += function.lines()
        functions += function.functions()
        branches += function.branches()
    lines, functions = _without_stubs(lines), _without_stubs(functions)
    used = {file for file, *_ in lines}
    files: _Rows = [tuple(each) for each in reader.sources.files() if each.path in used]
    return [files, lines, functions, list(_numbered(branches))]
