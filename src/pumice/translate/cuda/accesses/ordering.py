"""Where NVIDIA's memory model needs a fence or a warp's barrier to give the order that AMD's does.

The lanes of a wave are in lockstep, but threads are not. And once a wave has waited for its stores,
whoever sees a later one sees those too. Often a release is no more than that, with a plain store
for its flag. So the fence goes before the first write after such a wait that could be a flag.
The stores may also be those of another wave, which has handed them over within the workgroup.
"""

from collections.abc import Mapping
from enum import Flag, auto
from functools import reduce
from operator import or_

from pumice.isa.targets import Feature, find_target
from pumice.semantics.ssa import ACCESSES, Node, Op, Space, WaitCounter
from pumice.translate.cuda.accesses.handoffs import WIDEST_FLAG, Channel, Handoffs
from pumice.translate.cuda.graph import Fence, ThreadGraph
from pumice.translate.cuda.plan import Body
from pumice.translate.cuda.program import Program, Region


class _Pending(Flag):
    """What a wave may have done since the last fence that covers it."""

    NONE = 0
    LDS_READ = auto()
    LDS_WRITE = auto()
    GLOBAL_READ = auto()
    GLOBAL_WRITE = auto()
    ANY_ACCESS = auto()
    UNSHARED_WRITE = auto()  # to global memory, which the workgroup may not see yet
    WRITE_ON_VM = auto()
    WRITE_ON_VS = auto()
    WAIT_FOR_GPU = auto()  # for a write, which the rest of the GPU may then count on
    WAIT_FOR_HOST = auto()


_READS = {Space.LDS: _Pending.LDS_READ, Space.GLOBAL: _Pending.GLOBAL_READ}
_WRITES = {Space.LDS: _Pending.LDS_WRITE, Space.GLOBAL: _Pending.GLOBAL_WRITE}
for _table in (_READS, _WRITES):
    _table[Space.FLAT] = _table[Space.LDS] | _table[Space.GLOBAL]
_WAITED = _Pending.WAIT_FOR_GPU | _Pending.WAIT_FOR_HOST
_UNRELEASED = _Pending.WRITE_ON_VM | _Pending.WRITE_ON_VS | _WAITED
# What a fence leaves pending.
_LEFT = {
    Fence.LOCKSTEP: _UNRELEASED | _Pending.ANY_ACCESS | _Pending.UNSHARED_WRITE,
    Fence.BARRIER: _UNRELEASED,
    Fence.WORKGROUP: _UNRELEASED,
    Fence.GPU: _UNRELEASED & ~_Pending.WAIT_FOR_GPU,
    Fence.SYSTEM: _Pending.NONE,
}


def _writes_on(counters: WaitCounter) -> _Pending:
    on_vm = _Pending.WRITE_ON_VM if counters & WaitCounter.VM else _Pending.NONE
    return on_vm | _Pending.WRITE_ON_VS if counters & WaitCounter.VS else on_vm


def _after_wait(pending: _Pending, counters: WaitCounter | None) -> _Pending:
    done = counters and pending & _writes_on(counters)
    return pending & ~done | _WAITED if done else pending


def _left_by(access: Node) -> _Pending:
    kind = (_READS if access.op is Op.LOAD else _WRITES)[access.detail.space]
    if kind & _Pending.GLOBAL_WRITE:
        kind |= _writes_on(access.detail.counters) | _Pending.UNSHARED_WRITE
    return kind | _Pending.ANY_ACCESS


class _Placer:
    def __init__(self, program: Program, bodies: Mapping[Region, Body], handoffs: Handoffs) -> None:
        self.placed: dict[Node, Fence | None] = {}
        self.sent: dict[Channel, _Pending] = {}
        self._bodies = bodies
        self._handoffs = handoffs
        # There, a plain store stays in one chiplet's cache, where it tells nobody anything.
        self._marks_flags = Feature.CDNA3 in find_target(program.source.machine.target).features

    def _release(self, graph: ThreadGraph, write: Node, pending: _Pending) -> Fence | None:
        is_plain = write.op is Op.STORE and not graph.sites[write].is_scoped
        if not pending & _WAITED or write.detail.size > WIDEST_FLAG:
            return None
        if is_plain and self._marks_flags:
            return None
        if graph.pointers.may_be_on_host(graph.traits[write.args[1]]):
            return Fence.SYSTEM
        return Fence.GPU if pending & _Pending.WAIT_FOR_GPU else None

    def _before_access(
        self, graph: ThreadGraph, access: Node, pending: _Pending, is_repeat: bool
    ) -> Fence | None:
        """It `is_repeat` if the access before it belongs to the same instruction."""
        is_global_write = _left_by(access) & _Pending.GLOBAL_WRITE
        if is_global_write and (release := self._release(graph, access, pending)):
            return release
        if pending & _Pending.UNSHARED_WRITE and access in self._handoffs.senders:
            return Fence.WORKGROUP
        reads, writes = _READS[access.detail.space], _WRITES[access.detail.space]
        clashes = writes if access.op is Op.LOAD else reads | writes
        return Fence.LOCKSTEP if pending & clashes and not is_repeat else None

    def _hand_over(self, node: Node, pending: _Pending) -> _Pending:
        """With what another wave may have left unreleased.

        Before gfx10, a workgroup's stores keep their order, so LLVM hands them over with no wait.
        """
        if pending & _UNRELEASED and (channel := self._handoffs.senders.get(node)):
            handed = _after_wait(pending, WaitCounter.VM) & _UNRELEASED
            self.sent[channel] = self.sent.get(channel, _Pending.NONE) | handed
        if channel := self._handoffs.receivers.get(node):
            return reduce(or_, (x for way, x in self.sent.items() if way.reaches(channel)), pending)
        return pending

    def transfer(self, region: Region, pending: _Pending) -> dict[Region, _Pending]:
        body, last = self._bodies[region], None
        for position, node in enumerate(body.graph.effects):
            pending = _after_wait(pending, body.waits.get(position))
            fence, adds = None, _Pending.NONE
            if node.op is Op.FENCE:
                fence = Fence(node.detail or Fence.SYSTEM)
                if fence is Fence.WORKGROUP and not pending & _Pending.ANY_ACCESS:
                    fence = None
            elif node.op in ACCESSES and node.detail.space in _READS and not node.detail.scalar:
                site = body.graph.sites[node], node.detail.space
                fence = self._before_access(body.graph, node, pending, is_repeat=site == last)
                adds, last = _left_by(node), site
            self.placed[node] = fence
            pending = self._hand_over(node, pending & _LEFT[fence] if fence else pending) | adds
        pending = _after_wait(pending, body.waits.get(len(body.graph.effects)))
        return dict.fromkeys(body.successors, pending)


def place_fences(
    program: Program, bodies: Mapping[Region, Body], handoffs: Handoffs
) -> dict[Node, Fence | None]:
    """What has to come before each access, and what each fence comes to."""
    placer, sent = _Placer(program, bodies, handoffs), None
    while sent != placer.sent:
        sent = dict(placer.sent)
        program.flow(_Pending.NONE, placer.transfer, or_)
    return placer.placed
