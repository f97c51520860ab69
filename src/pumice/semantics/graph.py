"""Building SSA: every node is folded, and shared with its equal, as it is made."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import count
from typing import Any

from pumice.isa.instruction import signed
from pumice.semantics.ssa import ACCESSES, BITS, EFFECTS, NOTES, ONES, Node, Op, Type, needed_by

Rule = Callable[..., Node | None]


def register_rule(table: dict[Op, Rule], *ops: Op) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        table.update(dict.fromkeys(ops, rule))
        return rule

    return register


def replay(nodes: Iterable[Node], visit: Callable[[Node, list[Node]], Node]) -> list[Node]:
    """Rebuild nodes in another graph: `visit` gets each with its arguments already rebuilt."""
    rebuilt: dict[Node, Node] = {}
    find = rebuilt.__getitem__
    for node in nodes:
        rebuilt[node] = visit(node, list(map(find, node.args)))
    return list(rebuilt.values())


class Graph:
    def __init__(self) -> None:
        self.effects: list[Node] = []
        self._nodes: dict[tuple[Any, ...], Node] = {}
        self._order = count()

    def nodes(self) -> list[Node]:
        return needed_by(self.effects)

    def copy(self, nodes: Iterable[Node]) -> list[Node]:
        return replay(
            nodes, lambda node, args: self.make(node.op, node.type, *args, detail=node.detail)
        )

    def const(self, type: Type, value: int) -> Node:
        return self.intern(Op.CONST, type, (), value & ONES[type])

    def make(self, op: Op, type: Type, *args: Node, detail: Any = None) -> Node:
        if op in EFFECTS:
            return self._effect(op, type, args, detail)
        if op in EVALUATE and args[0].constant is not None:
            if None not in (values := [arg.constant for arg in args]):
                return self.const(type, EVALUATE[op](BITS[args[0].type], *values))
            if op in _COMMUTATIVE:
                args = args[::-1]
        rule = _RULES.get(op)
        return (rule and rule(self, type, detail, *args)) or self.intern(op, type, args, detail)

    def intern(self, op: Op, type: Type, args: tuple[Node, ...], detail: Any = None) -> Node:
        """The pure node as given, with no folding."""
        key = op, type, args, detail
        node = self._nodes.get(key)
        if node is None:
            node = self._nodes[key] = Node(op, type, args, detail, next(self._order))
        return node

    def _effect(self, op: Op, type: Type, args: tuple[Node, ...], detail: Any) -> Node:
        if op in ACCESSES and args[0].constant == 0:
            return args[0]
        if op in NOTES and args[0].constant == 0:
            return self.const(type, 0)
        node = Node(op, type, args, detail, next(self._order))
        if not (op is Op.REQUIRE and args[0].constant == 1):
            self.effects.append(node)
        return node


_COMMUTATIVE = frozenset({Op.ADD, Op.MUL, Op.AND, Op.OR, Op.XOR})
EVALUATE: dict[Op, Callable[..., int]] = {
    Op.ADD: lambda n, a, b: a + b,
    Op.SUB: lambda n, a, b: a - b,
    Op.MUL: lambda n, a, b: a * b,
    Op.AND: lambda n, a, b: a & b,
    Op.OR: lambda n, a, b: a | b,
    Op.XOR: lambda n, a, b: a ^ b,
    Op.SHL: lambda n, a, b: a << b,
    Op.LSHR: lambda n, a, b: a >> b,
    Op.ASHR: lambda n, a, b: signed(a, n) >> b,
    Op.SMIN: lambda n, a, b: min(signed(a, n), signed(b, n)),
    Op.SMAX: lambda n, a, b: max(signed(a, n), signed(b, n)),
    Op.UMIN: lambda n, a, b: min(a, b),
    Op.UMAX: lambda n, a, b: max(a, b),
    Op.CTPOP: lambda n, a: a.bit_count(),
    Op.CTTZ: lambda n, a: (a & -a).bit_length() - 1 if a else n,
    Op.BITREVERSE: lambda n, a: int(f"{a:0{n}b}"[::-1], 2),
    Op.CARRY: lambda n, a, b, carry: a + b + carry >> n,
    Op.ZEXT: lambda n, a: a,
    Op.SEXT: lambda n, a: signed(a, n),
    Op.LOW: lambda n, a: a,
    Op.HIGH: lambda n, a: a >> 32,
    Op.PAIR: lambda n, low, high: high << 32 | low,
    Op.BITCAST: lambda n, a: a,
}

# A rule takes the graph, the node's type and detail, and its arguments, and may simplify it.
_RULES: dict[Op, Rule] = {}
_rule = partial(register_rule, _RULES)


@_rule(Op.ADD)
def _add(graph: Graph, type: Type, _: None, a: Node, b: Node) -> Node | None:
    if b.constant == 0:
        return a
    if b.op is Op.CONST and a.op is Op.ADD and a.args[1].op is Op.CONST:
        return graph.make(Op.ADD, type, a.args[0], graph.make(Op.ADD, type, a.args[1], b))
    return None


@_rule(Op.SUB)
def _subtract(graph: Graph, type: Type, _: None, a: Node, b: Node) -> Node | None:
    if b.op is Op.CONST:
        return graph.make(Op.ADD, type, a, graph.const(type, -b.detail))
    return graph.const(type, 0) if a is b else None


@_rule(Op.MUL)
def _multiply(graph: Graph, type: Type, _: None, a: Node, b: Node) -> Node | None:
    return b if b.constant == 0 else a if b.constant == 1 else None


@_rule(Op.AND)
def _and(graph: Graph, type: Type, _: None, a: Node, b: Node) -> Node | None:
    return b if b.constant == 0 else a if a is b or b.constant == ONES[type] else None


@_rule(Op.OR)
def _or(graph: Graph, type: Type, _: None, a: Node, b: Node) -> Node | None:
    return b if b.constant == ONES[type] else a if a is b or b.constant == 0 else None


@_rule(Op.XOR)
def _xor(graph: Graph, type: Type, _: None, a: Node, b: Node) -> Node | None:
    if a.op is Op.XOR and a.args[1] is b:
        return a.args[0]
    return a if b.constant == 0 else graph.const(type, 0) if a is b else None


@_rule(Op.SHL, Op.LSHR, Op.ASHR)
def _shift(graph: Graph, type: Type, _: None, a: Node, amount: Node) -> Node | None:
    return a if amount.constant == 0 or a.constant == 0 else None


@_rule(Op.ICMP)
def _compare(graph: Graph, type: Type, predicate: str, a: Node, b: Node) -> Node | None:
    if a.op is Op.ZEXT and a.args[0].type is Type.BOOL and b.constant == 0 and predicate == "ne":
        return a.args[0]
    if a.op is not Op.CONST or b.op is not Op.CONST:
        return None
    x, y = a.detail, b.detail
    if predicate[0] == "s":
        x, y = signed(x, BITS[a.type]), signed(y, BITS[a.type])
    relations = {"eq": x == y, "ne": x != y, "lt": x < y, "le": x <= y, "gt": x > y, "ge": x >= y}
    return graph.const(type, relations[predicate[-2:]])


@_rule(Op.SELECT)
def _select(graph: Graph, type: Type, _: None, condition: Node, a: Node, b: Node) -> Node | None:
    if condition.op is Op.CONST:
        return a if condition.detail else b
    if b.op is Op.SELECT and b.args[0] is condition:
        return graph.make(Op.SELECT, type, condition, a, b.args[2])
    return a if a is b else None


@_rule(Op.LOW)
def _low(graph: Graph, type: Type, _: None, a: Node) -> Node | None:
    if a.op in (Op.PAIR, Op.ZEXT, Op.SEXT) and a.args[0].type is type:
        return a.args[0]
    if a.op in (Op.ADD, Op.MUL) and a.varying:  # often only the low half is used
        return graph.make(a.op, type, *(graph.make(Op.LOW, type, arg) for arg in a.args))
    return _half_of_shift(graph, a, 0)


def _half_of_shift(graph: Graph, shift: Node, half: int) -> Node | None:
    """Shifting lanes' halves apart is cheaper than interleaving them and splitting them again."""
    if shift.op not in (Op.SHL, Op.LSHR, Op.ASHR) or not shift.varying:
        return None
    whole, by = shift.args[0], shift.args[1].constant
    if by is None or whole.op not in (Op.PAIR, Op.ZEXT):
        return None

    def shifted(op: Op, word: Node, amount: int) -> Node:
        return graph.make(op, Type.I32, word, graph.const(Type.I32, amount))

    zero = graph.const(Type.I32, 0)
    low, high = whole.args[0], whole.args[1] if whole.op is Op.PAIR else zero
    above = shifted(Op.ASHR, high, 31) if shift.op is Op.ASHR else zero
    index, bits = divmod(32 * half + (64 - by if shift.op is Op.SHL else 64 + by), 32)
    first, second = [zero, zero, low, high, above, above][index : index + 2]
    if not bits:
        return first
    if shift.op is Op.ASHR and second is above:
        return shifted(Op.ASHR, first, bits)
    return graph.make(
        Op.OR, Type.I32, shifted(Op.LSHR, first, bits), shifted(Op.SHL, second, 32 - bits)
    )


@_rule(Op.HIGH)
def _high(graph: Graph, type: Type, _: None, a: Node) -> Node | None:
    if a.op in (Op.PAIR, Op.ZEXT):
        return a.args[1] if a.op is Op.PAIR else graph.const(type, 0)
    return _half_of_shift(graph, a, 1)


@_rule(Op.PAIR)
def _pair(graph: Graph, type: Type, _: None, low: Node, high: Node) -> Node | None:
    if high.op is Op.HIGH and graph.make(Op.LOW, Type.I32, high.args[0]) is low:
        return high.args[0]
    return graph.make(Op.ZEXT, type, low) if high.constant == 0 else None


@_rule(Op.BITCAST)
def _bitcast(graph: Graph, type: Type, _: None, a: Node) -> Node | None:
    return a if a.type is type else a.args[0] if a.op is Op.BITCAST else None


@_rule(Op.PART)
def _part(graph: Graph, type: Type, _: int, access: Node) -> Node | None:
    """An access by no lane has folded to its mask."""
    return graph.const(type, 0) if access.op is Op.CONST else None


@_rule(Op.READ_LANE, Op.PERMUTE)
def _read_lane(graph: Graph, type: Type, _: None, value: Node, lane: Node) -> Node | None:
    return None if value.varying else value


@_rule(Op.BALLOT)
def _ballot(graph: Graph, type: Type, _: None, condition: Node) -> Node | None:
    if condition.varying:
        return condition.args[0] if condition.op is Op.LANE_BIT else None
    return graph.make(Op.SELECT, type, condition, graph.const(type, -1), graph.const(type, 0))


@_rule(Op.LANE_BIT)
def _lane_bit(graph: Graph, type: Type, lanes: Any, mask: Node) -> Node | None:
    """Keep lane masks as per-lane conditions through the scalar logic that combines them."""
    if mask.constant in (0, ONES[mask.type]):
        return graph.const(type, mask.detail)
    if mask.op is Op.BALLOT:
        return mask.args[0]
    if mask.op in (Op.AND, Op.OR, Op.XOR):
        bits = (graph.make(Op.LANE_BIT, type, arg, detail=lanes) for arg in mask.args)
        return graph.make(mask.op, type, *bits)
    if mask.op is Op.SELECT and [arg.constant for arg in mask.args[1:]] == [ONES[mask.type], 0]:
        return mask.args[0]
    return None
