"""Instrumentation: functions that see every memory access and add nodes after it."""

from collections.abc import Callable

from pumice.semantics.graph import Graph
from pumice.semantics.ssa import Node, Op, Space, Type
from pumice.semantics.values import U64, Value

BYTES_LOADED, BYTES_STORED = 0, 1


def count_bytes(graph: Graph, access: Node) -> None:
    """Count what lanes move through global and flat accesses. An atomic both loads and stores."""
    if access.detail.scalar or access.detail.space not in (Space.GLOBAL, Space.FLAT):
        return
    lanes = Value(graph, access.args[0]).apply(Op.CTPOP).to(U64)
    for counter, unless in ((BYTES_LOADED, Op.STORE), (BYTES_STORED, Op.LOAD)):
        if access.op is not unless:
            graph.make(Op.COUNT, Type.VOID, (lanes * access.detail.size).node, detail=counter)


HOOKS: dict[str, Callable[[Graph, Node], None]] = {"count-bytes": count_bytes}
