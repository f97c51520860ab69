"""The few instructions whose meanings take another shape for PTX."""

from functools import cache

from pumice.isa.instruction import Form
from pumice.semantics.graph import Graph, replay
from pumice.semantics.ssa import Lanes, Node, Op, Space, Type
from pumice.semantics.values import F32, Value, select
from pumice.translate.template import Template


def adapt(template: Template, form: Form) -> Template:
    if form.name.startswith("buffer_") and "format" not in form.name:
        return _as_one_access(template)
    return _keeping_nans(template) if form.name == "v_div_fixup_f16" else template


def _keeping_nans(template: Template) -> Template:
    """NVIDIA's conversions give one NaN for all."""
    graph = Graph()

    def visit(node: Node, args: list[Node]) -> Node:
        plain = Value(graph, graph.make(node.op, node.type, *args, detail=node.detail))
        if node.op is Op.FROM_HALF:
            half = Value(graph, args[0])
            nan = (half & 0x8000) << 16 | 0x7FC00000 | (half & 0x1FF) << 13
            return select(plain.is_nan, nan.view(F32), plain).node
        if node.op is Op.TO_HALF:
            single = Value(graph, args[0])
            nan = single.bits >> 16 & 0x8000 | 0x7E00 | single.bits.field(13, 9)
            return select(single.is_nan, nan, plain).node
        return plain.node

    replay(template.nodes, visit)
    return template._replace(nodes=graph.nodes())


def _as_one_access(template: Template) -> Template:
    """A buffer instruction has an access for the lanes that are wholly in range, one for each dword
    of those that reach the end, and selects that put zeros elsewhere. Those would make a thread
    wait for its load.

    Here a lane that is in no range reads zeros. After its data, an access of several dwords has
    whether a lane is wholly in range, and for each dword but the last whether it is in range though
    the lane is not.
    """
    graph = Graph()
    moves = (node for node in template.nodes if node.op in (Op.LOAD, Op.STORE))
    accesses = [node for node in moves if node.detail.space is Space.GLOBAL]

    def is_part(node: Node) -> bool:
        return node.op is Op.PART and node.args[0] in accesses

    def join(mask: Node, *rest: Node) -> tuple[Node, ...]:
        masks = [mask, *(rebuild(each.args[0]) for each in accesses[1:])]
        bits = (graph.make(Op.LANE_BIT, Type.BOOL, each, detail=Lanes.ACTIVE) for each in masks)
        return graph.make(Op.OR, mask.type, *masks[:2]), *rest, *bits

    @cache
    def rebuild(node: Node) -> Node:
        if node.op is Op.SELECT and is_part(part := node.args[1]):
            index = part.detail + max(accesses.index(part.args[0]) - 1, 0)
            return graph.make(Op.PART, Type.I32, rebuild(accesses[0]), detail=index)
        args = tuple(map(rebuild, node.args))
        if len(accesses) > 1 and node is accesses[0]:
            args = join(*args)
        return graph.make(node.op, node.type, *args, detail=node.detail)

    for node in template.nodes:  # in order, since a read must stay ahead of a write
        if node not in accesses[1:] and not is_part(node):
            rebuild(node)
    return template._replace(nodes=graph.nodes())
