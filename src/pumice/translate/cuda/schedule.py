"""An order for a region's nodes that keeps few values live.

AMD's compiler fills the registers that its card has to spare, and a wave64 needs twice as many in a
thread. ptxas undoes that only between branches.
"""

from collections.abc import Container, Iterable
from itertools import groupby

from pumice.semantics.ssa import Node, Op, Space
from pumice.translate.cuda.plan import Body


def by_demand(body: Body, fenced: Container[Node]) -> list[Node]:
    """Each comes with the first effect that needs it. So does a load that is the same in every
    workgroup, since that is in the cache."""
    graph = body.graph
    placed: dict[Node, None] = {}
    put_off: list[Node] = []

    def place(roots: Iterable[Node]) -> None:
        pending = [each for each in roots if each not in placed]
        found = set(pending)
        while pending:
            pending += (new := {x for x in pending.pop().args if x not in placed} - found)
            found |= new
        placed.update(dict.fromkeys(sorted(found, key=lambda node: node.order)))

    def is_plain_load(node: Node) -> bool:
        return node.op is Op.LOAD and node not in fenced and not graph.sites[node].may_change

    # These cost nothing, and a quotient can only join others once its numerator is there.
    place(x for x in body.nodes() if x.op is Op.BITCAST and x.args[0].op is Op.READ_VECTOR)
    for is_output, alike in groupby(graph.effects, lambda node: node.op in (Op.STORE, Op.REQUIRE)):
        effects = list(alike)
        for node in effects if is_output else ():
            place(node.args)
        for node in effects:
            if (
                is_plain_load(node)
                and node.detail.space is Space.GLOBAL
                and graph.traits[node.args[1]].is_common
            ):
                put_off.append(node)
                continue
            if not is_plain_load(node) and node.op is not Op.REQUIRE:
                place(put_off)
                put_off.clear()
            place([node])
    place(body.roots())
    return list(placed)
