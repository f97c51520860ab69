"""Guards that a uniform value is a constant, taken apart into the simplest tests."""

from pumice.native import abi
from pumice.semantics.ssa import ONES, Node, Op, Type
from pumice.semantics.values import Value
from pumice.translate.cpu.analysis.all_lanes import AllLanes
from pumice.translate.cpu.analysis.ramps import RampGraph


class Guards:
    def __init__(self, graph: RampGraph) -> None:
        self._graph = graph
        self._all_lanes = AllLanes(graph)
        self._known: dict[Node, Node] = {}

    def known(self, node: Node) -> Node:
        """Its constant, if the guards so far have settled that."""
        if node.op in (Op.LOW, Op.HIGH) and node.args[0] in self._known:
            return self._graph.make(node.op, node.type, self._known[node.args[0]])
        return self._known.get(node, node)

    def expect(self, node: Node, value: int) -> None:
        node = self.known(node)
        if parts := self._causes(node, value):
            for each in parts:
                self.expect(*each)
        else:
            tested = Value(self._graph, node)
            holds = tested ^ (not value) if node.type is Type.BOOL else tested.eq(value)
            self._graph.make(Op.REQUIRE, Type.VOID, holds.node, detail=abi.NO_GUARD)
        if node.op is not Op.CONST:
            self._known[node] = self._graph.const(node.type, value)

    def _causes(self, node: Node, value: int) -> list[tuple[Node, int]]:
        """Values of other nodes that give it this one, where there is just one such choice."""
        op, args, ones = node.op, node.args, ONES[node.type]
        constants = [arg.constant for arg in args]
        if op is Op.XOR and constants[1] is not None:
            return [(args[0], value ^ constants[1])]
        if (op, value) in ((Op.AND, ones), (Op.OR, 0)):
            return [(arg, value) for arg in args]
        if op is Op.ICMP and node.detail == ("ne", "eq")[value] and constants[1] is not None:
            return [(args[0], constants[1])]
        if op is Op.SELECT and None not in constants[1:] and value in constants[1:]:
            return [(args[0], value == constants[1])]
        if op is Op.PAIR:
            return [(args[0], value & ONES[Type.I32]), (args[1], value >> 32)]
        if op is Op.BALLOT and value in (0, ones):
            test = self._all_lanes.are(args[0], bool(value))
            return [] if test is None else [(test.node, 1)]
        return []
