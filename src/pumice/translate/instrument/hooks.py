"""Instrumentation. A hook rebuilds an instruction's nodes in a new graph, with its own beside."""

from collections.abc import Callable
from enum import IntEnum, auto

from pumice.isa.encodings import DUAL_ISSUE, VECTOR_ALU, Encoding
from pumice.isa.instruction import Form
from pumice.native import abi
from pumice.semantics.graph import Graph, replay
from pumice.semantics.ssa import ACCESSES, Exit, Node, Op, Space, Type, Watch
from pumice.semantics.values import U32, U64, Value
from pumice.translate.instrument.nans import NanPropagation, add_alarm
from pumice.translate.instrument.shadows import Propagation, active_lanes

BYTES_LOADED, BYTES_STORED = 0, 1


class Counter(IntEnum):
    """The first fields of a trace's tally: the classes of instruction, then two sums of lanes."""

    SCALAR = 0
    BRANCH = auto()
    SCALAR_MEMORY = auto()
    VECTOR = auto()
    MATRIX = auto()
    VECTOR_MEMORY = auto()
    LDS = auto()
    OTHER = auto()  # waits, barriers and messages
    ACTIVE_LANES = auto()
    LANES = auto()


_CLASSES = {
    **dict.fromkeys((Encoding.SOP1, Encoding.SOP2, Encoding.SOPC, Encoding.SOPK), Counter.SCALAR),
    **dict.fromkeys((Encoding.SOPP, Encoding.UNKNOWN), Counter.OTHER),
    Encoding.SMEM: Counter.SCALAR_MEMORY,
    Encoding.DS: Counter.LDS,
}
_FENCE_COUNTERS = {
    Watch.WAITS: abi.COUNTER_WAITS,
    Watch.RELEASES: abi.COUNTER_RELEASES,
    Watch.INVALIDATES: abi.COUNTER_INVALIDATIONS,
}
_WORK = {*ACCESSES, Op.ROUTINE, Op.WRITE_SCALAR, Op.WRITE_VECTOR}


def _count(graph: Graph, counter: int, amount: Value) -> None:
    graph.make(Op.COUNT, Type.VOID, amount.to(U64).node, detail=int(counter))


def count_bytes(graph: Graph, nodes: list[Node], form: Form, wave_size: int) -> None:
    """Count what lanes move through global and flat accesses. An atomic both loads and stores."""
    for access in graph.copy(nodes):
        if access.op not in ACCESSES or access.detail.scalar:
            continue
        lanes = Value(graph, access.args[0]).apply(Op.CTPOP).to(U64)
        for counter, unless in ((BYTES_LOADED, Op.STORE), (BYTES_STORED, Op.LOAD)):
            if access.op is not unless and access.detail.space in (Space.GLOBAL, Space.FLAT):
                _count(graph, counter, lanes * access.detail.size)


def watch(graph: Graph, nodes: list[Node], form: Form, wave_size: int) -> None:
    """Show every access to the observer."""
    used = {node.args[0] for node in nodes if node.op is Op.PART}
    second = [node for node in nodes if node.op in ACCESSES and node.detail.space is Space.LDS][1:]
    is_coherent = any(node.op is Op.FENCE for node in nodes)
    marks = form.modifiers.watch
    for mark, counter in _FENCE_COUNTERS.items():
        if marks & mark:
            _count(graph, counter, Value(graph, graph.const(Type.I32, 1)))

    def visit(node: Node, args: list[Node]) -> Node:
        detail = node.detail
        if node.op in ACCESSES:
            how = Watch.LOAD * (node.op is not Op.STORE) | Watch.STORE * (node.op is not Op.LOAD)
            acquires = node in used if node.op is Op.ATOMIC else is_coherent
            how |= Watch.SCALAR * detail.scalar | Watch.ACQUIRES * acquires
            how |= Watch.SECOND * (node in second)
            detail = detail._replace(watch=int(how) | marks)
            if marks & Watch.ALIGNS and args[1].op is Op.AND:
                address, mask = Value(graph, args[1].args[0]), Value(graph, args[0])
                dropped = (address & min(detail.size, 4) - 1).to(U32) << 1
                args[0] = (mask & ~(dropped.to(U64) if wave_size == 64 else dropped)).node
        return graph.make(node.op, node.type, *args, detail=detail)

    replay(nodes, visit)


def watch_with_shadows(graph: Graph, nodes: list[Node], form: Form, wave_size: int) -> None:
    watch(watched := Graph(), nodes, form, wave_size)
    Propagation(graph, wave_size).add(watched.nodes())


def watch_for_nans(graph: Graph, nodes: list[Node], form: Form, wave_size: int) -> None:
    watch(watched := Graph(), nodes, form, wave_size)
    add_alarm(graph, watched.nodes(), form, wave_size)


def watch_with_nans(graph: Graph, nodes: list[Node], form: Form, wave_size: int) -> None:
    watch(watched := Graph(), nodes, form, wave_size)
    nodes = watched.nodes()
    NanPropagation(graph, wave_size, nodes, form).add(nodes)


def class_of(form: Form, nodes: list[Node]) -> Counter:
    ops = {node.op for node in nodes}
    if Op.LEAVE in ops and nodes[-1].detail in (Exit.BRANCH, Exit.JUMP, Exit.CALL):
        return Counter.BRANCH
    if form.encoding in VECTOR_ALU:
        return Counter.MATRIX if Op.MATRIX in ops else Counter.VECTOR
    return _CLASSES.get(form.encoding, Counter.VECTOR_MEMORY) if ops & _WORK else Counter.OTHER


def trace(graph: Graph, nodes: list[Node], form: Form, wave_size: int) -> None:
    one, kind = Value(graph, graph.const(Type.I32, 1)), class_of(form, nodes)
    _count(graph, kind, one * (2 if form.encoding in DUAL_ISSUE else 1))
    if Counter.VECTOR <= kind <= Counter.LDS:
        _count(graph, Counter.ACTIVE_LANES, active_lanes(graph, wave_size).apply(Op.CTPOP))
        _count(graph, Counter.LANES, one * wave_size)
    watch(graph, nodes, form, wave_size)


HOOKS: dict[str, Callable[[Graph, list[Node], Form, int], None]] = {
    "count-bytes": count_bytes,
    "watch": watch,
    # The checker's. Their units have probes too, and each has a shadow unit.
    "check": watch,
    "check+shadows": watch_with_shadows,
    "check-nans": watch_for_nans,
    "check-nans+shadows": watch_with_nans,
    "trace": trace,
}
