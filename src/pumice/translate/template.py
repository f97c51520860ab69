"""A form's meaning as translation uses it: MODE filled in, hooks applied, effects summarised."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

from pumice.isa.instruction import Form
from pumice.isa.targets import find_target
from pumice.semantics import meaning
from pumice.semantics.graph import Graph, replay
from pumice.semantics.ssa import ANNOTATIONS, EFFECTS, Exit, Lanes, Node, Op, Type, needed_by
from pumice.translate.instrument.hooks import HOOKS
from pumice.translate.instrument.probes import is_probe, probe_meaning
from pumice.translate.requests import Machine

# Those of MODE's registers that a unit never changes, as (number, value) pairs.
FixedMode = tuple[tuple[int, int], ...]


class Use(NamedTuple):
    """A read or write of the register that an operand, a constant, or their sum names."""

    op: Op
    lanes: Lanes | None
    slot: int | None
    offset: int

    def number(self, operands: Sequence[int]) -> int:
        return self.offset if self.slot is None else operands[self.slot] + self.offset


class _Summary(NamedTuple):
    nodes: list[Node]
    ops: frozenset[Op]
    uses: tuple[Use, ...]  # reads come before writes
    indirect: bool  # it names a register through another
    exit: Exit
    conditional: bool
    annotations: list[Node]  # apart from `nodes`, so that they cost the back ends nothing


class Template(_Summary):
    @cached_property
    def hint(self) -> list[Node]:
        """What leads to its first LIKELY, if that can be known before the rest is looked at."""
        nodes = needed_by([node for node in self.nodes if node.op is Op.LIKELY][:1])
        return [] if any(node.varying or node.op in EFFECTS for node in nodes) else nodes

    @cached_property
    def if_likely(self) -> "Template":
        """What is left where the hint holds. Of an access to scratch, that is a fifth."""
        if not self.hint:
            return self
        graph = Graph()

        def visit(node: Node, args: list[Node]) -> Node:
            if node is self.hint[-1]:
                return graph.const(Type.BOOL, 1)
            return graph.make(node.op, node.type, *args, detail=node.detail)

        replay(self.nodes, visit)
        return self._replace(nodes=graph.nodes())

    def annotated(self, op: Op, operands: Sequence[int]) -> dict[Any, int]:
        """The argument of each annotation of one kind, by its detail."""
        graph = Graph()

        def visit(node: Node, args: list[Node]) -> Node:
            if node.op is Op.OPERAND:
                return graph.const(node.type, operands[node.detail])
            return graph.make(node.op, node.type, *args, detail=node.detail)

        nodes = replay(self.annotations, visit)
        return {node.detail: node.args[0].detail for node in nodes if node.op is op}


@cache
def template(machine: Machine, form: Form, mode: FixedMode = ()) -> Template:
    graph, values = Graph(), dict(mode)

    def visit(node: Node, args: list[Node]) -> Node:
        if node.op is Op.READ_SCALAR and args[0].constant in values:
            return graph.const(Type.I32, values[args[0].detail])
        return graph.make(node.op, node.type, *args, detail=node.detail)

    target, wave_size = find_target(machine.target), machine.wave_size
    if is_probe(form):
        replay(probe_meaning(target, wave_size, form), visit)
    else:
        replay(meaning(target, wave_size, form, machine.is_exact), visit)
    nodes = needed_by(each for each in graph.effects if each.op not in ANNOTATIONS)
    annotations = needed_by(each for each in graph.effects if each.op in ANNOTATIONS)
    if machine.hook and not is_probe(form):
        HOOKS[machine.hook](hooked := Graph(), nodes, form, machine.wave_size)
        nodes = hooked.nodes()
    uses = [use_of(node) for node in nodes if node.op in _REGISTER_OPS]
    leave = next((node for node in nodes if node.op is Op.LEAVE), None)
    return Template(
        nodes,
        frozenset(node.op for node in nodes + annotations),
        tuple(use for use in uses if use),
        indirect=None in uses,
        exit=leave.detail if leave else Exit.NEXT,
        conditional=leave is not None and leave.args[0].op is not Op.CONST,
        annotations=annotations,
    )


_REGISTER_OPS = {Op.READ_SCALAR, Op.READ_VECTOR, Op.WRITE_SCALAR, Op.WRITE_VECTOR}


def use_of(node: Node) -> Use | None:
    number, offset = node.args[0], 0
    if number.op is Op.CONST:
        return Use(node.op, node.detail, None, number.detail)
    if number.op is Op.ADD and number.args[1].op is Op.CONST:
        number, offset = number.args[0], number.args[1].detail
    return Use(node.op, node.detail, number.detail, offset) if number.op is Op.OPERAND else None
