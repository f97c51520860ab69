"""SSA for one thread: 64-bit sums kept whole, the launch's numbers named, and what is known of
each value."""

from typing import Any, NamedTuple

from pumice.semantics.graph import Graph
from pumice.semantics.ssa import ACCESSES, BITS, EFFECTS, ONES, Access, Lanes, Node, Op, Space, Type
from pumice.translate.cuda import abi
from pumice.translate.sums import whole_sum

# For each pointer in the launch, where the launch has a copy of what it points to.
_COPIES = {
    abi.Launch.packet.offset: abi.Launch.packet_copy,
    abi.Launch.kernarg.offset: abi.Launch.kernarg_copy,
}
_OWN_POINTERS = {abi.Launch.entry.offset, abi.Launch.queue.offset, *_COPIES}
_SHIFTS = (Op.SHL, Op.LSHR, Op.ASHR)


class Traits(NamedTuple):
    zeros: int = 0  # how many of its lowest bits
    # It is, or is the upper half of, an address counted from one that the launcher has checked.
    is_trusted: bool = False
    is_mask: bool = False  # made from a ballot, so each thread has its own bit at hand


class Site(NamedTuple):
    """The instruction that an effect belongs to."""

    offset: int = 0
    is_coherent: bool = False  # its loads see other workgroups' and the host's stores


def without_constant(node: Node) -> tuple[Node, int]:
    if node.op is Op.ADD and node.args[1].op is Op.CONST:
        return node.args[0], node.args[1].detail
    return node, 0


class ThreadGraph(Graph):
    """Here an OPERAND is the 64 bits at its offset in the launch, and an access has the arguments
    (mask, address, data...)."""

    def __init__(self, variant: abi.Variant) -> None:
        super().__init__()
        self.traits: dict[Node, Traits] = {}
        self.sites: dict[Node, Site] = {}
        self.site = Site()
        self.exec: Node | None = None
        self._variant = variant

    def operand(self, offset: int) -> Node:
        return self.make(Op.OPERAND, Type.I64, detail=offset)

    def intern(self, op: Op, type: Type, args: tuple[Node, ...], detail: Any = None) -> Node:
        node = super().intern(op, type, args, detail)
        if node not in self.traits:
            is_integer = type in (Type.I32, Type.I64)
            self.traits[node] = self._derive(node) if is_integer else Traits()
        return node

    def make(self, op: Op, type: Type, *args: Node, detail: Any = None) -> Node:
        if op is Op.FENCE and self.site.is_coherent and detail is None:
            return self.const(Type.BOOL, 0)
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
                if (args[1].detail ^ ONES[type]) >> self.traits[args[0]].zeros == 0:
                    return args[0]
            case Op.ADD if type is Type.I32:
                return self._upper_sum(*args) or self._upper_sum(*reversed(args))
            case Op.PART if args[0].op is Op.OPERAND:
                return self._copied(args[0].detail.start + 4 * detail, min(len(args[0].detail), 4))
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
            if self.traits[address].is_trusted:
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

    def _of_operand(self, offset: int) -> Traits:
        index = (offset - abi.Launch.kernarg_copy.offset) // 8
        if index >= 0 and self._variant.pointers >> index & 1:
            return Traits(4 if self._variant.aligned >> index & 1 else 2, is_trusted=True)
        return Traits(2, is_trusted=True) if offset in _OWN_POINTERS else Traits()

    def _derive(self, node: Node) -> Traits:
        width = BITS[node.type]
        if node.op is Op.CONST:
            return Traits((node.detail & -node.detail).bit_length() - 1 if node.detail else width)
        if node.op is Op.OPERAND:
            return self._of_operand(node.detail)
        args = [self.traits[arg] for arg in node.args]
        if not args:
            return Traits()
        a, b = args[-2 if node.op is Op.SELECT else 0], args[-1]
        is_mask = (a.is_mask or b.is_mask) and not node.varying
        by = node.args[-1].constant
        match node.op:
            case Op.BALLOT:
                return Traits(is_mask=True)
            case Op.ADD:
                return Traits(min(a.zeros, b.zeros), a.is_trusted or b.is_trusted)
            case Op.SUB:
                return Traits(min(a.zeros, b.zeros), a.is_trusted and not b.is_trusted)
            case Op.MUL:
                return Traits(min(a.zeros + b.zeros, width))
            case Op.AND:
                return Traits(max(a.zeros, b.zeros), a.is_trusted and by is not None, is_mask)
            case Op.OR | Op.XOR:
                return Traits(min(a.zeros, b.zeros), False, is_mask)
            case Op.SELECT | Op.SMIN | Op.SMAX | Op.UMIN | Op.UMAX:
                is_trusted = a.is_trusted and b.is_trusted
                return Traits(min(a.zeros, b.zeros), is_trusted, is_mask and node.op is Op.SELECT)
            case Op.SHL:
                return Traits(min(a.zeros + (by or 0), width))
            case Op.LSHR | Op.ASHR if by is not None:
                return Traits(max(a.zeros - by, 0))
            case Op.ZEXT | Op.SEXT:
                return Traits(a.zeros)
            case Op.LOW:
                return Traits(min(a.zeros, width), False, is_mask)
            case Op.HIGH:
                return Traits(max(a.zeros - width, 0), a.is_trusted, is_mask)
            case Op.PAIR:
                return Traits(a.zeros + b.zeros * (a.zeros == 32), b.is_trusted, is_mask)
            case Op.READ_LANE:
                return Traits(a.zeros, a.is_trusted)
        return Traits()
