"""A block's nodes as a sequence of loops over the wave.

A whole wave does not fit the host's registers, so lanewise work runs a slice of lanes at a time.
What needs all lanes at once (a ballot, a permutation, a gather) stands between two such loops.
Registers change only in the last loop, which follows every guard, so a block that deoptimizes
has done nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from pumice.semantics.ssa import ACCESSES, BITS, Node, Op, Space
from pumice.translate.cpu.analysis.ordering import in_best_order
from pumice.translate.cpu.frame import REGISTERS

# Varying nodes that any loop can read afresh from memory or from scalars.
SOURCES = frozenset(
    {Op.READ_VECTOR, Op.RAMP, Op.LANE, Op.TABLE, Op.LANE_BIT, Op.PART}
    | {Op.PERMUTE, Op.PUSH, Op.DIRECTED_FMA, Op.ELEMENT}
)
# Those of them that already lie in memory as an array of lanes.
ARRAYS = frozenset({Op.READ_VECTOR, Op.TABLE, Op.PERMUTE, Op.PUSH, Op.DIRECTED_FMA, Op.ELEMENT})
_WHOLE_WAVE = frozenset(
    {Op.LOAD, Op.PERMUTE, Op.PUSH, Op.DIRECTED_FMA, Op.READ_LANE, Op.MATRIX, Op.ELEMENT}
)
_FALLIBLE = frozenset({Op.LOAD, Op.ATOMIC, Op.ASSUME, Op.REQUIRE, Op.TAINT})
_BEFORE_WRITES = _WHOLE_WAVE | _FALLIBLE
_LONGEST_UNROLLED = 400  # nodes; compiling takes time in proportion
_SHORT = 16  # nodes, beside which counting the iterations matters
_IN_FLIGHT = 6  # independent operations that keep a core busy
_AFTER_WRITES = frozenset({Op.STORE, Op.ROUTINE, Op.WRITE_SCALAR, Op.COUNT, Op.TALLY, Op.REPORT})


@dataclass
class Phase:
    before: list[Node] = field(default_factory=list)  # uniform and whole-wave nodes
    lanewise: list[Node] = field(default_factory=list)
    arrays: list[Node] = field(default_factory=list)  # left in memory for later
    outputs: list[Node] = field(default_factory=list)  # ballots, register writes, data to store


def array_arguments(node: Node) -> Sequence[Node]:
    """The arguments that a node takes as arrays of lanes."""
    if node.op in ACCESSES:
        if node.detail.affine or (node.op is Op.LOAD and not node.varying):
            return ()
        return node.args[2:3] if node.args[3].constant == 0 else node.args[2:4]
    if node.op is Op.MATRIX:
        return node.args
    if node.op is Op.DIRECTED_FMA:
        return node.args[1:] if node.varying else ()
    if node.op in (Op.PERMUTE, Op.PUSH):
        return node.args[:2]
    return node.args[:1] if node.op is Op.READ_LANE else ()


def _lane_arguments(node: Node) -> Sequence[Node]:
    """The arguments that a node consumes inside a loop."""
    if node.op in ACCESSES:
        return node.args[4:]
    return node.args[1:] if node.op is Op.WRITE_VECTOR else node.args


def _levels(nodes: Sequence[Node], atomics_from: int) -> tuple[dict[Node, int], int]:
    """The phase in which each node is ready, and the last that has a loop."""
    level: dict[Node, int] = {}
    last = guarded = loads_from = stores_from = 0
    for node in nodes:
        ready = max((level[arg] for arg in node.args), default=0)
        if node.op in (Op.REQUIRE, Op.LOAD, Op.TAINT):  # a failed guard means that it must not run
            ready = max(ready, guarded)
            guarded = ready if node.op is Op.REQUIRE else guarded
        if node.op is Op.BALLOT:
            ready += 1
        elif node.op in _WHOLE_WAVE or node.op is Op.ATOMIC:
            computed = [arg for arg in array_arguments(node) if not _is_array(arg)]
            data = node.args[4:] if node.op is Op.ATOMIC else ()
            ready = max([ready, *(level[arg] + 1 for arg in (*computed, *data))])
            ready = max(ready, atomics_from) if node.op is Op.ATOMIC else ready
        if _is_ordered(node) and node.op is Op.LOAD:
            ready = max(ready, loads_from)
            stores_from = max(stores_from, ready + 1)  # after the loop that reads it
        elif _is_ordered(node):
            packed = 1 + max(level[arg] for arg in node.args[2:])
            ready = loads_from = stores_from = max(ready, stores_from, packed)
        level[node] = ready
        if node.op in _BEFORE_WRITES or node.op in (Op.WRITE_VECTOR, Op.STORE):
            last = max(last, ready)
        elif node.op is Op.BALLOT:
            last = max(last, ready - 1)
    return level, last


def _is_ordered(node: Node) -> bool:
    return node.op in ACCESSES and bool(node.detail.is_ordered)


def _follows_writes(node: Node) -> bool:
    return node.op in _AFTER_WRITES and not _is_ordered(node)


def schedule(nodes: Sequence[Node], vector_bits: int) -> list[Phase]:
    """The last phase has no loop: it is what follows the writes."""
    level, last = _levels(nodes, 0)
    if any(node.op is Op.ATOMIC for node in nodes):  # they follow every load and check
        level, last = _levels(nodes, max(level[node] for node in nodes if node.op in _FALLIBLE))
    phases = [Phase() for _ in range(last + 2)]
    writes_registers = any(node.op is Op.WRITE_VECTOR for node in nodes)
    for node in sorted(nodes, key=lambda node: _follows_writes(node) or node.op is Op.ATOMIC):
        if _follows_writes(node):
            phases[-1].before.append(node)
        elif (
            node.op in _WHOLE_WAVE
            or node.op in ACCESSES
            or not (node.varying or node.op in (Op.BALLOT, Op.WRITE_VECTOR))
        ):
            phases[level[node]].before.append(node)
        feeding = last if node.op is Op.WRITE_VECTOR or _follows_writes(node) else level[node] - 1
        if node.op in (Op.BALLOT, Op.WRITE_VECTOR, Op.STORE, Op.ATOMIC):
            phases[feeding].outputs.append(node)
        for arg in array_arguments(node):
            # A store follows the register writes, which may replace its address.
            if not _is_array(arg) or (node.op is Op.STORE and writes_registers):
                phases[feeding].arrays.append(arg)
    _place_lanewise(phases)
    for phase in phases:
        results = {*phase.arrays, *(arg for each in phase.outputs for arg in _lane_arguments(each))}
        phase.lanewise = in_best_order(phase.lanewise, results, REGISTERS[vector_bits])
    return phases


def _is_array(node: Node) -> bool:
    return node.varying and node.op in ARRAYS


def _may_change(node: Node) -> bool:
    if node.op is not Op.PART or not node.varying or node.args[0].op is not Op.LOAD:
        return False
    return node.args[0].detail.space in (Space.GLOBAL, Space.FLAT) or _is_ordered(node.args[0])


def _place_lanewise(phases: list[Phase]) -> None:
    """Compute each node in the first loop that needs it, and keep it if a later one does.

    What another thread may write is read in one loop too, all parts of a load together. What the
    trace itself may write is read at once.
    """
    placed = {node: phase for phase in phases for node in phase.before if _is_ordered(node)}
    for phase in phases:
        pending = [*phase.arrays, *(arg for each in phase.outputs for arg in _lane_arguments(each))]
        while pending:
            node = pending.pop()
            if _may_change(node) and (first := placed.setdefault(node.args[0], phase)) is not phase:
                first.arrays.append(node)
            if not node.varying or node.op in SOURCES:
                continue
            if node not in placed:
                placed[node] = phase
                phase.lanewise.append(node)
                pending += node.args
            elif placed[node] is not phase:
                placed[node].arrays.append(node)
        phase.lanewise.sort(key=lambda node: node.order)


def slices_at_once(phase: Phase, vector_bits: int) -> int:
    """As many as the host's registers hold, judged by the most values that are live at once.

    A long loop whose nodes do not wait for each other gains nothing, and is quicker to compile.
    """
    depth: dict[Node, int] = {}
    for node in phase.lanewise:
        depth[node] = 1 + max(depth.get(arg, 0) for arg in node.args)
    length = len(phase.lanewise) + len(phase.outputs) + len(phase.arrays)
    if length > _SHORT and length >= _IN_FLIGHT * max(depth.values(), default=1):
        return 1
    live = most_live(phase.lanewise)
    registers = REGISTERS[vector_bits]
    if 4 * live <= registers and len(phase.lanewise) <= _LONGEST_UNROLLED:
        moved = sum(len(_lane_arguments(each)) for each in phase.outputs)
        if length <= _SHORT and 4 * moved > registers:
            return 1  # unrolled, all would be loaded first, and spilled
        return 8 if length <= _SHORT else 4
    return 2 if live <= registers else 1


def most_live(nodes: Sequence[Node]) -> int:
    """The host's registers that one slice of these takes."""
    last_use = {arg: index for index, node in enumerate(nodes) for arg in node.args}
    first_use = {
        arg: index for index, node in reversed(list(enumerate(nodes))) for arg in node.args
    }
    first_use |= {node: index + 1 for index, node in enumerate(nodes)}
    changes = [0] * (len(nodes) + 2)
    for node, last in last_use.items():
        if node.varying and first_use[node] < last:
            changes[first_use[node]] += 1 + (BITS[node.type] == 64)
            changes[last] -= 1 + (BITS[node.type] == 64)
    return max(accumulate(changes)) + 1
