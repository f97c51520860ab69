"""Evaluation in which every register has a fixed number, as PTX demands."""

from functools import cache

from pumice.isa.instruction import VCC, Instruction
from pumice.semantics.graph import Graph
from pumice.semantics.ssa import Lanes, Node, Op, Type
from pumice.translate.cuda.program import Program
from pumice.translate.evaluation import Evaluation

_vectors_in_reach = cache(Program.vectors_in_reach)


class DirectEvaluation(Evaluation):
    """An indirect access becomes a choice among all the registers that it can mean."""

    def __init__(self, graph: Graph, program: Program) -> None:
        super().__init__(graph, program.wave_size)
        self.program = program

    def step(self, instruction: Instruction) -> None:
        self.program.run(self, instruction)
        if self.program.template(instruction).indirect:
            for number in [each for each in self.scalars if each.op is not Op.CONST]:
                value = self.scalars.pop(number)
                for each in map(self.number, range(VCC)):
                    self.scalars[each] = self._if_same(number, each, value, self.scalar(each))

    def _if_same(self, a: Node, b: Node, value: Node, otherwise: Node) -> Node:
        is_same = self.graph.make(Op.ICMP, Type.BOOL, a, b, detail="eq")
        return self.graph.make(Op.SELECT, Type.I32, is_same, value, otherwise)

    def scalar(self, number: Node) -> Node:
        if number.op is Op.CONST:
            return super().scalar(number)
        value = self.number(0)
        for each in map(self.number, range(VCC)):
            value = self._if_same(number, each, self.scalar(each), value)
        return value

    def vector(self, number: Node, lanes: Lanes) -> Node:
        if number.op is Op.CONST:
            return self.read_vector(number, lanes)
        value = self.number(0)
        for each in map(self.number, _vectors_in_reach(self.program)):
            value = self._if_same(number, each, self.read_vector(each, lanes), value)
        return value

    def _write_vector(self, number: Node, value: Node, lanes: Lanes) -> None:
        if number.op is Op.CONST:
            return self.write_vector(number, value, lanes)
        for each in map(self.number, _vectors_in_reach(self.program)):
            old = self.read_vector(each, lanes)
            self.write_vector(each, self._if_same(number, each, value, old), lanes)
        return None

    def read_vector(self, number: Node, lanes: Lanes) -> Node:
        return super().vector(number, lanes)

    def write_vector(self, number: Node, value: Node, lanes: Lanes) -> None:
        super()._write_vector(number, value, lanes)
