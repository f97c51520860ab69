"""Loads whose values have no say in whether a wave stores: they reach no branch and no mask."""

from collections.abc import Iterable
from functools import cache

from pumice.semantics.ssa import Node, Op, needed_by
from pumice.translate.checks.code import (
    EXEC_BITS,
    READS,
    Code,
    Pattern,
    Shape,
    Step,
    named,
    pattern_of,
)
from pumice.translate.template import use_of

_DECISIONS = Op.STORE, Op.ATOMIC, Op.LEAVE  # the first argument of each is its condition
_WRITES = Op.WRITE_SCALAR, Op.WRITE_VECTOR


def _registers(nodes: Iterable[Node]) -> Pattern:
    return pattern_of(filter(None, map(use_of, nodes)))


def _sources(nodes: Iterable[Node]) -> Pattern:
    return _registers(each for each in needed_by(nodes) if each.op in READS)


@cache
def _conditions(shape: Shape) -> Pattern:
    return _sources(node.args[0] for node in shape.template.nodes if node.op in _DECISIONS)


@cache
def _results(shape: Shape) -> list[tuple[Pattern, Pattern]]:
    writes = (node for node in shape.template.nodes if node.op in _WRITES)
    return [(_registers([node]), _sources([node])) for node in writes]


def _steering_before(step: Step, after: int) -> int:
    if step.shape.template.indirect:
        return -1
    operands = step.instruction.operands
    before = after & ~step.writes | named(_conditions(step.shape), operands)
    for result, sources in _results(step.shape):
        if named(result, operands) & (after | EXEC_BITS):
            before |= named(sources, operands)
    return before


def loads_of_data(code: Code) -> list[int]:
    """Their offsets."""
    steering = code.backward(_steering_before, at_jumps=-1)
    loads = (step for step in steering if Op.LOAD in step.shape.template.ops)
    return [step.instruction.offset for step in loads if not step.writes & steering[step]]
