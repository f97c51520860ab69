"""Where NVIDIA's memory model needs a fence or a warp's barrier to give the order that AMD's does.

The lanes of a wave are in lockstep, but threads are not. And on an AMD card a release is often no
more than a wait for earlier stores, which has to be told from the far commoner wait for a load.
"""

from collections.abc import Iterable, Mapping, Sequence
from enum import Flag, StrEnum, auto
from operator import or_

from pumice.isa.instruction import Instruction
from pumice.isa.targets import find_target
from pumice.semantics.counters import store_counter
from pumice.semantics.ssa import ACCESSES, Exit, Node, Op, Space
from pumice.translate.cuda.graph import ThreadGraph
from pumice.translate.cuda.program import Program, Region
from pumice.translate.template import Template


class Fence(StrEnum):
    """A FENCE's detail is one of these, or None for the system."""

    LOCKSTEP = auto()
    WORKGROUP = auto()
    RELEASE = auto()  # for the system, if anything was written
    SYSTEM = auto()


def _vectors(effects: Template, instruction: Instruction, *ops: Op) -> int:
    numbers = {use.number(instruction.operands) for use in effects.uses if use.op in ops}
    return sum(1 << number for number in numbers)


def find_releases(program: Program) -> set[int]:
    """The offsets of the waits for stores that neither a barrier nor a pending load explains."""
    stores = store_counter(find_target(program.source.machine.target).generation)
    found: dict[Region, list[int]] = {}

    def transfer(region: Region, loading: int) -> dict[Region, int]:
        found[region] = []
        for index, instruction in enumerate(region.instructions):
            effects = program.template(instruction)
            if effects.annotated(Op.WAIT, instruction.operands).get(stores) == 0:
                if not _is_explained(program, region.instructions[index + 1 :], loading):
                    found[region].append(instruction.offset)
                loading = 0
            elif any(
                each.op in ACCESSES and each.detail.counters & stores for each in effects.nodes
            ):
                loading |= _vectors(effects, instruction, Op.WRITE_VECTOR)
        return dict.fromkeys(region.successors, loading)

    program.flow(0, transfer, or_)
    return {offset for offsets in found.values() for offset in offsets}


def _is_explained(program: Program, rest: Sequence[Instruction], loading: int) -> bool:
    steps = [(effects, each) for each in rest if (effects := program.template(each)).nodes]
    for effects, instruction in steps[:1]:
        if _vectors(effects, instruction, Op.READ_VECTOR, Op.WRITE_VECTOR) & loading:
            return True
    return any(effects.exit in (Exit.BARRIER, Exit.END) for effects, _ in steps[-1:]) and not any(
        effects.ops & {Op.STORE, Op.ATOMIC} for effects, _ in steps
    )


class _Pending(Flag):
    """What a wave may have done since the last fence that covers it."""

    NONE = 0
    LDS_READ = auto()
    LDS_WRITE = auto()
    GLOBAL_READ = auto()
    GLOBAL_WRITE = auto()
    ANY_ACCESS = auto()
    UNRELEASED = auto()


_READS = {Space.LDS: _Pending.LDS_READ, Space.GLOBAL: _Pending.GLOBAL_READ}
_WRITES = {Space.LDS: _Pending.LDS_WRITE, Space.GLOBAL: _Pending.GLOBAL_WRITE | _Pending.UNRELEASED}
for _table in (_READS, _WRITES):
    _table[Space.FLAT] = _table[Space.LDS] | _table[Space.GLOBAL]
_LASTING = _Pending.ANY_ACCESS | _Pending.UNRELEASED


def place_fences(
    program: Program,
    graphs: Mapping[Region, ThreadGraph],
    successors: Mapping[Region, Iterable[Region]],
) -> dict[Node, Fence | None]:
    """What has to come before each access, and what each fence comes to."""
    placed: dict[Node, Fence | None] = {}

    def transfer(region: Region, pending: _Pending) -> dict[Region, _Pending]:
        graph, last = graphs[region], None
        for node in graph.effects:
            if node.op is Op.FENCE:
                placed[node], pending = _after_fence(Fence(node.detail or Fence.SYSTEM), pending)
            elif node.op in ACCESSES and node.detail.space in _READS and not node.detail.scalar:
                reads, writes = _READS[node.detail.space], _WRITES[node.detail.space]
                clashes = writes if node.op is Op.LOAD else reads | writes
                site = graph.sites[node], node.detail.space
                placed[node] = None
                if pending & clashes & ~_LASTING and site != last:
                    placed[node], pending = Fence.LOCKSTEP, pending & _LASTING
                pending |= (reads if node.op is Op.LOAD else writes) | _Pending.ANY_ACCESS
                last = site
        if region.exit is Exit.BARRIER:
            pending &= _Pending.UNRELEASED
        return dict.fromkeys(successors[region], pending)

    program.flow(_Pending.NONE, transfer, or_)
    return placed


def _after_fence(fence: Fence, pending: _Pending) -> tuple[Fence | None, _Pending]:
    if fence is Fence.WORKGROUP:
        return fence if pending & _Pending.ANY_ACCESS else None, pending & _Pending.UNRELEASED
    if fence is Fence.RELEASE and not pending & _Pending.UNRELEASED:
        return None, pending
    return Fence.SYSTEM, _Pending.NONE
