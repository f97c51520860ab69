"""Reads of registers that nothing has written since the wave began, and of indexed ones.

A vector write leaves the inactive lanes alone. So the analysis keeps, for EXEC and for each mask
that may become EXEC, the registers that are surely written in all of that mask's lanes.
"""

import re
from collections.abc import Callable
from functools import cache, reduce
from operator import or_
from typing import NamedTuple

from pumice.isa.instruction import EXEC, FLAT_SCRATCH, VECTOR_REGISTERS, Slot
from pumice.semantics.ssa import EFFECTS, Exit, Node, Op, needed_by
from pumice.translate.checks.code import (
    EXEC_BITS,
    READS,
    SCALARS,
    VECTORS,
    Code,
    Pattern,
    Shape,
    Step,
    members,
    named,
    pattern_of,
)
from pumice.translate.flow import Block
from pumice.translate.instrument import probes
from pumice.translate.instrument.probes import LARGEST_TUPLE, UNWRITTEN, V0
from pumice.translate.template import Use, use_of

_WRITES = Op.WRITE_SCALAR, Op.WRITE_VECTOR
_ACCUMULATES = re.compile(r"mac|dot.c_|swap|s_(add|mul)k|s_cmpk|s_setreg|s_store")
# Compilers keep lane masks in registers whose other bits are never written, and spill any register.
_CARRIES_ANYTHING = re.compile(r"s_(and|or|xor)(n.)?_b|v_(read|write)lane")
_SPECIAL = ~VECTORS & -1 << FLAT_SCRATCH
_ALL_LANES = -1  # the key of what holds whatever the mask is


class _Flow(NamedTuple):
    """Which of an instruction's reads matter always, and which if one of its results does."""

    always: Pattern
    results: tuple[tuple[Pattern, Pattern], ...]


@cache
def _flow(shape: Shape) -> _Flow:
    merges = not _ACCUMULATES.search(shape.name)  # a write of a part reads the rest
    sources: dict[Node, frozenset[Use]] = {}
    always, results = frozenset[Use](), dict[frozenset[Use], list[Use]]()
    for node in shape.template.nodes:
        use = use_of(node) if node.op in (*READS, *_WRITES) else None
        sources[node] = frozenset().union(*(sources[arg] for arg in node.args))
        if use and node.op in READS and not (merges and use.slot is Slot.DST):
            sources[node] |= {use}
        elif use and node.op in _WRITES:
            results.setdefault(sources[node], []).append(use)
        elif node.op in EFFECTS:
            always |= sources[node]
    pairs = ((pattern_of(writes), pattern_of(reads)) for reads, writes in results.items())
    return _Flow(pattern_of(always), tuple(pairs))


@cache
def _indexed(shape: Shape, op: Op) -> list[int]:
    """The slots whose registers move by M0."""
    moved = (node for node in shape.template.nodes if node.op is op and not use_of(node))
    return [each.detail for each in needed_by(n.args[0] for n in moved) if each.op is Op.OPERAND]


def _array(step: Step) -> int:
    """The registers that it may read by an index."""
    operands, elements = step.instruction.operands, (1 << LARGEST_TUPLE) - 1 << V0
    return named(tuple((slot, elements) for slot in _indexed(step.shape, Op.READ_VECTOR)), operands)


def _needed(step: Step, live: int) -> int:
    flow, operands = _flow(step.shape), step.instruction.operands
    needed = named(flow.always, operands) if flow.always else 0
    for writes, reads in flow.results:
        if named(writes, operands) & (live | EXEC_BITS):
            needed |= named(reads, operands)
    return needed


def _live_before(step: Step, live: int) -> int:
    indexed = _array(step) if step.shape.template.indirect else 0
    return live & ~step.writes | _needed(step, live) | indexed


_Written = dict[int, int]  # by a mask's first register
_Bound = Callable[[_Written, tuple[int, ...]], int]


def _bound(node: Node) -> _Bound | None:
    """What is written in all lanes of a mask, from what is for those that it is made of."""
    if node.op in (Op.LOW, Op.PAIR, Op.SEXT, Op.ZEXT):
        return _bound(node.args[0])
    if node.op is Op.READ_SCALAR and (use := use_of(node)):
        return lambda written, operands: written.get(use.number(operands), 0)
    if node.op is Op.OPERAND:
        return lambda written, operands: 0 if operands[node.detail] else -1
    if node.op not in (Op.AND, Op.OR, Op.XOR, Op.SELECT):
        return None
    a, b = map(_bound, node.args[-2:])
    if not a or not b:
        return a or b if node.op is Op.AND else None
    combine = int.__or__ if node.op is Op.AND else int.__and__
    return lambda written, operands: combine(a(written, operands), b(written, operands))


@cache
def _masks(shape: Shape) -> list[tuple[Use, _Bound | None]]:
    writes = ((use_of(node), node) for node in shape.template.nodes if node.op is Op.WRITE_SCALAR)
    return [(use, _bound(node.args[1])) for use, node in writes if use and use.offset <= EXEC]


def _join(old: _Written, new: _Written) -> _Written:
    return {key: old[key] & new[key] for key in old.keys() & new.keys()}


@cache
def _carries_anything(shape: Shape) -> int:
    """The registers whose reads do not count."""
    return 0 if not _CARRIES_ANYTHING.match(shape.name) else SCALARS if shape.is_salu else -1


@cache
def _copies(shape: Shape) -> list[tuple[Pattern, Pattern]]:
    """Each register that it only copies to, and the one that it copies from."""
    writes = (node for node in shape.template.nodes if node.op in _WRITES)
    pairs = ((node, node.args[1]) for node in writes if node.args[1].op in READS)
    uses = ((use_of(to), use_of(source)) for to, source in pairs)
    return [(pattern_of([to]), pattern_of([source])) for to, source in uses if to and source]


class _First(NamedTuple):
    """Those of an instruction's registers that may not have been written before."""

    reads: int
    writes: int
    copies: dict[int, int]  # from these, which leaves the others as unwritten as they are


class _Analysis:
    def __init__(self, code: Code) -> None:
        self._entry = code.unit.entry
        self._live = code.backward(_live_before, at_jumps=-1)
        vgprs, sgprs = code.unit.source.given
        self.given = (1 << vgprs) - 1 << V0 | (1 << sgprs) - 1 | _SPECIAL
        if any(_indexed(shape, Op.WRITE_SCALAR) for shape in code.shapes):
            self.given |= SCALARS
        self.firsts: dict[Step, _First] = {}
        code.forward({_ALL_LANES: self.given}, self._follow, _join)

    def _follow(self, block: Block, steps: list[Step], before: _Written) -> _Written:
        written = dict(before)
        everywhere = written[_ALL_LANES]
        active = written.get(EXEC, 0) | everywhere
        for step in steps:
            reads, operands, copies = 0, step.instruction.operands, {}
            if step.reads & ~active:
                reads = _needed(step, self._live[step]) & ~active & ~_carries_anything(step.shape)
                pairs = ((named(a, operands), named(b, operands)) for a, b in _copies(step.shape))
                copies = {to: source for to, source in pairs if source & reads and to & ~_SPECIAL}
                reads &= ~sum(set(copies.values()))
            array, copied = _array(step) & ~active if block.is_indirect else 0, sum(copies)
            if (writes := step.writes & ~active & ~copied) or reads or array or copies:
                self.firsts[step] = _First(reads | array, writes, copies)
            is_whole = block.index == self._entry or step.shape.name == "v_writelane_b32"
            everywhere |= (reads | step.writes) & (-1 if is_whole else SCALARS)
            active |= reads | step.writes
            if copied:
                written = {key: each & ~copied for key, each in written.items()}
                everywhere, active = everywhere & ~copied, active & ~copied
            if step.writes & SCALARS:
                written[EXEC] = active
                new = [(use.number(operands), bound) for use, bound in _masks(step.shape)]
                written |= {n: bound(written, operands) if bound else 0 for n, bound in new}
                active = written[EXEC] | everywhere
        if block.exit is Exit.CALL:
            return {_ALL_LANES: -1}
        masks = {key: each | everywhere for key, each in written.items() if each & ~everywhere}
        return masks | {_ALL_LANES: everywhere, EXEC: active}


def add_probes(code: Code) -> None:
    unit = code.unit
    is_reentered = any(unit.entry in block.successors for block in unit.blocks)
    is_kernel = bool(unit.source.given[0]) and not is_reentered
    if is_kernel:
        _track(code, _Analysis(code))
    for block, (step, *_) in zip(unit.blocks, code.blocks, strict=True):
        if block.is_indirect and step.shape.is_valu:
            step.before.append(probes.index(step.instruction, is_kernel))
            for result in members(step.writes & VECTORS):
                step.after.append(probes.after_index(step.instruction, result))


def _track(code: Code, analysis: _Analysis) -> None:
    tracked = 0
    for reads, _, copies in analysis.firsts.values():
        tracked |= reads | reduce(or_, (*copies, *copies.values()), 0)
    for step, (reads, writes, copies) in analysis.firsts.items() if tracked else ():
        at, is_whole = step.instruction, step.shape.name == "v_writelane_b32"
        for each in members(reads & step.reads):
            step.before.append(probes.read(at, UNWRITTEN + 2 * each, each < V0, each))
        for pair in copies.items():
            to, source = (each.bit_length() - 1 for each in pair)
            homes = UNWRITTEN + 2 * to, UNWRITTEN + 2 * source
            step.before.append(probes.copy(at, *homes, to < V0, source < V0))
        for each in members(writes & tracked):
            step.before.append(probes.write(at, UNWRITTEN + 2 * each, each < V0 or is_whole))
    known = tracked
    for block, (step, *_) in zip(code.unit.blocks, code.blocks, strict=True):
        known |= _array(step) if block.is_indirect else 0
    for index in (code.unit.entry, *code.unit.return_points):
        step, unwritten = code.blocks[index][0], tracked & ~analysis.given
        unwritten *= index == code.unit.entry
        step.before[:0] = [
            probes.mark_unwritten(step.instruction, UNWRITTEN + 2 * each, unwritten >> each & 1)
            for each in members(known & (1 << V0 + VECTOR_REGISTERS) - 1)
        ]
