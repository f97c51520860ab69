"""Addresses that are ramps: kept whole through 32-bit carry chains, and accessed in place."""

from typing import Any

from pumice.native import abi
from pumice.semantics.ssa import ACCESSES, ONES, Access, Node, Op, Space, Type
from pumice.semantics.values import U64, Value
from pumice.translate.ramps import RampGraph, constant_strides, is_affine

_PAGE = 1 << abi.PAGE_BITS
_MOST_FAR_BITS = 2  # lanes that fall into more rows than this gives are not worth checking


class AddressGraph(RampGraph):
    def __init__(self, wave_size: int) -> None:
        super().__init__(wave_size)
        self._wholes: dict[Node, tuple[Node, Node]] = {}  # by low half: the ramp, its high half
        self._addends: dict[Node, tuple[Node, ...]] = {}  # of each carry out of a low half

    def make(self, op: Op, type: Type, *args: Node, detail: Any = None) -> Node:
        if op in ACCESSES:
            return self._access(op, detail, *args)
        if op is Op.PAIR and args[0] in self._wholes and self._wholes[args[0]][1] is args[1]:
            return self._wholes[args[0]][0]
        is_carried = op is Op.ADD and args[1].op is Op.ZEXT and args[1].args[0] in self._addends
        if is_carried and (high := self._add_wholes(args[0], *self._addends[args[1].args[0]])):
            return high
        node = super().make(op, type, *args, detail=detail)
        if op is Op.HIGH and args[0].op is Op.RAMP:
            self._wholes[self.make(Op.LOW, type, args[0])] = args[0], node
        elif op is Op.CARRY and _starts_chain(*args):
            self._addends[node] = args[:2]
        return node

    def _add_wholes(self, highs: Node, *lows: Node) -> Node | None:
        """`highs` plus the carry out of `lows`, as half of one sum: a ramp, with no bet."""
        terms = list(highs.args) if highs.op is Op.ADD else [highs]
        total = self.const(Type.I64, 0)
        for low in lows:
            whole, high = self._wholes.get(low, (None, None))
            if whole and high and high in terms:
                terms.remove(high)
            else:
                whole = self.make(Op.ZEXT, Type.I64, low)
            total = self.make(Op.ADD, Type.I64, total, whole)
        for term in terms:
            upper = self.make(Op.PAIR, Type.I64, self.const(Type.I32, 0), term)
            total = self.make(Op.ADD, Type.I64, total, upper)
        if total.op is not Op.RAMP:
            return None
        result = self.make(Op.HIGH, Type.I32, total)
        self._wholes[self.make(Op.ADD, Type.I32, *lows)] = total, result
        return result

    def _access(self, op: Op, access: Access, mask: Node, *args: Node) -> Node:
        """An affine global address moves into `base`, and is used in place on a bet."""
        base, low, high, *data = args
        if op is Op.ATOMIC or mask.constant == 0:
            pass
        elif access.watch and access.space in (Space.LDS, Space.PRIVATE):
            access = access._replace(affine=is_affine(low))
        elif access.space in (Space.LDS, Space.PRIVATE):
            access = access._replace(affine=is_affine(low))
            if access.space is Space.PRIVATE and (checked := self._whole_dwords(low, access.size)):
                access, low = access._replace(in_place=True), checked
        elif is_affine(offset := self.make(Op.PAIR, Type.I64, low, high)):
            base, low, high = (
                self.make(Op.ADD, Type.I64, offset, base),
                *[self.const(Type.I32, 0)] * 2,
            )
            access = access._replace(affine=True)
            widens = op is Op.LOAD and base.varying and mask.constant != ONES[mask.type]
            mapped = (
                self._allocated(base, access.size) if widens else self._mapped(base, access.scalar)
            )
            if not access.watch and mapped is not None and (checked := self.assume(base, mapped)):
                access, base = access._replace(space=Space.GLOBAL, in_place=True), checked
                mask = self.const(mask.type, -1) if widens else mask
        return super().make(op, Type.VOID, mask, base, low, high, *data, detail=access)

    def _whole_dwords(self, offset: Node, size: int) -> Node | None:
        """A scratch offset that all lanes share, on a bet that it is aligned and in range."""
        if offset.varying or size < 4:
            return None
        start, limit = Value(self, offset), Value(self, self.make(Op.SCRATCH_SIZE, Type.I32))
        return self.assume(offset, (start & 3).eq(0) & (start.to(U64) + size <= limit.to(U64)))

    def _mapped(self, address: Node, is_scalar: bool) -> Value:
        """Only the start is checked. Scalar loads from one base share the check."""
        start = self.parts(address)[0]
        while is_scalar and _stays_near(start):
            start = start.args[0]
        return Value(self, self.make(Op.MAPPED, Type.BOOL, start, detail=False))

    def _allocated(self, address: Node, size: int) -> Value | None:
        """Whether inactive lanes can be read too: each row of lanes lies within allocations."""
        base, *strides = self.parts(address)
        rows, least, most = [Value(self, base)], 0, size - 1
        for stride in strides:
            known = constant_strides([stride])
            if known and most - least + abs(known[0]) <= _PAGE:
                least, most = least + min(known[0], 0), most + max(known[0], 0)
            elif len(rows) < 1 << _MOST_FAR_BITS:
                rows += [row + Value(self, stride) for row in rows]
            else:
                return None
        allocated = Value(self, self.const(Type.BOOL, 1))
        for end in (row + offset for row in rows for offset in (least, most)):
            allocated &= end.apply(Op.MAPPED, to=Type.BOOL, detail=True)
        return allocated


def _starts_chain(a: Node, b: Node, carry: Node) -> bool:
    has_ramp = Op.RAMP in (a.op, b.op) and is_affine(a) and is_affine(b)
    return has_ramp and a.type is Type.I32 and carry.constant == 0


def _stays_near(node: Node) -> bool:
    """Whether it only aligns its first argument, or adds less than a page to it."""
    if node.op not in (Op.ADD, Op.AND) or (constant := node.args[1].constant) is None:
        return False
    return constant < _PAGE if node.op is Op.ADD else constant == ONES[node.type] - 3
