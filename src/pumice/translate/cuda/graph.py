"""SSA for one thread: 64-bit sums kept whole, the launch's numbers named, and what is known of
each value."""

from collections import Counter
from enum import StrEnum, auto
from typing import Any, NamedTuple

from pumice.semantics.graph import Graph
from pumice.semantics.ssa import ACCESSES, EFFECTS, ONES, Access, Lanes, Node, Op, Space, Type
from pumice.translate.cuda import abi
from pumice.translate.cuda.idioms import Idioms
from pumice.translate.cuda.tables import Table, evaluate
from pumice.translate.cuda.traits import Pointers, Signed, Traits, derive
from pumice.translate.sums import whole_sum

# For each pointer in the launch, where the launch has a copy of what it points to.
_COPIES = {
    abi.Launch.packet.offset: abi.Launch.packet_copy,
    abi.Launch.kernarg.offset: abi.Launch.kernarg_copy,
}
_SHIFTS = (Op.SHL, Op.LSHR, Op.ASHR)


class Fence(StrEnum):
    """A FENCE's detail is one of these, or None for the system."""

    LOCKSTEP = auto()
    BARRIER = auto()
    WORKGROUP = auto()
    GPU = auto()
    SYSTEM = auto()


class Site(NamedTuple):
    """The instruction that an effect belongs to."""

    offset: int | None = 0  # none in the interpreter, which has it in a variable
    is_coherent: bool = False  # its loads see other workgroups' and the host's stores
    is_scoped: bool = False  # it has bits that take it past a cache
    is_polled: bool = False  # it loads in a loop what another wave of its workgroup may store

    @property
    def may_change(self) -> bool:
        """Whether its loads may race with stores."""
        return self.is_coherent or self.is_polled

    def anywhere(self) -> "Site":
        """For code that all of a kind share."""
        return Site(0, self.is_coherent, is_polled=self.is_polled)


def without_constant(node: Node) -> tuple[Node, int]:
    if node.op is Op.ADD and node.args[1].op is Op.CONST:
        return node.args[0], node.args[1].detail
    return node, 0


class ThreadGraph(Graph):
    """Here an OPERAND is the 64 bits at its offset in the launch, and an access has the arguments
    (mask, address, data...). A PERMUTE's detail may say which lanes want its result."""

    def __init__(self, pointers: Pointers, wave_size: int) -> None:
        super().__init__()
        self.traits: dict[Node, Traits] = {}
        self.tables: dict[Node, Table] = {}  # of what depends only on the lane
        self._wave_size = wave_size
        self.sites: dict[Node, Site] = {}
        self.site = Site()
        self.exec: Node | None = None
        self.pointers = pointers
        self._signs = Counter[int | None]()  # how many each instruction has taken
        self.idioms = Idioms(self, self.traits)

    def operand(self, offset: int) -> Node:
        return self.make(Op.OPERAND, Type.I64, detail=offset)

    def intern(self, op: Op, type: Type, args: tuple[Node, ...], detail: Any = None) -> Node:
        node = super().intern(op, type, args, detail)
        if node not in self.traits:
            self.traits[node] = self._traits_of(node)
            is_known = all(arg in self.tables for arg in args)
            if is_known and (
                table := evaluate(node, [self.tables[x] for x in args], self._wave_size)
            ):
                self.tables[node] = table
        return node

    def _traits_of(self, node: Node) -> Traits:
        if node.op is Op.OPERAND and node.type is Type.I64:
            return self.pointers.at(node.detail)._replace(is_common=True)
        traits = derive(node, self.traits)
        if node.op is Op.HIGH and node.args[0].op is Op.OPERAND and not traits.pointers:
            return self.pointers.number_at(node.args[0].detail + 4)._replace(is_common=True)
        if node.op is Op.ASHR and node.type is Type.I32 and node.args[1].constant == 31:
            # A fact about it cannot outlive a round of a loop, since the first round lacks it.
            self._signs[self.site.offset] += 1
            return traits._replace(signed=Signed((self.site.offset, self._signs[self.site.offset])))
        return traits

    def make(self, op: Op, type: Type, *args: Node, detail: Any = None) -> Node:
        if op is Op.FENCE and self.site.is_coherent and detail is None:
            return self.const(Type.BOOL, 0)
        if op is Op.BITCAST or (op is Op.SELECT and type is Type.F64):
            args = tuple(map(self.idioms.with_exact_sign, args))
        if op in ACCESSES:
            node = self._access(op, detail, *args)
        else:
            simpler = self._simplify(op, type, args, detail)
            node = simpler or super().make(op, type, *args, detail=detail)
        if node.op in EFFECTS:
            self.sites[node] = self.site
            self.traits[node] = Traits()
        return node

    def _simplify(self, op: Op, type: Type, args: tuple[Node, ...], detail: Any) -> Node | None:
        match op:
            case Op.NEXT_PC:
                entry = self.operand(abi.Launch.entry.offset)
                return self.make(Op.ADD, type, entry, self.const(type, detail))
            case Op.LANE_BIT if detail is Lanes.ACTIVE and args[0] is self.exec:
                return self.const(type, 1)
            case Op.LOW | Op.HIGH if args[0].op in _SHIFTS:
                return self.intern(op, type, args)
            case Op.LOW if args[0].op is Op.ADD:
                return self.make(Op.ADD, type, *(self.make(op, type, a) for a in args[0].args))
            case Op.PAIR if args[1].op is Op.ASHR and args[1].args[0] is args[0]:
                if args[1].args[1].constant == 31:
                    return self.make(Op.SEXT, type, args[0])
            case Op.AND if args[1].op is Op.CONST:
                return self._masked(*args)
            case Op.SELECT if args[1].op is Op.PERMUTE and args[1].detail is None:
                return super().make(op, type, args[0], self._wanted_only(*args[:2]), args[2])
            case Op.SELECT if type is Type.F32 and args[0].op is Op.FCMP:
                return self.idioms.flush(*args) or self.idioms.extremum(*args)
            case Op.SELECT if args[0].op is Op.FCMP:
                return self.idioms.quieted_half(*args)
            case Op.ICMP if detail == "ule" and args[1].op is Op.CONST:
                # Then an aligned access has the same test of range for most of its dwords.
                limit = args[1].detail & -1 << self.traits[args[0]].zeros
                return super().make(
                    op, type, args[0], self.const(args[1].type, limit), detail=detail
                )
            case Op.FMUL if type is Type.F32:
                return self.idioms.scaled(*args) or self.idioms.scaled(*reversed(args))
            case Op.FROM_HALF:
                return self.idioms.from_half(*args)
            case Op.TO_HALF:
                return self.idioms.to_half(*args)
            case Op.ADD if type is Type.I32:
                return self._upper_sum(*args) or self._upper_sum(*reversed(args))
            case Op.PART if args[0].op is Op.OPERAND:
                return self._copied(args[0].detail.start + 4 * detail, min(len(args[0].detail), 4))
        return None

    def _wanted_only(self, condition: Node, permuted: Node) -> Node:
        """As for DPP, which has no source for some lanes."""
        if condition in self.tables:
            return self.make(
                Op.PERMUTE, permuted.type, *permuted.args, detail=self.tables[condition]
            )
        return (
            self._wanted_only(condition.args[0], permuted) if condition.op is Op.AND else permuted
        )

    def _masked(self, value: Node, mask: Node) -> Node | None:
        traits, cleared = self.traits[value], mask.detail ^ ONES[mask.type]
        if cleared >> traits.zeros == 0 or (value.op is Op.TO_HALF and mask.detail == 0xFFFF):
            return value
        if mask.detail == 0xFFFF and traits.pointers and value.op is Op.HIGH:
            return value if value.args[0].op is Op.OPERAND else None  # for a buffer's descriptor
        for other, rest in (value.args, value.args[::-1]) if value.op is Op.OR else ():
            kept = other.args[1].constant if other.op is Op.AND else None
            if kept is not None and not kept & mask.detail:  # half of a register has been replaced
                return self.make(Op.AND, mask.type, rest, mask)
        return None

    def _upper_sum(self, highs: Node, carry: Node) -> Node | None:
        """`highs` plus the carry out of a 32-bit sum is the upper half of a 64-bit one."""
        if carry.op is not Op.ZEXT or carry.args[0].op is not Op.CARRY:
            return None
        *lows, carry_in = carry.args[0].args
        if carry_in.constant != 0 or lows[0].type is not Type.I32:
            return None
        return self.make(Op.HIGH, Type.I32, whole_sum(self, lows, highs, self._are_halves))

    def _are_halves(self, low: Node, high: Node) -> bool:
        return self.make(Op.PAIR, Type.I64, low, high).op is not Op.PAIR

    def _access(self, op: Op, access: Access, mask: Node, *args: Node) -> Node:
        base, address, high, *data = args
        if access.space in (Space.GLOBAL, Space.FLAT):
            a, m = without_constant(self.make(Op.PAIR, Type.I64, address, high))
            b, n = without_constant(base)
            total = self.make(Op.ADD, Type.I64, a, b)
            address = self.make(Op.ADD, Type.I64, total, self.const(Type.I64, m + n))
            if self.traits[address].pointers:
                access = access._replace(space=Space.GLOBAL)
            root, at = without_constant(address)
            copy = _COPIES.get(root.detail) if op is Op.LOAD and root.op is Op.OPERAND else None
            if copy and at + access.size <= copy.size and at % min(access.size, 4) == 0:
                place = range(copy.offset + at, copy.offset + at + access.size)
                return self.intern(Op.OPERAND, Type.VOID, (), place)
        return super().make(op, Type.VOID, mask, address, *data, detail=access)

    def _copied(self, offset: int, size: int) -> Node:
        half = self.make(Op.HIGH if offset & 4 else Op.LOW, Type.I32, self.operand(offset & ~7))
        shifted = self.make(Op.LSHR, Type.I32, half, self.const(Type.I32, offset % 4 * 8))
        return self.make(Op.AND, Type.I32, shifted, self.const(Type.I32, (1 << 8 * size) - 1))
