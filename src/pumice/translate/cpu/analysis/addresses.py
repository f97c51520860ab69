"""Addresses that are ramps: kept whole through 32-bit carry chains, and accessed in place."""

from functools import reduce
from operator import add, or_

from pumice.native import abi
from pumice.semantics.ssa import ACCESSES, ONES, Access, Node, Op, Space, Type, Watch
from pumice.semantics.values import Value
from pumice.translate.cpu.analysis.indices import as_indexed
from pumice.translate.cpu.analysis.pairs import are_one_value
from pumice.translate.cpu.analysis.ramps import (
    RampGraph,
    constant_strides,
    is_affine,
    split_constant,
)
from pumice.translate.cpu.analysis.rewrites.wider_stores import Store, WiderStores
from pumice.translate.sums import whole_sum


class AddressGraph(RampGraph):
    def __init__(self, wave_size: int) -> None:
        super().__init__(wave_size)
        self.stride_site: int | None = None  # for the guard of `_unit_stride`, if it may guess
        self._wholes: dict[Node, tuple[Node, Node]] = {}  # by low half: the ramp, its high half
        self._signs: dict[Node, Node] = {}  # by ramp
        self._sources: dict[Node, set[Node]] = {}  # by high half: the ramps that gave it
        self._addends: dict[Node, tuple[Node, ...]] = {}  # of each carry out of a low half
        self._wider_stores = WiderStores(self)
        self.add_rewrite(self._access, *ACCESSES)
        self.add_rewrite(self._join_halves, Op.PAIR)
        self.add_rewrite(self._note_halves, Op.HIGH)
        self.add_rewrite(self._note_sign, Op.ASHR)
        self.add_rewrite(self._note_addends, Op.CARRY)
        self.add_rewrite(self._add_carry, Op.ADD)
        self.add_rewrite(self._add_two_words, Op.ADD)
        self.add_rewrite(self._align_first, Op.AND)

    def _are_halves(self, low: Node, high: Node) -> bool:
        """Not if ramps with one base and one reach share that guarded high half."""
        if high.op is Op.ASSUME and len(self._sources.get(high, ())) > 1:
            return False
        return high in (self._signs.get(low), self._wholes.get(low, (None, None))[1])

    def _join_halves(self, op: Op, type: Type, _: None, low: Node, high: Node) -> Node | None:
        if not self._are_halves(low, high):
            return None
        is_sign = self._signs.get(low) is high
        return self.make(Op.SEXT, type, low) if is_sign else self._wholes[low][0]

    def _note_halves(self, op: Op, type: Type, _: None, whole: Node) -> Node | None:
        if whole.op is not Op.RAMP:
            return None
        high = self.fold(op, type, whole)
        self._sources.setdefault(high, set()).add(whole)
        self._wholes[self.make(Op.LOW, type, whole)] = whole, high
        return high

    def _note_sign(self, op: Op, type: Type, _: None, low: Node, amount: Node) -> Node | None:
        """Where an index passes through zero its sign is no ramp, but the pair still is."""
        if low.op is not Op.RAMP or type is not Type.I32 or amount.constant != 31:
            return None
        self._signs[low] = sign = self.fold(op, type, low, amount)
        self._sources.setdefault(sign, set()).add(low)
        return sign

    def _note_addends(self, op: Op, type: Type, _: None, *args: Node) -> Node:
        carry = self.fold(op, type, *args)
        if _starts_chain(*args):
            self._addends[carry] = args[:2]
        return carry

    def _add_carry(self, op: Op, type: Type, _: None, highs: Node, carry: Node) -> Node | None:
        """`highs` plus the carry out of two low halves, as half of one sum, with no guard."""
        if carry.op is not Op.ZEXT or not (lows := self._addends.get(carry.args[0])):
            return None
        total = whole_sum(self, lows, highs, self._are_halves)
        if not is_affine(total):
            return None
        high = self.make(Op.HIGH, type, total)
        self._wholes[self.make(Op.ADD, type, *lows)] = total, high
        return high

    def _add_two_words(self, op: Op, type: Type, _: None, *args: Node) -> Node | None:
        """Any two words are a ramp, such as the starts of the two rows that a wave works on."""
        for ramp, part in (args, args[::-1]):
            if ramp.op is Op.RAMP and (bit := _only_lane_bit(part)) is not None:
                first, second = (
                    self.make(Op.READ_LANE, type, part, self.const(type, n)) for n in (0, 1 << bit)
                )
                strides = list(self.parts(first)[1:])
                strides[bit] = self.make(Op.SUB, type, second, first)
                return self.make(op, type, ramp, self.ramp(first, strides))
        return None

    def _align_first(self, op: Op, type: Type, _: None, address: Node, mask: Node) -> Node | None:
        """Scalar loads from one pointer then differ only in their displacements."""
        origin, shift = split_constant(address)
        if mask.constant != ONES[Type.I64] - 3 or not origin or not shift or shift % 4:
            return None
        return ((Value(self, origin) & Value(self, mask)) + shift).node

    def _access(self, op: Op, type: Type, access: Access, mask: Node, *args: Node) -> Node:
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
        elif not access.watch and (indexed := as_indexed(self, low, high)):
            base = self.make(Op.ADD, Type.I64, indexed.base, base)
            low, high = indexed.position, self.const(Type.I32, 0)
            access = access._replace(scale=indexed.scale)
        store = None
        if op is Op.STORE and access.space is Space.LDS and mask.constant != 0:
            store = self._wider_stores.widened(Store(access, mask, low, data))
            access, mask, low, data = store
        if op is Op.STORE and access.space is not Space.PRIVATE:
            data = self._in_wide_parts(data)
        node = self.fold(op, type, mask, base, low, high, *data, detail=access)
        self._wider_stores.note(node, store)
        return node

    def _whole_dwords(self, offset: Node, size: int) -> Node | None:
        """A scratch offset that all lanes share, under a guard that it is aligned and in range."""
        if offset.varying or size < 4:
            return None
        variable, shift = split_constant(offset)
        origin = variable or self.const(Type.I32, 0)
        first = Value(self, self.make(Op.SEXT, Type.I64, origin)) + shift
        aligned = self.assume(offset, (Value(self, origin) + shift % 4 & 3).eq(0))
        fits = first.apply(Op.IN_SCRATCH, first.like(size - 1), to=Type.BOOL)
        return aligned and self.assume(aligned, fits)

    def _in_wide_parts(self, dwords: list[Node]) -> list[Node]:
        """A store's data as 64-bit values, if that is how all of it comes."""
        halves = list(zip(dwords[::2], dwords[1::2], strict=False))
        if len(dwords) % 2 or not all(are_one_value(*each) for each in halves):
            return dwords
        return [self.make(Op.PAIR, Type.I64, *each) for each in halves]

    def _unit_stride(self, address: Node, access: Access) -> Node:
        """A stride that is an argument, as BLAS's increments are, is mostly one element."""
        base, *strides = self.parts(address)
        if self.stride_site is None or any(stride.op is Op.CONST for stride in strides):
            return address
        dense = [self.const(Type.I64, access.size << bit) for bit in range(len(strides))]
        apart = reduce(
            or_, (Value(self, a) ^ Value(self, b) for a, b in zip(strides, dense, strict=True))
        )
        return self.assume(self.ramp(base, dense), apart.eq(0), self.stride_site) or address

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
        far = []
        for stride in strides:
            known = constant_strides([stride])
            if known and abs(known[0]) <= abi.PAGE:
                least, most = least + min(known[0], 0), most + max(known[0], 0)
            else:
                far.append(Value(self, stride))
        if not far:
            return mapped(address, start + least, most - least)
        forward = self.assume(address, (reduce(or_, far) >> 32).eq(0))
        return forward and mapped(forward, start + least, reduce(add, far) + (most - least))


def is_direct(access: Node) -> bool:
    """Whether generated code may make it with no routine."""
    detail, how = access.detail, access.detail.watch & ~Watch.SECOND
    is_free = how in (0, Watch.STORE) or (how == Watch.LOAD and access.varying)
    return bool(detail.in_place or (detail.affine and detail.space is Space.LDS and is_free))


def _only_lane_bit(part: Node) -> int | None:
    """On which a loaded dword's address depends, if all lanes have loaded it."""
    if part.op is not Op.PART or part.type is not Type.I32 or not part.varying:
        return None
    load = part.args[0]
    if load.op is not Op.LOAD or not load.detail.in_place or load.args[1].op is not Op.RAMP:
        return None
    bits = [bit for bit, stride in enumerate(load.args[1].args[1:]) if stride.constant != 0]
    return bits[0] if len(bits) == 1 else None


def _starts_chain(a: Node, b: Node, carry: Node) -> bool:
    return is_affine(a) and is_affine(b) and a.type is Type.I32 and carry.constant == 0
