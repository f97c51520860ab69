"""Addresses that are ramps: kept whole through 32-bit carry chains, and accessed in place."""

from functools import reduce
from operator import add, or_
from typing import Any

from pumice.native import abi
from pumice.semantics.ssa import ACCESSES, ONES, Access, Node, Op, Space, Type
from pumice.semantics.values import U64, Value
from pumice.translate.cpu.analysis.halves import half_of
from pumice.translate.cpu.analysis.ramps import RampGraph, constant_strides, is_affine
from pumice.translate.sums import whole_sum

_PAIRS = (0, 1), (2, 3)
_MOST_FAR_BITS = 3  # lanes that fall into more rows than this gives are not worth checking


class AddressGraph(RampGraph):
    def __init__(self, wave_size: int) -> None:
        super().__init__(wave_size)
        self._wholes: dict[Node, tuple[Node, Node]] = {}  # by low half: the ramp, its high half
        self._normal: set[Node] = set()
        self._addends: dict[Node, tuple[Node, ...]] = {}  # of each carry out of a low half

    def make(self, op: Op, type: Type, *args: Node, detail: Any = None) -> Node:
        if op in ACCESSES:
            return self._access(op, detail, *args)
        if op is Op.FCMP and self._is_needless_flush(detail, *args):
            return self.const(type, 0)
        if op is Op.PAIR and self._are_halves(*args):
            return self._wholes[args[0]][0]
        if op is Op.PAIR and _is_loaded_whole(*args):
            return self.intern(Op.PART, type, args[0].args, args[0].detail)
        if op is Op.PAIR and args[0].op is Op.SELECT and are_one_value(*args):
            (condition, *lows), (_, *highs) = (half.args for half in args)
            sides = (self.make(op, type, *halves) for halves in zip(lows, highs, strict=True))
            return self.make(Op.SELECT, type, condition, *sides)
        if op in (Op.LOW, Op.HIGH) and args[0].op is Op.PART:
            return self.make(Op.PART, type, *args[0].args, detail=args[0].detail + (op is Op.HIGH))
        is_lanewise = op in (Op.LOW, Op.HIGH) and not is_affine(args[0])
        if is_lanewise and (half := half_of(self, op, args[0])):
            return half
        is_carried = op is Op.ADD and args[1].op is Op.ZEXT and args[1].args[0] in self._addends
        if is_carried and (high := self._add_wholes(args[0], *self._addends[args[1].args[0]])):
            return high
        node = super().make(op, type, *args, detail=detail)
        if op is Op.HIGH and args[0].op is Op.RAMP:
            self._wholes[self.make(Op.LOW, type, args[0])] = args[0], node
        elif op is Op.CARRY and _starts_chain(*args):
            self._addends[node] = args[:2]
        return node

    def never_denormal(self, node: Node) -> Node:
        self._normal.add(node)
        return node

    def _is_needless_flush(self, predicate: str, value: Node, bound: Node) -> bool:
        is_flush = predicate == "olt" and value.op is Op.FABS and bound.constant == 1 << 23
        return is_flush and value.args[0] in self._normal

    def _are_halves(self, low: Node, high: Node) -> bool:
        return low in self._wholes and self._wholes[low][1] is high

    def _add_wholes(self, highs: Node, *lows: Node) -> Node | None:
        """`highs` plus the carry out of `lows`, as half of one sum: a ramp, with no guard."""
        total = whole_sum(self, lows, highs, self._are_halves)
        if total.op is not Op.RAMP:
            return None
        result = self.make(Op.HIGH, Type.I32, total)
        self._wholes[self.make(Op.ADD, Type.I32, *lows)] = total, result
        return result

    def _access(self, op: Op, access: Access, mask: Node, *args: Node) -> Node:
        """An affine global address moves into `base`, and is used in place under a guard."""
        base, low, high, *data = args
        if op is Op.ATOMIC or mask.constant == 0:
            pass
        elif access.space in (Space.LDS, Space.PRIVATE):
            access = access._replace(affine=is_affine(low))
            may_be_direct = access.space is Space.PRIVATE and not access.watch
            if may_be_direct and (checked := self._whole_dwords(low, access.size)):
                access, low = access._replace(in_place=True), checked
        elif is_affine(offset := self.make(Op.PAIR, Type.I64, low, high)):
            base = self.make(Op.ADD, Type.I64, offset, base)
            low = high = self.const(Type.I32, 0)
            access = access._replace(affine=True)
            widens = op is Op.LOAD and base.varying and mask.constant != ONES[mask.type]
            if not access.watch and (
                checked := self._mapped(self._unit_stride(base, access), access, widens)
            ):
                access, base = access._replace(space=Space.GLOBAL, in_place=True), checked
                mask = self.const(mask.type, -1) if widens else mask
        if op is Op.STORE and access.space is not Space.PRIVATE:
            data = self._in_wide_parts(data)
        return super().make(op, Type.VOID, mask, base, low, high, *data, detail=access)

    def _whole_dwords(self, offset: Node, size: int) -> Node | None:
        """A scratch offset that all lanes share, under a guard that it is aligned and in range."""
        if offset.varying or size < 4:
            return None
        start, limit = Value(self, offset), Value(self, self.make(Op.SCRATCH_SIZE, Type.I32))
        return self.assume(offset, (start & 3).eq(0) & (start.to(U64) + size <= limit.to(U64)))

    def _in_wide_parts(self, dwords: list[Node]) -> list[Node]:
        """A store's data as 64-bit values, if that is how all of it comes."""
        halves = list(zip(dwords[::2], dwords[1::2], strict=False))
        if len(dwords) % 2 or not all(are_one_value(*each) for each in halves):
            return dwords
        return [self.make(Op.PAIR, Type.I64, *each) for each in halves]

    def _unit_stride(self, address: Node, access: Access) -> Node:
        """A stride that is an argument, as BLAS's increments are, is mostly one element."""
        base, *strides = self.parts(address)
        if any(stride.op is Op.CONST for stride in strides):
            return address
        dense = [self.const(Type.I64, access.size << bit) for bit in range(len(strides))]
        apart = reduce(
            or_, (Value(self, a) ^ Value(self, b) for a, b in zip(strides, dense, strict=True))
        )
        return self.assume(self.ramp(base, dense), apart.eq(0)) or address

    def _mapped(self, address: Node, access: Access, must_be_allocated: bool) -> Node | None:
        """The address, under a guard that the GPU may touch all from lowest lane to highest.

        Inactive lanes can be read too within allocations, which the process cannot have unmapped.
        """

        def mapped(address: Node, first: Value, extent: Value | int) -> Node | None:
            check = first.apply(
                Op.MAPPED, first.like(extent), to=Type.BOOL, detail=must_be_allocated
            )
            return self.assume(address, check)

        base, *strides = self.parts(address)
        start, least, most = Value(self, base), 0, access.size - 1
        if access.scalar:
            origin, offset = _origin(base)
            return mapped(address, Value(self, origin), offset + most)
        far = []
        for stride in strides:
            known = constant_strides([stride])
            if known and abs(known[0]) <= abi.PAGE:
                least, most = least + min(known[0], 0), most + max(known[0], 0)
            else:
                far.append(Value(self, stride))
        if not far:
            return mapped(address, start + least, most - least)
        if len(far) > _MOST_FAR_BITS:
            return None
        forward = self.assume(address, (reduce(or_, far) >> 32).eq(0))
        return forward and mapped(forward, start + least, reduce(add, far) + (most - least))


def are_one_value(low: Node, high: Node) -> bool:
    """Whether these come from 64-bit lanes, which are cheaper to keep than to take apart."""
    if (low.op, high.op) == (Op.SELECT, Op.SELECT) and low.args[0] is high.args[0]:
        return any(map(are_one_value, low.args[1:], high.args[1:]))
    if (low.op, high.op) == (Op.LOW, Op.HIGH) and low.args == high.args:
        return low.varying and low.args[0].op in (Op.BITCAST, Op.JOIN, Op.SELECT)
    return _is_loaded_whole(low, high)


def _is_loaded_whole(low: Node, high: Node) -> bool:
    """Whether the lanes can be read from the load as 64 bits each."""
    if (low.op, high.op) != (Op.PART, Op.PART) or low.args != high.args or not low.varying:
        return False
    load, access = low.args[0], low.args[0].detail
    if access.space is Space.PRIVATE or access.size % 8 or (low.detail, high.detail) not in _PAIRS:
        return False
    address = load.args[2 if access.space is Space.LDS else 1]
    strides = address.args[1:] if address.op is Op.RAMP else ()
    return not any((stride.constant or 0) % 8 for stride in strides)


def _starts_chain(a: Node, b: Node, carry: Node) -> bool:
    has_ramp = Op.RAMP in (a.op, b.op) and is_affine(a) and is_affine(b)
    return has_ramp and a.type is Type.I32 and carry.constant == 0


def _origin(address: Node) -> tuple[Node, int]:
    """What the address is before it is aligned to a dword and moved up a little, and how far."""
    constant = address.args[1].constant if address.op in (Op.ADD, Op.AND) else None
    if address.op is Op.AND and constant == ONES[address.type] - 3:
        return _origin(address.args[0])
    if address.op is Op.ADD and constant is not None and constant < abi.PAGE:
        origin, offset = _origin(address.args[0])
        return origin, offset + constant
    return address, 0
