"""The constant part of each address in LDS or private memory, which tells the array that it means.

An address has none if it may be a pointer from elsewhere, and several if the code picks an array.
"""

from functools import cache
from itertools import product
from typing import NamedTuple

from pumice.isa.instruction import signed
from pumice.semantics.graph import EVALUATE
from pumice.semantics.ssa import ACCESSES, ONES, Exit, Node, Op, Space, Type
from pumice.translate.checks.code import VECTORS, Code, Shape, Step, members
from pumice.translate.flow import Block
from pumice.translate.instrument.probes import V0
from pumice.translate.liveness import Liveness

_MOST_CONSTANTS = 8
_SCALING = {Op.SHL, Op.MUL, Op.AND, Op.LSHR, Op.ASHR}
_CARRIERS = {Op.LOW, Op.PAIR, Op.ZEXT, Op.SEXT, Op.BITCAST, Op.READ_LANE}
_CHOICES = {Op.SELECT, Op.SMIN, Op.SMAX, Op.UMIN, Op.UMAX}


class Sum(NamedTuple):
    """One of some constants, perhaps plus an index."""

    constants: frozenset[int]
    has_index: bool = False
    falls: bool = False  # an index is subtracted


class Site(NamedTuple):
    offset: int  # of the instruction
    space: Space
    is_second: bool  # of its two accesses to LDS


_INDEX = Sum(frozenset({0}), has_index=True)
_Registers = dict[int, Sum]


def _sum(constants: set[int] | frozenset[int], *parts: Sum) -> Sum | None:
    if len(constants) > _MOST_CONSTANTS:
        return None
    flags = any(each.has_index for each in parts), any(each.falls for each in parts)
    return Sum(frozenset(signed(each, 32) for each in constants), *flags)


def _either(a: Sum | None, b: Sum | None) -> Sum | None:
    return a and b and _sum(a.constants | b.constants, a, b)


def _join(old: _Registers, new: _Registers) -> _Registers:
    joined = ((key, _either(each, new.get(key))) for key, each in old.items())
    return {key: each for key, each in joined if each}


def _combine(op: Op, a: Sum | None, b: Sum | None) -> Sum | None:
    if op in (Op.AND, Op.MUL) and a and not a.has_index and (not b or b.has_index):
        a, b = b, a
    if op in _SCALING and (not b or b.has_index):
        return _INDEX if op is not Op.AND else None
    if op in _SCALING and b and (not a or a.has_index):
        # One bit of anything is how a compiler may pick between two arrays.
        amount = max(b.constants)
        if op is Op.AND and amount > 0 and amount.bit_count() == 1:
            return _sum({0, amount})
        if op in (Op.LSHR, Op.ASHR) and amount == 31:
            return _sum({0, 1 if op is Op.LSHR else -1})
        a = a or (None if op is Op.AND and amount < 0 else _INDEX)
    if not a or not b:
        return None
    if op in (Op.SHL, Op.LSHR, Op.ASHR) and not all(0 <= each < 32 for each in b.constants):
        return None
    pairs = product(*([each & ONES[Type.I32] for each in side.constants] for side in (a, b)))
    result = _sum({EVALUATE[op](32, *each) for each in pairs}, a, b)
    falls = b.has_index if op is Op.SUB else op is Op.MUL and min(b.constants) < 0
    return result._replace(falls=True) if result and falls else result


def _evaluate(node: Node, args: list[Sum | None], step: Step, registers: _Registers) -> Sum | None:
    op = node.op
    if op in (Op.CONST, Op.OPERAND):
        return _sum({node.detail if op is Op.CONST else step.instruction.operands[node.detail]})
    if op in (Op.READ_SCALAR, Op.READ_VECTOR):
        if not args[0] or args[0].has_index:
            return None
        return registers.get(max(args[0].constants) + V0 * (op is Op.READ_VECTOR))
    if op in (Op.ZEXT, Op.SEXT) and node.args[0].type is Type.BOOL:
        return _sum({0, 1 if op is Op.ZEXT else -1})
    if op in _CARRIERS:
        return args[0]
    if op in _CHOICES:
        return _either(*args[-2:])
    if op in (Op.LANE, Op.CTPOP):
        return _INDEX
    if op in (*_SCALING, Op.ADD, Op.SUB, Op.OR, Op.XOR) and node.type is not Type.BOOL:
        return _combine(op, *args)
    return None


@cache
def _is_addition(shape: Shape) -> bool:
    return any(f"_{each}" in shape.name for each in ("add", "sub")) and "lshl" not in shape.name


def _unskipped(code: Code) -> set[int]:
    """The blocks that only some lanes run, and that have no branch around them to show it."""
    found, is_narrowed = set(), False
    for block, steps in zip(code.unit.blocks, code.blocks, strict=True):
        if is_narrowed:
            found.add(block.index)
        if block.writes_exec or block.exit is Exit.BRANCH:
            is_narrowed = block.writes_exec and not steps[-1].shape.name.startswith("s_or_b")
    return found


class _Analysis:
    def __init__(self, code: Code) -> None:
        self.found: dict[Site, Sum | None] = {}
        self._liveness = Liveness(code.unit)
        edges = [(each.index, to) for each in code.unit.blocks for to in each.successors]
        self._looping = {index for end, start in edges for index in range(start, end + 1)}
        self._unskipped = _unskipped(code)
        ids = dict.fromkeys(range(V0, V0 + code.unit.source.given[0]), _INDEX)
        code.forward(ids, self._follow, _join)

    def _follow(self, block: Block, steps: list[Step], before: _Registers) -> _Registers:
        registers, written = dict(before), 0
        for step in steps:
            is_induction = block.index in self._looping and _is_addition(step.shape)
            for register, value in self._run(step, registers).items():
                old = registers.pop(register, None)
                if is_induction and step.reads >> register & 1 and old and value:
                    value = self._stepped(old, value)
                registers |= {register: value} if value else {}
            written |= step.writes
        if block.is_indirect or block.exit is Exit.CALL:
            return {}
        written *= block.index in self._unskipped  # there, inactive lanes keep what they had
        for register in members(written & VECTORS & self._liveness.at_end(block).inactive << V0):
            if merged := _either(registers.pop(register, None), before.get(register)):
                registers[register] = merged
        return registers

    @staticmethod
    def _stepped(old: Sum, new: Sum) -> Sum:
        """What a loop adds to a register in place is an index."""
        if len(new.constants) != len(old.constants) or new.has_index != old.has_index:
            return new
        return old._replace(
            has_index=True, falls=new.falls or min(new.constants) < min(old.constants)
        )

    def _run(self, step: Step, registers: _Registers) -> dict[int, Sum | None]:
        writes: dict[int, Sum | None] = dict.fromkeys(members(step.writes))
        if "_f" in step.shape.name and step.shape.is_valu:  # no address comes from floats
            return writes
        values, has_lds = dict[Node, Sum | None](), False
        for node in step.shape.template.nodes:
            args = [values[each] for each in node.args]
            values[node] = _evaluate(node, args, step, registers)
            if node.op in (Op.WRITE_SCALAR, Op.WRITE_VECTOR) and args[0]:
                writes[max(args[0].constants) + V0 * (node.op is Op.WRITE_VECTOR)] = args[1]
            elif node.op in ACCESSES and node.detail.space in (Space.LDS, Space.PRIVATE):
                self.found[Site(step.instruction.offset, node.detail.space, has_lds)] = args[2]
                has_lds = node.detail.space is Space.LDS
        return writes


def addresses(code: Code) -> dict[Site, Sum]:
    return {site: each for site, each in _Analysis(code).found.items() if each}
