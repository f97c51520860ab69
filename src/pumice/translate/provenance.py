"""Which accesses go through an address that the code has formed from its own, as for a variable.

The compiler writes `s_getpc_b64`, adds a literal, and later adds an index. Only the low halves of
addresses are followed.
"""

from typing import NamedTuple

from pumice.isa.instruction import Instruction
from pumice.semantics.ssa import ACCESSES, ONES, Exit, Node, Op, Space, Type
from pumice.translate.dataflow import solve
from pumice.translate.flow import Block, Unit

_CARRIERS = {Op.LOW, Op.PAIR, Op.ZEXT, Op.SEXT, Op.BITCAST, Op.READ_LANE}
_WRITES = {Op.WRITE_SCALAR: Op.READ_SCALAR, Op.WRITE_VECTOR: Op.READ_VECTOR}


class Origin(NamedTuple):
    offset: int  # in the code, of the place that the literal leads to
    source: int  # of the instruction after the s_getpc_b64


class _Pc(NamedTuple):
    offset: int


class _Mixed:
    """A vector whose lanes may have different origins."""


_Fact = int | _Pc | Origin | type[_Mixed] | None
_Registers = dict[tuple[Op, int], _Fact]


def origins(unit: Unit) -> dict[int, Origin]:
    """By the offset of the instruction that makes the access."""
    instructions = (each for block in unit.blocks for each in block.instructions)
    if not any(Op.NEXT_PC in unit.template(each).ops for each in instructions):
        return {}
    found: dict[int, Origin] = {}

    def transfer(index: int, before: _Registers) -> dict[int, _Registers]:
        block = unit.blocks[index]
        return dict.fromkeys(block.successors, _follow(unit, block, dict(before), found))

    solve({unit.entry: _Registers()}, transfer, lambda old, new: dict(old.items() & new.items()))
    return found


def _follow(
    unit: Unit, block: Block, registers: _Registers, found: dict[int, Origin]
) -> _Registers:
    inherited = {name for name in registers if name[0] is Op.READ_VECTOR}
    for instruction in block.instructions:
        found.pop(instruction.offset, None)
        template, facts, writes = unit.template(instruction), dict[Node, _Fact](), {}
        if template.indirect:
            registers.clear()
            continue
        for node in template.nodes:
            args = [facts[each] for each in node.args]
            facts[node] = _evaluate(node, args, instruction, registers)
            if node.op in _WRITES and isinstance(args[0], int):
                writes[_WRITES[node.op], args[0]] = args[1]
            is_global = node.op in ACCESSES and node.detail.space in (Space.GLOBAL, Space.FLAT)
            if is_global and isinstance(address := _sum(args[1], args[2]), Origin):
                found[instruction.offset] = address
        for name, fact in writes.items():
            old = registers.pop(name, fact)
            if isinstance(fact, _Pc | Origin):  # lanes that are inactive now keep the old value
                is_mixed = old is _Mixed or (name in inherited and old != fact)
                registers[name] = _Mixed if is_mixed else fact
            inherited.discard(name)
    return {} if block.exit is Exit.CALL else registers


def _evaluate(node: Node, args: list[_Fact], at: Instruction, registers: _Registers) -> _Fact:
    match node.op:
        case Op.CONST:
            return node.constant
        case Op.OPERAND:
            return int(at.operands[node.detail])
        case Op.NEXT_PC:
            return _Pc(at.end)
        case Op.READ_SCALAR | Op.READ_VECTOR if isinstance(args[0], int):
            return registers.get((node.op, args[0]))
        case Op.ADD:
            return _sum(*args)
        case Op.AND if isinstance(args[0], Origin) and node.args[1].op is Op.CONST:
            return args[0] if node.args[1].detail >> 31 else None  # it is being aligned
        case Op.SELECT:
            return args[1] if args[1] == args[2] else None
    return args[0] if node.op in _CARRIERS else None


def _sum(a: _Fact, b: _Fact) -> _Fact:
    if isinstance(b, _Pc | Origin):
        a, b = b, a
    match a, b:
        case int(), int():
            return a + b
        case _Pc(), int():
            literal = b & ONES[Type.I32]
            return Origin(a.offset + literal - (literal >> 31 << 32), a.offset)
        case Origin(), int() | None:
            return a
    return None
