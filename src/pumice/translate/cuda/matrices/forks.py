"""Where the waves of a workgroup may go different ways."""

from collections.abc import Iterable, Mapping
from operator import or_

from pumice.semantics.ssa import EFFECTS, Node, Op
from pumice.translate.cuda.plan import Body, Register
from pumice.translate.cuda.program import Program, Region
from pumice.translate.cuda.traits import READS
from pumice.translate.dataflow import reach

_Registers = frozenset[Register]


def _may_differ(body: Body, node: Node) -> bool:
    """Between waves, whatever its arguments are."""
    if node.op is Op.LOAD and node.detail.scalar:
        return body.graph.sites[node].may_change
    return node.varying or node.op is Op.CLOCK or node.op in EFFECTS


class Forks:
    """The registers `of_wave` tell the waves apart at the start."""

    def __init__(
        self, program: Program, bodies: Mapping[Region, Body], of_wave: Iterable[Register]
    ) -> None:
        self._bodies = bodies
        self.differing: set[Node] = set()  # between waves that have come the same way
        program.flow(frozenset(of_wave), self._transfer, or_)
        forks = (x for x in bodies.values() if self.differing & {x.condition, x.target})
        firsts = (successor for body in forks for successor in body.successors)
        self.after = reach(firsts, lambda region: bodies[region].successors)

    def _transfer(self, region: Region, before: _Registers) -> dict[Region, _Registers]:
        body, differing = self._bodies[region], self.differing
        for node in body.nodes():
            is_old = node.op in READS and Register.read_by(node) in before
            if _may_differ(body, node) or is_old or differing.intersection(node.args):
                differing.add(node)
        written = body.all_writes()
        after = before.difference(written) | {x for x in written if written[x] in differing}
        return dict.fromkeys(body.successors, after)
