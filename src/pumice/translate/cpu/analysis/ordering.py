"""The order of a loop's lanewise nodes, which LLVM keeps.

A card has hundreds of registers, so its code takes one step of each of many sums in turn. Here each
step would then load and store its sum. A few sums at a time can stay in the host's registers.
"""

from collections.abc import Collection, Iterator, Sequence
from operator import attrgetter

from pumice.semantics.ssa import BITS, Node, Op

_LEAST = 96  # nodes that are worth looking at
_STORE, _GAIN = 2, 0.8  # a store's cost in loads; the share of the cost that a new order may have


def in_best_order(nodes: list[Node], results: Collection[Node], registers: int) -> list[Node]:
    """The nodes come in the program's order."""
    if len(nodes) < _LEAST:
        return nodes
    cost = _traffic(nodes, registers)
    if cost < len(nodes) // 2:
        return nodes
    other = list(_in_groups(nodes, results, registers // 2))
    return other if _traffic(other, registers) < _GAIN * cost else nodes


def _width(node: Node) -> int:
    return 1 + (BITS[node.type] == 64)


def _in_groups(nodes: Sequence[Node], results: Collection[Node], width: int) -> Iterator[Node]:
    """All that a few results need, then all that the next few do."""
    waiting, group, room = set(nodes), [], width
    ends = [node for node in nodes if node in results]
    for end in ends:
        pending = [end]
        while pending:
            if (node := pending.pop()) in waiting:
                waiting.remove(node)
                group.append(node)
                pending += node.args
        room -= 1
        if room <= 0 or end is ends[-1]:
            yield from sorted(group, key=attrgetter("order"))
            group, room = [], width


def _traffic(nodes: Sequence[Node], registers: int) -> int:
    """The loads and stores of an allocator that gives up the value which is needed last."""
    steps = [node for node in nodes if node.op is not Op.BITCAST]

    def value(node: Node) -> Node:
        return node.args[0] if node.op is Op.BITCAST else node

    uses: dict[Node, list[int]] = {}
    for index in reversed(range(len(steps))):
        for arg in steps[index].args:
            uses.setdefault(value(arg), []).append(index)
    held: dict[Node, bool] = {}  # and whether it is nowhere else
    cost = 0
    for node in steps:
        for arg in map(value, node.args):
            if arg not in held:
                held[arg], cost = False, cost + _width(arg)
        for arg in map(value, node.args):
            uses[arg].pop()
            if not uses[arg]:
                del held[arg]
        if uses.get(node):
            held[node] = True
        while sum(map(_width, held)) > registers:
            last = max(held, key=lambda each: uses[each][-1])
            cost += _STORE * _width(last) * held.pop(last)
    return cost
