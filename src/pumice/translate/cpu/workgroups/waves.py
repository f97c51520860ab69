"""The registers of a workgroup's waves, which take turns in one evaluation."""

from dataclasses import dataclass, field

from pumice.isa.instruction import EXEC
from pumice.semantics.ssa import Node
from pumice.semantics.state import TTMP8, WAVE_NUMBER_SHIFT, split_mode
from pumice.semantics.values import Value
from pumice.translate.cpu.analysis.facts import Facts, id_ramps
from pumice.translate.cpu.analysis.specialize import Specialized
from pumice.translate.cpu.workgroups.guards import Guards
from pumice.translate.cpu.workgroups.memory import WorkgroupGraph
from pumice.translate.flow import Unit
from pumice.translate.requests import Layout, Path


@dataclass
class _Wave:
    facts: Facts
    scalars: dict[Node, Node]
    active: dict[Node, Node] = field(default_factory=dict)
    whole: dict[Node, Node] = field(default_factory=dict)
    barriers: int = 0


class Waves(Specialized):
    """What they have not written comes from the first wave's record, as that starts."""

    graph: WorkgroupGraph
    new_graph = WorkgroupGraph

    def __init__(self, unit: Unit, layout: Layout, path: Path) -> None:
        super().__init__(unit.machine.wave_size, Facts())
        self._guards = Guards(self.graph)
        place = Value(self.graph, self.scalar(self.number(TTMP8)))
        self._waves = []
        for number, (ids, exec) in enumerate(zip(path.ids, path.execs, strict=True)):
            scalars = {self.number(TTMP8): (place | number << WAVE_NUMBER_SHIFT).node}
            facts = Facts(split_mode(unit.source.mode), id_ramps(layout, ids))
            self._waves.append(_Wave(facts, scalars | self._halves(exec)))
        self._resume(0)

    def _halves(self, exec: int) -> dict[Node, Node]:
        halves = range(self.wave_size // 32)
        return {self.number(EXEC + n): self.number(exec >> 32 * n) for n in halves}

    def turn_to(self, number: int) -> None:
        registers = self.facts, self.scalars, self.active, self.whole
        self._waves[self.graph.wave] = _Wave(*registers, self.graph.barriers)
        self._resume(number)

    def _resume(self, number: int) -> None:
        wave = self._waves[number]
        self.graph.start_turn(number, wave.barriers)
        self.facts, self.scalars = wave.facts, wave.scalars
        self.active, self.whole = wave.active, wave.whole

    def expect_exec(self, exec: int) -> None:
        self._guards.expect(self.exec(), exec)
        self.scalars.update(self._halves(exec))

    def require(self, condition: Node, guard_site: int) -> None:
        self._guards.expect(condition, 1)

    def scalar(self, number: Node) -> Node:
        return self._guards.known(super().scalar(number))
