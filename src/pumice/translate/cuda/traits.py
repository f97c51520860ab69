"""What is known of a value: its alignment and size, and the pointers that it is counted from."""

from collections.abc import Hashable, Sequence
from ctypes import sizeof
from typing import NamedTuple

from pumice.semantics.ssa import BITS, ONES, QUIETING, Node, Op, Type
from pumice.semantics.values import F32
from pumice.translate.cuda import abi

UNBOUNDED = ONES[Type.I32]
WIDEST, _WIDEST_ZEROS = 16, 4  # the bytes of an access
_CODE = abi.Launch.entry.offset
_OWN_POINTERS = {
    _CODE,
    abi.Launch.queue.offset,
    abi.Launch.packet.offset,
    abi.Launch.kernarg.offset,
}
_DESCRIPTOR_FLAGS = 16  # where they start, above the upper half of a buffer's address
_QUIETING = QUIETING | {Op.FROM_HALF, Op.ESTIMATE, Op.NATIVE}  # as PTX has them
READS = {Op.READ_SCALAR, Op.READ_VECTOR}
_KEEPS_QUIET = {Op.BITCAST, Op.FNEG, Op.FABS, Op.PERMUTE, Op.READ_LANE}


class Signed(NamedTuple):
    """A dword's lowest bits, as a factor times some number's sign: -1 or 0. A signed remainder
    takes the sign off and puts it back, and that leaves a multiple of 16 one."""

    sign: Hashable
    factor: int = 1
    bits: int = 32


class Traits(NamedTuple):
    zeros: int = 0  # how many of its lowest bits
    # It is, or is the upper half of, an address counted from one of those that lie at these offsets
    # in the launch, and that the launcher has checked.
    pointers: frozenset[int] = frozenset()
    is_mask: bool = False  # made from a ballot, so each thread has its own bit at hand
    most: int = UNBOUNDED  # of a dword
    is_quiet: bool = False  # as an F32, it is no signalling NaN
    remainder: int | None = None  # modulo `WIDEST`, which an offset may yet make up for
    signed: Signed | None = None
    is_common: bool = False  # to all workgroups

    def either(self, other: "Traits") -> "Traits":
        return Traits(
            min(self.zeros, other.zeros),
            self.pointers and other.pointers and self.pointers | other.pointers,
            self.is_mask or other.is_mask,
            max(self.most, other.most),
            self.is_quiet and other.is_quiet,
            self.remainder if self.remainder == other.remainder else None,
            self.signed if self.signed == other.signed else None,
            self.is_common and other.is_common,
        )


class Pointers:
    """Those in a variant's launches."""

    def __init__(self, variant: abi.Variant) -> None:
        self._variant = variant
        self.shared = 0  # the arguments of which it was asked where they point
        self.multiples = 0  # the dwords among them that were taken for multiples of `WIDEST`

    def at(self, offset: int) -> Traits:
        index, own = abi.argument_at(offset), frozenset({offset})
        if index is not None and self._variant.pointers >> index & 1:
            is_aligned = self._variant.aligned >> index & 1
            return Traits(_WIDEST_ZEROS, own, remainder=0) if is_aligned else Traits(2, own)
        return Traits(2, own) if offset in _OWN_POINTERS else self.number_at(offset)

    def number_at(self, offset: int) -> Traits:
        index = (offset - abi.Launch.kernarg_copy.offset) // 4
        if index < 0 or not self._variant.multiples >> index & 1:
            return Traits()
        self.multiples |= 1 << index
        return Traits(_WIDEST_ZEROS, remainder=0)

    def may_be_on_host(self, address: Traits) -> bool:
        indices = [abi.argument_at(offset) for offset in address.pointers]
        arguments = sum(1 << index for index in indices if index is not None)
        self.shared |= arguments
        return not indices or None in indices or bool(arguments & self._variant.on_host)

    def may_overrun(self, address: Traits, is_indexed: bool) -> bool:
        """Whether it can leave its allocation, and the NVIDIA GPU not notice."""
        if _CODE in address.pointers and is_indexed:
            return True
        return bool(self._variant.checks_bounds and address.pointers - _OWN_POINTERS)

    def bounds(self, address: Traits) -> int | None:
        """Where the launch has those of its allocation."""
        if address.pointers == {_CODE}:
            return int(abi.Launch.code_bounds.offset)
        index = abi.argument_at(*address.pointers) if len(address.pointers) == 1 else None
        if index is None or index >= abi.BOUNDED_ARGUMENTS:
            return None
        return int(abi.Launch.bounds.offset + sizeof(abi.Bounds) * index)


def derive(node: Node, known: dict[Node, Traits]) -> Traits:
    args = [known[arg] for arg in node.args]
    is_common = node.op not in READS and all(each.is_common for each in args)
    if node.type is Type.F32:
        return Traits(is_quiet=_is_quiet(node, args), is_common=is_common)
    if node.type not in (Type.I32, Type.I64):
        return Traits(is_common=is_common)
    zeros, pointers, is_mask = _of_integer(node, args)
    signed = _signed(node, args) if node.type is Type.I32 else None
    if signed and not signed.factor % (1 << signed.bits):
        zeros, signed = max(zeros, signed.bits), None
    if (remainder := _remainder(node, args) if zeros < _WIDEST_ZEROS else 0) == 0:
        zeros = max(zeros, _WIDEST_ZEROS)
    if node.type is Type.I64:
        return Traits(zeros, pointers, is_mask, remainder=remainder, is_common=is_common)
    most = _most(node, [each.most for each in args])
    most = most >> zeros << zeros if most < UNBOUNDED else UNBOUNDED
    return Traits(
        zeros, pointers, is_mask, most, _is_quiet(node, args), remainder, signed, is_common
    )


def _signed(node: Node, args: Sequence[Traits]) -> Signed | None:
    signs = {each.signed.sign for each in args if each.signed}
    if len(signs) != 1 or len(args) != 2:
        return None
    sign, by = signs.pop(), node.args[1].constant
    a, b = (each.signed or Signed(sign, 0, each.zeros) for each in args)
    bits = min(a.bits, b.bits)
    match node.op:
        case Op.ADD:
            return Signed(sign, a.factor + b.factor, bits)
        case Op.SUB:
            return Signed(sign, a.factor - b.factor, bits)
        case Op.SHL if by is not None:
            return Signed(sign, a.factor << by, min(a.bits + by, 32))
        case Op.XOR if Signed(sign) in (a, b):
            return Signed(sign, 2 - a.factor - b.factor, bits)
    return None


def _remainder(node: Node, args: Sequence[Traits]) -> int | None:
    if node.op is Op.CONST:
        return int(node.detail % WIDEST)
    if node.op in (Op.LOW, Op.PAIR, Op.ZEXT, Op.SEXT):
        return args[0].remainder
    if node.op is not Op.ADD or args[0].remainder is None or args[1].remainder is None:
        return None
    return (args[0].remainder + args[1].remainder) % WIDEST


def _is_quiet(node: Node, args: Sequence[Traits]) -> bool:
    if node.op is Op.CONST:
        return bool(node.detail & 0x7FFFFFFF <= F32.infinity)
    if node.op is Op.SELECT:
        return args[1].is_quiet and args[2].is_quiet
    if node.op is Op.ELEMENT:
        return node.args[0].type is Type.F32
    if node.op in _KEEPS_QUIET:
        return args[0].is_quiet
    return node.op in _QUIETING and node.type is Type.F32


def _of_integer(node: Node, args: Sequence[Traits]) -> tuple[int, frozenset[int], bool]:
    """The first three traits."""
    width, none = BITS[node.type], frozenset[int]()
    if node.op is Op.CONST:
        return (node.detail & -node.detail).bit_length() - 1 if node.detail else width, none, False
    if not args:
        return 0, none, False
    a, b = args[-2 if node.op is Op.SELECT else 0], args[-1]
    is_mask = (a.is_mask or b.is_mask) and not node.varying
    by, least = node.args[-1].constant, min(a.zeros, b.zeros)
    match node.op:
        case Op.BALLOT:
            return 0, none, True
        case Op.ADD:
            return least, a.pointers | b.pointers, False
        case Op.SUB:
            return least, none if b.pointers else a.pointers, False
        case Op.MUL:
            return min(a.zeros + b.zeros, width), none, False
        case Op.AND:
            return max(a.zeros, b.zeros), none if by is None else a.pointers, is_mask
        case Op.OR if width == 32 and max(a.zeros, b.zeros) >= _DESCRIPTOR_FLAGS:
            return least, (b if a.zeros > b.zeros else a).pointers, is_mask
        case Op.OR | Op.XOR:
            return least, none, is_mask
        case Op.SELECT | Op.SMIN | Op.SMAX | Op.UMIN | Op.UMAX:
            return least, a.either(b).pointers, is_mask and node.op is Op.SELECT
        case Op.SHL:
            return min(a.zeros + (by or 0), width), none, False
        case Op.LSHR | Op.ASHR if by is not None:
            return max(a.zeros - by, 0), none, False
        case Op.ZEXT | Op.SEXT:
            return a.zeros, none, False
        case Op.LOW:
            return min(a.zeros, width), none, is_mask
        case Op.HIGH:
            return max(a.zeros - width, 0), a.pointers, is_mask
        case Op.PAIR:
            return a.zeros + b.zeros * (a.zeros == 32), b.pointers, is_mask
        case Op.READ_LANE:
            return a.zeros, a.pointers, False
    return 0, none, False


def _filled(number: int) -> int:
    return (1 << number.bit_length()) - 1


def _most(node: Node, args: Sequence[int]) -> int:
    """More than a dword holds, if it may wrap."""
    by = node.args[-1].constant if args else None
    match node.op:
        case Op.CONST:
            return int(node.detail)
        case Op.LANE:
            return 63
        case Op.ZEXT:
            return 1
        case Op.ADD:
            return args[0] + args[1]
        case Op.MUL:
            return args[0] * args[1]
        case Op.AND if by is not None:
            return min(args[0], by & _filled(args[0]))
        case Op.AND | Op.UMIN:
            return min(args)
        case Op.OR | Op.XOR:
            return min(args[0] + args[1], _filled(max(args)))
        case Op.SHL if by is not None:
            return args[0] << by
        case Op.LSHR | Op.ASHR if node.op is Op.LSHR or not args[0] >> 31:
            return args[0] >> (by or 0)
        case Op.READ_LANE:
            return args[0]
        case Op.SELECT:
            return max(_most_if(node.args[0], node.args[1], args[1]), args[2])
    return UNBOUNDED


def _most_if(condition: Node, value: Node, most: int) -> int:
    """As for the number of a buffer, which goes round."""
    is_less = condition.op is Op.ICMP and condition.detail in ("ult", "slt") and not most >> 31
    limit = is_less and condition.args[0] is value and condition.args[1].constant
    return min(most, limit - 1) if limit else most
