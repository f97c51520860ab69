"""Where NVIDIA's memory model needs a fence or a warp's barrier to give the order that AMD's does.

The lanes of a wave are in lockstep, but threads are not. And once a wave has waited for its stores,
whoever sees a later one sees those too. Often a release is no more than that, with a plain store
for its flag. So the fence goes before the first write after such a wait that could be a flag.
"""

from collections.abc import Mapping
from enum import Flag, auto
from operator import or_

from pumice.isa.targets import Feature, find_target
from pumice.semantics.ssa import ACCESSES, Node, Op, Space, WaitCounter
from pumice.translate.cuda.graph import Fence, ThreadGraph
from pumice.translate.cuda.plan import Body
from pumice.translate.cuda.program import Program, Region

_WIDEST_FLAG = 8


class _Pending(Flag):
    """What a wave may have done since the last fence that covers it."""

    NONE = 0
    LDS_READ = auto()
    LDS_WRITE = auto()
    GLOBAL_READ = auto()
    GLOBAL_WRITE = auto()
    ANY_ACCESS = auto()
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
    Fence.LOCKSTEP: _UNRELEASED | _Pending.ANY_ACCESS,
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


def place_fences(program: Program, bodies: Mapping[Region, Body]) -> dict[Node, Fence | None]:
    """What has to come before each access, and what each fence comes to."""
    placed: dict[Node, Fence | None] = {}
    # There, a plain store stays in one chiplet's cache, where it tells nobody anything.
    marks_flags = Feature.CDNA3 in find_target(program.source.machine.target).features

    def release(graph: ThreadGraph, write: Node, pending: _Pending) -> Fence | None:
        is_plain = write.op is Op.STORE and not graph.sites[write].is_scoped
        if not pending & _WAITED or write.detail.size > _WIDEST_FLAG or (is_plain and marks_flags):
            return None
        if graph.pointers.may_be_on_host(graph.traits[write.args[1]]):
            return Fence.SYSTEM
        return Fence.GPU if pending & _Pending.WAIT_FOR_GPU else None

    def transfer(region: Region, pending: _Pending) -> dict[Region, _Pending]:
        body, last = bodies[region], None
        for position, node in enumerate(body.graph.effects):
            pending = _after_wait(pending, body.waits.get(position))
            fence, adds = None, _Pending.NONE
            if node.op is Op.FENCE:
                fence = Fence(node.detail or Fence.SYSTEM)
                if fence is Fence.WORKGROUP and not pending & _Pending.ANY_ACCESS:
                    fence = None
            elif node.op in ACCESSES and node.detail.space in _READS and not node.detail.scalar:
                reads, writes = _READS[node.detail.space], _WRITES[node.detail.space]
                clashes, adds = (writes, reads) if node.op is Op.LOAD else (reads | writes, writes)
                site = body.graph.sites[node], node.detail.space
                fence = Fence.LOCKSTEP if pending & clashes and site != last else None
                if adds & _Pending.GLOBAL_WRITE:
                    fence = release(body.graph, node, pending) or fence
                    adds |= _writes_on(node.detail.counters)
                adds, last = adds | _Pending.ANY_ACCESS, site
            placed[node] = fence
            pending = (pending & _LEFT[fence] if fence else pending) | adds
        pending = _after_wait(pending, body.waits.get(len(body.graph.effects)))
        return dict.fromkeys(body.successors, pending)

    program.flow(_Pending.NONE, transfer, or_)
    return placed
