"""A function's instructions, and what each says about the threads that reach it.

A GPU runs both sides of a branch, with some lanes turned off. So the lanes of an instruction are
the threads that reached its line, unless the instruction is one of those that manage EXEC.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from enum import IntEnum, auto
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from pumice.binary import metadata
from pumice.binary.elf import STT_FUNC, Elf, SectionType, Symbol
from pumice.binary.lines import Line, Place, Sources
from pumice.isa.decoder import Decoder
from pumice.isa.instruction import EXEC, Instruction, Kind, Slot
from pumice.isa.targets import TARGETS

_UNIFORM_BRANCH = re.compile(r"s_cbranch_(scc|vcc).*")
_NARROWS = re.compile(r"v_cmpx.*|s_and_saveexec.*|s_and(n2|_not1)?_b\d\d")
_SETS_EXEC = re.compile(r"v_cmpx.*|s_.*(save|wr)exec.*")
_LEAVES = re.compile(r"s_(c?branch|setpc|swappc|call|endpgm|trap).*")
_BOOKKEEPING = re.compile(
    r"[sv]_nop|v_(read|write)lane.*|s_(wait|delay|clause|sendmsg|code_end|cbranch_exec).*"
    r"|s_(set_)?inst_prefetch.*|unknown"
)
_MOVABLE = re.compile(r"s_(?!cmp|bitcmp|cbranch|barrier|swappc|call|trap).*")
_ALL_LANES = 0xFFFFFFFF


class Evidence(IntEnum):
    """How surely an instruction's lanes are those of its line."""

    NONE = 0
    WEAK = auto()  # scalar work, which compilers move out of a branch
    STRONG = auto()


class Step(NamedTuple):
    instruction: Instruction
    place: Place | None
    evidence: Evidence
    branch: str  # how it sends threads two ways, if it does
    stretch: int  # the same for instructions that always run together

    @property
    def line(self) -> Line | None:
        return self.place.line if self.place and self.place.line.number else None


class _Traits(NamedTuple):
    evidence: Evidence
    branch: str
    sets_exec: bool
    leaves: bool


@cache
def _traits(name: str, is_to_exec: bool) -> _Traits:
    sets_exec = is_to_exec or bool(_SETS_EXEC.fullmatch(name))
    evidence = Evidence.WEAK if _MOVABLE.fullmatch(name) else Evidence.STRONG
    if _BOOKKEEPING.fullmatch(name) or (sets_exec and name.startswith("s_")):
        evidence = Evidence.NONE
    branch = name if _UNIFORM_BRANCH.fullmatch(name) else ""
    if sets_exec and _NARROWS.fullmatch(name):
        branch = "loop" if re.match("s_and(n2|_not1)", name) else "if"
    return _Traits(evidence, branch, sets_exec, bool(_LEAVES.fullmatch(name)))


class Reader:
    """For one code object."""

    def __init__(self, elf: Elf) -> None:
        self.sources = Sources(elf.data)
        name = metadata.target_id(elf).partition(":")[0]
        self._decoder = Decoder(next(each for each in TARGETS.values() if each.runs(name)))
        self._known: dict[bytes, Instruction] = {}
        self._elf, self._texts = elf, cache(lambda index: bytes(elf.section(index).data))
        table = elf.first(SectionType.SYMBOLS, SectionType.DYNAMIC_SYMBOLS)
        symbols = (each for each in elf.symbols(table, labels=False) if each.type == STT_FUNC)
        self.functions = list({each.address: each for each in symbols if each.section}.values())
        self.functions.sort(key=lambda each: each.address)

    def function_at(self, address: int) -> Symbol:
        return self.functions[bisect_right(self.functions, address, key=lambda e: e.address) - 1]

    def _decode(self, function: Symbol) -> Iterator[Instruction]:
        """Hand-written code may give no size."""
        text, base = self._texts(function.section), self._elf.section(function.section).address
        later = (each.address - base for each in self.functions if each.address > function.address)
        at = function.address - base
        end = at + function.size if function.size else next(later, len(text))
        while 0 <= at < min(end, len(text)):
            found = self._known.get(text[at : at + 4]) or self._known.get(text[at : at + 8])
            if not found:
                found = self._decoder.decode(text, at)
                self._known[text[at : found.end]] = found
            yield Instruction(base + at, *found[1:])
            at += found.size

    def steps(self, function: Symbol) -> list[Step]:
        steps = list(self._steps(function))
        _place_clauses(steps)
        _drop_second_splits(steps)
        return steps

    def _steps(self, function: Symbol) -> Iterator[Step]:
        instructions = list(self._decode(function))
        branches = (each for each in instructions if re.match("s_c?branch", each.form.name))
        targets = {each.branch_target for each in branches}
        stretch, narrowed = 0, None  # the SGPR with the last mask that was ANDed
        is_borrowed = False  # EXEC is all lanes or the idle ones, as for a spill
        for instruction in instructions:
            offset, _, (name, _, kinds, _), operands = instruction
            is_scalar = name.startswith("s_") and kinds[Slot.DST] is Kind.SGPR
            traits = _traits(name, is_scalar and operands[Slot.DST] in (EXEC, EXEC + 1))
            evidence, branch = Evidence.NONE if is_borrowed else traits.evidence, traits.branch
            if traits.sets_exec:
                source = operands[Slot.SRC0]
                is_constant = kinds[Slot.SRC0] in (Kind.INTEGER, Kind.LITERAL)
                if name.startswith("s_mov") and not (is_borrowed or is_constant):
                    branch = "if" if source == narrowed else ""  # as at -O0
                if name.startswith("s_not"):
                    is_borrowed = not is_borrowed
                else:
                    sets_all = "saveexec" in name and source == _ALL_LANES
                    is_borrowed = is_constant and (sets_all or name.startswith("s_mov"))
            elif name.startswith("s_and_b"):
                narrowed = operands[Slot.DST]
            stretch += offset in targets
            yield Step(instruction, self.sources.place_at(offset), evidence, branch, stretch)
            stretch += traits.sets_exec or traits.leaves
            if traits.leaves:
                narrowed, is_borrowed = None, False


def _place_clauses(steps: list[Step]) -> None:
    """LLVM gives all of a clause's accesses the first one's line. If that line also computed its
    address, then the others are taken to belong where theirs were computed."""
    makers: dict[int, Step] = {}  # of each VGPR
    left, first = 0, None
    for index, step in enumerate(steps):
        _, _, (name, _, kinds, _), operands = step.instruction
        if name == "s_clause":
            left, first = (operands[Slot.IMMEDIATE] & 63) + 1, None
        elif name.startswith("v_") and kinds[Slot.DST] is Kind.VGPR:
            makers[operands[Slot.DST]] = step
        elif (left := left - 1) >= 0 and kinds[Slot.SRC0] is Kind.VGPR:
            halves = range(1 + (kinds[Slot.BASE] is Kind.NONE and not name.startswith("ds_")))
            found = filter(None, (makers.get(operands[Slot.SRC0] + half) for half in halves))
            maker = next(
                (each for each in found if each.line and each.stretch == step.stretch), None
            )
            first = first or maker or step._replace(place=None)
            if maker and first.line == step.line:
                steps[index] = step._replace(place=maker.place)


def _drop_second_splits(steps: list[Step]) -> None:
    """At -O0 a loop's test is an `if` at its head, and the jump back splits the wave again."""
    for index, (step, jump) in enumerate(pairwise(steps)):
        if step.branch == "loop" and jump.instruction.form.name == "s_cbranch_execnz":
            head = jump.instruction.branch_target
            start = bisect_left(steps, head, key=lambda each: each.instruction.offset)
            body = [each for each in steps[start:index] if each.line]
            test = next((each for each in body if each.branch), None)
            if test and test.branch == "if" and test.line == (step.line or body[0].line):
                steps[index] = step._replace(branch="")
