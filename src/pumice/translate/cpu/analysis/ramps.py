"""Values that are linear in the bits of the lane number, and so need no vector to compute.

A ramp is `base + sum(bit n of the lane * stride n)`. That covers a thread index, its rows and
columns in a 2-D workgroup, and most addresses made from them, which then become plain loads.
Where an operation keeps a ramp only if nothing carries or wraps, the result needs a guard.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import add, and_, or_
from typing import Any

from pumice.isa.instruction import signed
from pumice.semantics.graph import EVALUATE, Graph, Rule, register_rule
from pumice.semantics.ssa import BITS, ONES, Lanes, Node, Op, Type, mask_type
from pumice.semantics.values import Value

_TABULATED = {*EVALUATE, Op.ICMP, Op.SELECT}
# The first are made from those of the second's arguments, which must happen only once for each.
_DESCENDING = frozenset({Op.LANE_BIT, Op.LOW, Op.HIGH, Op.PAIR})
_BRANCHING = frozenset({Op.AND, Op.OR, Op.XOR, Op.ADD, Op.MUL, Op.SHL, Op.SELECT})


def lane_offsets(strides: Sequence[int]) -> list[int]:
    offsets = [0]
    for stride in strides:
        offsets += [offset + stride for offset in offsets]
    return offsets


def constant_strides(strides: Sequence[Node]) -> list[int] | None:
    if any(stride.op is not Op.CONST for stride in strides):
        return None
    return [signed(stride.detail, BITS[stride.type]) for stride in strides]


def is_affine(node: Node) -> bool:
    return node.op is Op.RAMP or not node.varying


def lanewise_work(nodes: Sequence[Node]) -> int:
    return sum(node.varying and node.op not in (Op.BITCAST, Op.RAMP) for node in nodes)


def split_constant(node: Node) -> tuple[Node | None, int]:
    """A value as the sum of a variable, if it has one, and a signed constant."""
    if node.op is Op.CONST:
        return None, signed(node.detail, BITS[node.type])
    if node.op is Op.ADD and node.args[1].op is Op.CONST:
        return node.args[0], signed(node.args[1].detail, BITS[node.type])
    return node, 0


class RampGraph(Graph):
    """A rewrite sees an operation before it is folded, and may give another node in its place.

    It takes the operation, its type and detail, and its arguments.
    """

    def __init__(self, wave_size: int) -> None:
        super().__init__()
        self.wave_size = wave_size
        self.lane_bits = wave_size.bit_length() - 1
        self.slice_width = 8  # or a divisor of it
        self.exec: Node | None = None
        self.guard_site: int | None = None  # the instruction being added, if it may have guards
        self._guard_sites: dict[Node, int] = {}
        self._assumptions: Counter[Node] = Counter()
        self._tables: dict[tuple[Any, ...], Node | None] = {}
        self._made: dict[tuple[Any, ...], Node] = {}
        self._rewrites: dict[Op, list[Rule]] = {}
        self.add_rewrite(self._from_known_lanes, Op.LANE, Op.LANE_BIT, Op.PERMUTE)

    def add_rewrite(self, rewrite: Rule, *ops: Op, goes_first: bool = False) -> None:
        for op in ops:
            others = self._rewrites.get(op, [])
            self._rewrites[op] = [rewrite, *others] if goes_first else [*others, rewrite]

    def make(self, op: Op, type: Type, *args: Node, detail: Any = None) -> Node:
        if op not in _DESCENDING or args[0].op not in _BRANCHING:
            return self._rewritten(op, type, args, detail)
        if (key := (op, args, detail, detail is Lanes.ACTIVE and self.exec)) not in self._made:
            self._made[key] = self._rewritten(op, type, args, detail)
        return self._made[key]

    def _rewritten(self, op: Op, type: Type, args: tuple[Node, ...], detail: Any) -> Node:
        for rewrite in self._rewrites.get(op, ()):
            if node := rewrite(op, type, detail, *args):
                return node
        return self.fold(op, type, *args, detail=detail)

    def fold(self, op: Op, type: Type, *args: Node, detail: Any = None) -> Node:
        """As `make`, but past the rewrites."""
        node = super().make(op, type, *args, detail=detail)
        if not node.varying or node.op is not op or op not in _TABULATED:
            return node
        rule = _RULES.get(op) if all(map(is_affine, node.args)) else None
        return self._tabulate(node) or (rule and rule(self, node, *node.args)) or node

    def _from_known_lanes(self, op: Op, type: Type, detail: Any, *args: Node) -> Node | None:
        if op is Op.LANE:
            return self._from_lanes(type, range(self.wave_size))
        if op is Op.LANE_BIT and detail is Lanes.ACTIVE and args[0] is self.exec:
            return self.const(type, 1)
        if op is Op.PERMUTE and args[0].varying and (sources := self._lanes(args[1])):
            return self._permuted(args[0], [each % self.wave_size for each in sources])
        return None

    def _permuted(self, value: Node, sources: list[int]) -> Node:
        """If all slices move their own lanes alike, that is lanewise work."""
        width, first = self.slice_width, sources[: self.slice_width]
        repeated = [
            start + each % width for start in range(0, len(sources), width) for each in first
        ]
        if sources == repeated:
            return self.intern(Op.SHUFFLE, value.type, (value,), tuple(first))
        return self.intern(Op.PERMUTE, value.type, (value,), tuple(sources))

    def ramp(self, base: Node, strides: Sequence[Node]) -> Node:
        if all(stride.constant == 0 for stride in strides):
            return base
        return self.intern(Op.RAMP, base.type, (base, *strides))

    def parts(self, node: Node) -> tuple[Node, ...]:
        """The base and strides of a ramp, or of a uniform value."""
        if node.op is Op.RAMP:
            return node.args
        return node, *[self.const(node.type, 0)] * self.lane_bits

    def assume(self, value: Node, condition: Value, site: int | None = None) -> Node | None:
        """`value`, which is only right if `condition` holds; None if that cannot be guarded."""
        if condition.node.op is Op.CONST:
            return value if condition.node.detail else None
        if self.guard_site is None:
            return None
        site = self._guard_sites.setdefault(condition.node, site or self.guard_site)
        base, *strides = self.parts(value)
        guarded = self.intern(Op.ASSUME, base.type, (base, condition.node), site)
        self._assumptions[guarded] += 1
        return self.ramp(guarded, strides)

    def is_ambiguous(self, node: Node) -> bool:
        """Whether it may stand for several values, which are the same only where its guard holds.
        `abs(x)` and `max(x, 0)` are such, so a rewrite cannot go back from it to either."""
        return self._assumptions[self.parts(node)[0]] > 1

    def stays_within(self, node: Node, bits: int, is_signed: bool = False) -> Value:
        """Whether no lane's offset carries out of the base's low `bits`, or borrows."""
        base, *strides = (Value(self, part) for part in self.parts(node))
        top = (1 << bits) - 1
        low = (base ^ 1 << bits - 1 if is_signed else base) & top
        known = constant_strides(self.parts(node)[1:])
        if known is None:
            small = reduce(or_, strides) <= top >> 3
            return small & (low <= top - reduce(add, strides))
        reach = sum(map(abs, known))
        if reach == 0 or reach > top >> (bits >= 24):
            return Value(self, self.const(Type.BOOL, reach == 0))
        return low + sum(stride for stride in known if stride < 0) <= top - reach

    def fit(self, type: Type, values: Sequence[int]) -> Node | None:
        """The ramp that has these values, if there is one."""
        strides = [values[1 << bit] - values[0] for bit in range(self.lane_bits)]
        for value, offset in zip(values, lane_offsets(strides), strict=True):
            if (values[0] + offset - value) & ONES[type]:
                return None
        return self.ramp(self.const(type, values[0]), [self.const(type, each) for each in strides])

    def _from_lanes(self, type: Type, values: Sequence[int]) -> Node:
        if type is Type.BOOL:
            mask = self.const(mask_type(self.wave_size), sum(v << n for n, v in enumerate(values)))
            return super().make(Op.LANE_BIT, type, mask, detail=Lanes.ALL)
        return self.fit(type, values) or self.intern(Op.TABLE, type, (), tuple(values))

    def _lanes(self, node: Node) -> Sequence[int] | None:
        """Every lane's value, where all are known now."""
        if node.op is Op.CONST:
            return [node.detail] * self.wave_size
        if node.op is Op.TABLE:
            return list(node.detail)
        if node.op is Op.LANE_BIT and node.args[0].op is Op.CONST:
            return [node.args[0].detail >> lane & 1 for lane in range(self.wave_size)]
        if node.op is Op.RAMP and (known := constant_strides(node.args)):
            return [known[0] + offset & ONES[node.type] for offset in lane_offsets(known[1:])]
        return None

    def _tabulate(self, node: Node) -> Node | None:
        key = node.op, node.type, node.args, node.detail
        if key not in self._tables:
            self._tables[key] = None
            columns = [column for arg in node.args if (column := self._lanes(arg))]
            if len(columns) == len(node.args) and node.type not in (Type.F32, Type.F64):
                values = [self._evaluate(node, row) for row in zip(*columns, strict=True)]
                self._tables[key] = self._from_lanes(node.type, values)
        return self._tables[key]

    def _evaluate(self, node: Node, values: Sequence[int]) -> int:
        if node.op in EVALUATE:
            return EVALUATE[node.op](BITS[node.args[0].type], *values) & ONES[node.type]
        args = (self.const(arg.type, value) for arg, value in zip(node.args, values, strict=True))
        return int(super().make(node.op, node.type, *args, detail=node.detail).detail)


# A rule takes the graph, a varying node and its arguments, which are all ramps or uniform.
_RULES: dict[Op, Rule] = {}
_rule = partial(register_rule, _RULES)


def _each_part(graph: RampGraph, node: Node, *columns: Sequence[Node]) -> Node:
    base, *strides = (graph.make(node.op, node.type, *row) for row in zip(*columns, strict=False))
    return graph.ramp(base, strides)


@_rule(Op.ADD, Op.SUB, Op.LOW)
def _linear(graph: RampGraph, node: Node, *args: Node) -> Node:
    return _each_part(graph, node, *map(graph.parts, args))


@_rule(Op.MUL, Op.SHL)
def _scale(graph: RampGraph, node: Node, a: Node, b: Node) -> Node | None:
    if node.op is Op.MUL and b.varying:
        a, b = b, a
    return None if b.varying else _each_part(graph, node, a.args, [b] * len(a.args))


@_rule(Op.SELECT)
def _select(graph: RampGraph, node: Node, condition: Node, a: Node, b: Node) -> Node:
    return _each_part(graph, node, [condition] * 7, graph.parts(a), graph.parts(b))


@_rule(Op.PAIR)
def _pair(graph: RampGraph, node: Node, low: Node, high: Node) -> Node | None:
    if not high.varying:
        return _widen(graph, node, low, high)
    zero = graph.const(Type.I32, 0)
    upper = _each_part(graph, node, [zero] * 7, high.args)
    lower = graph.make(Op.ZEXT, node.type, low)
    return graph.make(Op.ADD, node.type, upper, lower) if is_affine(lower) else None


@_rule(Op.ZEXT, Op.SEXT)
def _widen(graph: RampGraph, node: Node, low: Node, *high: Node) -> Node | None:
    base = graph.make(node.op, node.type, low.args[0], *high)
    strides = [graph.make(Op.SEXT, node.type, stride) for stride in low.args[1:]]
    return graph.assume(graph.ramp(base, strides), graph.stays_within(low, 32, node.op is Op.SEXT))


@_rule(Op.HIGH)
def _high(graph: RampGraph, node: Node, a: Node) -> Node | None:
    return graph.assume(graph.make(Op.HIGH, node.type, a.args[0]), graph.stays_within(a, 32))


@_rule(Op.CARRY)
def _carry(graph: RampGraph, node: Node, a: Node, b: Node, carry: Node) -> Node | None:
    total = graph.make(Op.ADD, a.type, a, b)
    total = graph.make(Op.ADD, a.type, total, graph.make(Op.ZEXT, a.type, carry))
    calm = reduce(and_, (graph.stays_within(each, BITS[a.type]) for each in (a, b, total)))
    bases = graph.parts(a)[0], graph.parts(b)[0]
    return graph.assume(graph.make(Op.CARRY, node.type, *bases, carry), calm)


def _fits_below(strides: list[int] | None, bits: int) -> bool:
    """Whether lanes are likely to differ only in their low `bits`."""
    return bits >= 24 if strides is None else sum(map(abs, strides)) < 1 << bits


@_rule(Op.LSHR, Op.ASHR)
def _shift_right(graph: RampGraph, node: Node, a: Node, amount: Node) -> Node | None:
    if amount.op is not Op.CONST:
        return None
    by, strides = amount.detail, constant_strides(a.args[1:])
    base = graph.make(node.op, node.type, a.args[0], amount)
    if _fits_below(strides, by):
        return graph.assume(base, graph.stays_within(a, by))
    if strides and not any(stride % (1 << by) for stride in strides):
        shifted = graph.ramp(base, [graph.const(node.type, stride >> by) for stride in strides])
        return graph.assume(shifted, graph.stays_within(a, BITS[a.type], node.op is Op.ASHR))
    return _on_aligned(graph, a, lambda span: base, lambda offset, span: offset >> by)


@_rule(Op.AND, Op.OR, Op.XOR)
def _bitwise(graph: RampGraph, node: Node, a: Node, b: Node) -> Node | None:
    if b.op is not Op.CONST:
        return None if node.op is Op.AND else _disjoint_sum(graph, node, a, b)
    bits, base = b.detail, graph.make(node.op, node.type, a.args[0], b)
    if node.op is Op.XOR and bits == ONES[b.type]:
        return graph.make(Op.SUB, node.type, b, a)
    keeps_low = node.op is Op.AND and bits & bits + 1 == 0
    if keeps_low and _fits_below(constant_strides(a.args[1:]), bits.bit_length()):
        return graph.assume(graph.ramp(base, a.args[1:]), graph.stays_within(a, bits.bit_length()))
    return _on_aligned(
        graph,
        a,
        lambda span: (Value(graph, base) & ~span).node,
        lambda offset, span: EVALUATE[node.op](0, offset, bits) & span,
    )


def _span(graph: RampGraph, node: Node) -> int | None:
    """The bits that the lanes' offsets occupy."""
    strides = constant_strides(graph.parts(node)[1:])
    if strides is None or min(strides) < 0 or sum(strides) >= 1 << 30:
        return None
    return reduce(or_, lane_offsets(strides))


def _on_aligned(
    graph: RampGraph,
    ramp: Node,
    new_base: Callable[[int], Node],
    new_offset: Callable[[int, int], int],
) -> Node | None:
    """Where base and offsets share no bit, a bit operation can treat them apart."""
    span = _span(graph, ramp)
    if span is None:
        return None
    offsets = lane_offsets([stride.detail for stride in ramp.args[1:]])
    fitted = graph.fit(ramp.type, [new_offset(offset, span) for offset in offsets])
    if fitted is None:
        return None
    result = graph.make(Op.ADD, ramp.type, fitted, new_base(span))
    return graph.assume(result, (Value(graph, ramp.args[0]) & span).eq(0))


def _disjoint_sum(graph: RampGraph, node: Node, a: Node, b: Node) -> Node | None:
    """Compilers write `x << 8 | y` for a sum when they know that no bit is shared."""
    first, second = _span(graph, a), _span(graph, b)
    if first is None or second is None or first & second:
        return None
    bases = [graph.parts(each)[0] for each in (a, b)]
    strides = graph.parts(graph.make(Op.ADD, node.type, a, b))[1:]
    clear = ((Value(graph, bases[0]) | Value(graph, bases[1])) & (first | second)).eq(0)
    return graph.assume(graph.ramp(graph.make(node.op, node.type, *bases), strides), clear)
