"""Symbolic execution of straight code: templates in, one graph out, with registers resolved."""

from collections.abc import Sequence

from pumice.isa.instruction import EXEC
from pumice.semantics.graph import Graph, replay
from pumice.semantics.ssa import ACCESSES, EFFECTS, NOTES, Lanes, Node, Op, Type, needed_by
from pumice.translate.template import Template

# All others are only copied.
_INTERPRETED = EFFECTS | {
    *(Op.CONST, Op.OPERAND, Op.NEXT_PC, Op.READ_SCALAR, Op.READ_VECTOR),
    *(Op.LIKELY, Op.SHORTCUT, Op.INSIDE, Op.NAMED, Op.ESTIMATE),
}


class Evaluation:
    """Registers are keyed by the node of their number, which in a handler is not a constant.

    A VGPR has two values: `active` is right in the active lanes and is what most instructions
    read, and `whole` is right in every lane. Often nothing needs the second.
    """

    def __init__(self, graph: Graph, wave_size: int) -> None:
        self.graph = graph
        self.wave_size = wave_size
        self.scalars: dict[Node, Node] = {}  # those written so far
        self.active: dict[Node, Node] = {}
        self.whole: dict[Node, Node] = {}
        self.condition: Node | None = None  # under which the last instruction leaves
        self.places: dict[Node, int] = {}  # each access's instruction

    def number(self, register: int) -> Node:
        return self.graph.const(Type.I32, register)

    def initial_scalar(self, number: Node) -> Node:
        return self.graph.make(Op.READ_SCALAR, Type.I32, number)

    def initial_vector(self, number: Node, lanes: Lanes) -> Node:
        return self.graph.make(Op.READ_VECTOR, Type.I32, number)

    def scalar(self, number: Node) -> Node:
        return self.scalars.get(number) or self.initial_scalar(number)

    def vector(self, number: Node, lanes: Lanes) -> Node:
        written = self.whole if lanes is Lanes.ALL else self.active
        return written.get(number) or self.initial_vector(number, lanes)

    def exec(self) -> Node:
        low = self.scalar(self.number(EXEC))
        if self.wave_size == 32:
            return low
        return self.graph.make(Op.PAIR, Type.I64, low, self.scalar(self.number(EXEC + 1)))

    def likely(self, condition: Node) -> Node:
        return condition

    def shortcut(self, condition: Node) -> Node:
        return self.graph.const(Type.BOOL, 0)

    def inside(self, condition: Node) -> Node:
        return condition

    def named(self, function: str, result: Node, *operands: Node) -> Node:
        return result

    def estimate(self, function: str, result: Node, argument: Node) -> Node:
        return result

    def run(
        self, template: Template, operands: Sequence[int] | None = None, place: range | None = None
    ) -> None:
        """Without `operands` and `place` (the instruction's bytes), they stay run-time values."""
        if template.hint and self.replay(template.hint, operands)[-1].constant:
            template = template.if_likely
        self.replay(template.nodes, operands, place)

    def replay(
        self, nodes: list[Node], operands: Sequence[int] | None = None, place: range | None = None
    ) -> list[Node]:
        """The values of some of a template's nodes."""
        graph = self.graph

        def visit(node: Node, args: list[Node]) -> Node:
            op = node.op
            if op not in _INTERPRETED:
                return graph.make(op, node.type, *args, detail=node.detail)
            if op is Op.CONST:
                return graph.const(node.type, node.detail)
            if op is Op.OPERAND and operands:
                return graph.const(Type.I32, operands[node.detail])
            if op is Op.READ_SCALAR:
                return self.scalar(args[0])
            if op is Op.READ_VECTOR:
                return self.vector(args[0], node.detail)
            if op is Op.LIKELY:
                return self.likely(args[0])
            if op is Op.SHORTCUT:
                return self.shortcut(args[0])
            if op is Op.INSIDE:
                return self.inside(args[0])
            if op is Op.NAMED:
                return self.named(node.detail, *args)
            if op is Op.ESTIMATE:
                return self.estimate(node.detail, *args)
            if op is Op.NEXT_PC and place:
                return graph.make(op, node.type, detail=place.stop)
            if op is Op.WRITE_SCALAR:
                self.scalars[args[0]] = args[1]
            elif op is Op.WRITE_VECTOR:
                self._write_vector(args[0], args[1], node.detail)
            elif op is Op.LEAVE:
                self.condition = args[0]
            else:
                node = graph.make(op, node.type, *args, detail=node.detail)
                if place and (op in ACCESSES or op in NOTES or op is Op.ROUTINE):
                    self.places.setdefault(node, place.start)
            return node

        return replay(nodes, visit)

    def _write_vector(self, number: Node, value: Node, lanes: Lanes) -> None:
        whole = value
        if lanes is Lanes.ACTIVE:
            active = self.graph.make(Op.LANE_BIT, Type.BOOL, self.exec(), detail=Lanes.ALL)
            old = self.vector(number, Lanes.ALL)
            whole = self.graph.make(Op.SELECT, Type.I32, active, value, old)
        self.active[number], self.whole[number] = value, whole

    def commit(self, op: Op, number: Node, value: Node) -> None:
        """Have the finished code write a register of the wave record, in all lanes."""
        self.graph.make(op, Type.VOID, number, value)

    def commit_all(self) -> None:
        for op, written in ((Op.WRITE_VECTOR, self.whole), (Op.WRITE_SCALAR, self.scalars)):
            for number, value in written.items():
                self.commit(op, number, value)

    def nodes(self) -> list[Node]:
        return needed_by([*self.graph.effects, *([self.condition] if self.condition else [])])
