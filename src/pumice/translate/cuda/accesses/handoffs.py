"""Where a wave may learn how far another wave of its workgroup has come.

That is at a barrier, or at a load that steers it and may read another's flag. The waves need not be
on the same path, so control flow does not show it.
"""

import math
from collections.abc import Iterator, Mapping
from itertools import product
from operator import or_
from typing import NamedTuple

from pumice.isa.instruction import EXEC
from pumice.semantics.ssa import ACCESSES, Node, Op, Space, needed_by
from pumice.translate.cuda.graph import Fence
from pumice.translate.cuda.plan import Body, Register
from pumice.translate.cuda.program import Program, Region
from pumice.translate.cuda.traits import READS
from pumice.translate.dataflow import predecessors, solve

WIDEST_FLAG = 8
_Registers = frozenset[Register]


class _Phases(NamedTuple):
    """How many barriers a wave can have passed."""

    least: int = 0
    most: float = 0

    def after(self, barriers: int) -> "_Phases":
        return _Phases(self.least + barriers, self.most + barriers)

    def join(self, other: "_Phases") -> "_Phases":
        return _Phases(min(self.least, other.least), max(self.most, other.most))


class Channel(NamedTuple):
    """What an effect goes through, and when."""

    space: Space | None  # none for a barrier
    pointers: frozenset[int]
    phases: _Phases

    def reaches(self, other: "Channel") -> bool:
        """Before the next barrier, which hands everything over anyway."""
        if self.phases.least > other.phases.most or other.phases.least > self.phases.most:
            return False
        if self.space is other.space:
            return bool(self.pointers & other.pointers) or not (self.pointers and other.pointers)
        spaces = {self.space, other.space}
        return Space.FLAT in spaces and None not in spaces


def is_barrier(node: Node) -> bool:
    return node.op is Op.FENCE and node.detail is Fence.BARRIER


def _may_be_flag(node: Node) -> bool:
    is_shared = node.op in ACCESSES and node.detail.space is not Space.PRIVATE
    return is_shared and node.detail.size <= WIDEST_FLAG and not node.detail.scalar


def _channels(program: Program, bodies: Mapping[Region, Body]) -> Iterator[tuple[Node, Channel]]:
    def transfer(region: Region, before: _Phases) -> dict[Region, _Phases]:
        after = before.after(sum(map(is_barrier, bodies[region].graph.effects)))
        again = after._replace(most=math.inf) if after.most else after
        return {
            to: again if to.index <= region.index else after for to in bodies[region].successors
        }

    for region, phases in program.flow(_Phases(), transfer, _Phases.join).items():
        graph, passed = bodies[region].graph, 0
        for node in graph.effects:
            if is_barrier(node):
                yield node, Channel(None, frozenset(), phases.after(passed))
                passed += 1
            elif _may_be_flag(node):
                pointers = graph.traits[node.args[1]].pointers
                yield node, Channel(node.detail.space, pointers, phases.after(passed))


def _steering_nodes(bodies: Mapping[Region, Body]) -> set[Node]:
    """Those on which a branch or EXEC depends."""
    before = predecessors({region: body.successors for region, body in bodies.items()})
    found: set[Node] = set()

    def transfer(region: Region, after: _Registers) -> dict[Region, _Registers]:
        body = bodies[region]
        written = body.all_writes()
        roots = [value for register, value in written.items() if register in after]
        found.update(nodes := needed_by([*roots, *filter(None, [body.condition])]))
        wanted = {Register.read_by(each) for each in nodes if each.op in READS}
        return dict.fromkeys(before[region], after.difference(written) | wanted)

    masks = frozenset({Register(EXEC), Register(EXEC + 1)})
    solve(dict.fromkeys(bodies, masks), transfer, or_, lambda region: -region.index)
    return found


class Handoffs:
    def __init__(self, program: Program, bodies: Mapping[Region, Body]) -> None:
        channels, steering = dict(_channels(program, bodies)), _steering_nodes(bodies)
        senders = {n: x for n, x in channels.items() if n.op is not Op.LOAD}
        receivers = {n: x for n, x in channels.items() if x.space is None or n in steering}
        ends = product(set(senders.values()), set(receivers.values()))
        links = [(sent, received) for sent, received in ends if sent.reaches(received)]
        told, heard = ({link[end] for link in links} for end in range(2))
        self.senders = {node: each for node, each in senders.items() if each in told}
        self.receivers = {node: each for node, each in receivers.items() if each in heard}


def mark_polls(program: Program, bodies: Mapping[Region, Body], handoffs: Handoffs) -> None:
    """Within a workgroup, an atomic load can be an ordinary one. ptxas would drop its loop."""
    for region, body in bodies.items():
        loads = [x for x in body.graph.effects if x.op is Op.LOAD and x in handoffs.receivers]
        for load in loads if loads and program.may_repeat(region) else ():
            body.graph.sites[load] = body.graph.sites[load]._replace(is_polled=True)
