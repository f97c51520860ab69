"""Straight code as one lane sees it: a mask is one bit, and a 64-bit value is in one piece."""

from collections.abc import Iterator, Sequence
from typing import Any

from pumice.semantics.graph import EVALUATE, Graph
from pumice.semantics.ssa import Lanes, Node, Op, Type
from pumice.semantics.values import Value
from pumice.translate.evaluation import Evaluation
from pumice.translate.flow import Block, Unit
from pumice.translate.liveness import EVERYTHING, Live
from pumice.translate.sums import whole_sum

_READS = frozenset({Op.READ_SCALAR, Op.READ_VECTOR})
_VIEWS = frozenset({Op.PAIR, Op.BITCAST, Op.LANE_BIT})
_SHIFTS = frozenset({Op.SHL, Op.LSHR, Op.ASHR})
_LOGIC = frozenset({Op.AND, Op.OR, Op.XOR})
_MOST_CONDITIONS = 14
_ALWAYS = (1 << (1 << _MOST_CONDITIONS)) - 1


def is_state(node: Node) -> bool:
    """Whether it is only a view of registers, as the code finds them."""
    return node.op in _READS or (node.op in _VIEWS and all(map(is_state, node.args)))


class _Logic:
    """Truth tables, which find that a lane is active again after both sides of a branch."""

    def __init__(self, graph: Graph) -> None:
        self._nodes = {0: graph.const(Type.BOOL, 0), _ALWAYS: graph.const(Type.BOOL, 1)}
        self._tables = {node: table for table, node in self._nodes.items()}
        self._unused = [_ALWAYS // ((1 << (1 << n)) + 1) for n in range(_MOST_CONDITIONS)]

    def _table(self, node: Node) -> int | None:
        if node not in self._tables and self._unused:
            self._tables[node] = table = self._unused.pop()
            self._nodes[table] = node
        return self._tables.get(node)

    def simplest(self, node: Node) -> Node:
        """The first that has been seen to mean the same."""
        if node.op not in _LOGIC or None in (tables := list(map(self._table, node.args))):
            return node
        table = EVALUATE[node.op](1, *tables)
        self._tables[simplest := self._nodes.setdefault(table, node)] = table
        return simplest


class _LaneGraph(Graph):
    def __init__(self) -> None:
        super().__init__()
        self.exec: Node | None = None
        self._logic = _Logic(self)
        self.bits: dict[Node, bool] = {}  # those that are known, by their masks

    def make(self, op: Op, type: Type, *args: Node, detail: Any = None) -> Node:
        match op:
            case Op.LANE_BIT:
                return self._bit(args[0], detail)
            case Op.AND | Op.OR | Op.XOR if type is Type.BOOL:
                return self._logic.simplest(super().make(op, type, *args))
            case Op.LOW | Op.HIGH if args[0].op in _SHIFTS:
                return self.intern(op, type, args)
            case Op.PAIR if args[1].op is Op.ASHR and args[1].args == (args[0], self._last_bit()):
                return self.make(Op.SEXT, type, args[0])
            case Op.ADD if type is Type.I32 and (lows := _addends(args[1])):
                return self.make(Op.HIGH, type, whole_sum(self, lows, args[0], self._are_halves))
        return super().make(op, type, *args, detail=detail)

    def _last_bit(self) -> Node:
        return self.const(Type.I32, 31)

    def _bit(self, mask: Node, lanes: Lanes) -> Node:
        if mask in self.bits:
            return self.const(Type.BOOL, self.bits[mask])
        if lanes is Lanes.ACTIVE and mask is self.exec:
            return self.const(Type.BOOL, 1)
        node = super().make(Op.LANE_BIT, Type.BOOL, mask, detail=lanes)
        is_left = node.op is Op.LANE_BIT
        return self.intern(node.op, node.type, node.args, Lanes.ALL) if is_left else node

    def _are_halves(self, low: Node, high: Node) -> bool:
        if low.op in _READS and high.op is low.op:
            return bool(high.args[0].detail == low.args[0].detail + 1)
        return self.make(Op.PAIR, Type.I64, low, high).op is not Op.PAIR


def _addends(node: Node) -> Sequence[Node]:
    """The lower halves of a 64-bit sum, if this is the carry out of them."""
    if node.op is not Op.ZEXT or (carry := node.args[0]).op is not Op.CARRY:
        return ()
    is_first = carry.args[0].type is Type.I32 and carry.args[2].constant == 0
    return carry.args[:2] if is_first else ()


class Lane(Evaluation):
    """One that passes through all of the blocks, whatever their branches say."""

    graph: _LaneGraph

    def __init__(
        self, unit: Unit, blocks: Sequence[Block], is_active: bool, without: Sequence[int] = ()
    ) -> None:
        """It starts `without` its bit in some masks."""
        super().__init__(_LaneGraph(), unit.machine.wave_size)
        self.graph.bits = dict.fromkeys(map(self._initial_mask, without), False)
        self.graph.bits[self.exec()] = is_active
        self.is_ever_active = is_active
        for block in blocks:
            self.graph.exec = self.exec()
            for instruction in block.instructions:
                place = instruction.place(unit.source.entry)
                self.run(unit.template(instruction), instruction.operands, place)
            if block.writes_exec:
                self.active = dict(self.whole)
                self.is_ever_active |= self.bit(self.exec()).constant != 0

    def bit(self, mask: Node) -> Node:
        return self.graph.make(Op.LANE_BIT, Type.BOOL, mask, detail=Lanes.ALL)

    def masks(self, live: Live) -> Iterator[tuple[int, Node]]:
        """The live scalars that have been written, as masks from before that, by first register."""
        width, written = self.wave_size // 32, (each.detail for each in self.scalars)
        for first in sorted({n // width * width for n in written if live.scalars >> n & 1}):
            yield first, self._initial_mask(first)

    def gone(self) -> tuple[int, ...]:
        """The masks in which a loop collects the lanes that have left it."""
        has_left = (~Value(self.graph, self.bit(self.exec()))).node
        return tuple(
            first
            for first, mask in self.masks(EVERYTHING)
            if self.bit(self.after(mask)) is has_left and self._implies(self.bit(mask), has_left)
        )

    def _initial_mask(self, first: int) -> Node:
        words = [self.initial_scalar(self.number(first + n)) for n in range(self.wave_size // 32)]
        return words[0] if len(words) == 1 else self.graph.make(Op.PAIR, Type.I64, *words)

    def after(self, state: Node, given: Node | None = None) -> Node:
        """What has become of something that `is_state`, perhaps only where a condition holds."""
        if state.op is Op.READ_SCALAR:
            return self.scalar(state.args[0])
        if state.op is Op.READ_VECTOR:
            value = self.vector(state.args[0], Lanes.ALL)
            while given and value.op is Op.SELECT and self._implies(given, value.args[0]):
                value = value.args[1]
            return value
        args = (self.after(arg, given) for arg in state.args)
        return self.graph.make(state.op, state.type, *args, detail=state.detail)

    def _implies(self, one: Node, other: Node) -> bool:
        return self.graph.make(Op.AND, Type.BOOL, one, other) is one
