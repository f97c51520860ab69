"""The groups in which tensor cores add an instruction's products, to have the card's error.

A tensor core cuts off each product, and its sum. If it held the accumulator, products of one sign
would lose several times what they do on the card. So each group is summed from zero.
"""

from enum import Enum, auto
from typing import NamedTuple

from pumice.semantics.dots import approximations as adders
from pumice.semantics.dots.models import Adder
from pumice.semantics.ssa import Product

# What a tensor core takes each format as. Every 8-bit float is a half too.
TYPES = dict.fromkeys(("f16", "fp8", "bf8"), "f16") | {"bf16": "bf16", "xf32": "tf32"}
TYPES |= {"i8": "s8", "i4": "s8", "u8": "u8", "u4": "u8", "f64": "f64"}
_DEEPEST = {"f16": 16, "bf16": 16, "tf32": 8, "f64": 4, "s8": 32, "u8": 32}  # products in an `mma`
# From so many products on, a sum hides the cuts of its first few groups. RDNA's bias sets in then.
_LONG_SUM = 128
_LONG_SUMS: dict[type, int] = {adders.Rdna3Half: 256, adders.Rdna3Bfloat: 256, adders.Rdna4Half: 96}
_DEEP = 64  # products from zero, among which a tensor core's cuts can count as roundings
_MOST_JOINED = 4  # of the card's groups


class Sum(Enum):
    """How a group of products joins the accumulator."""

    CARRIED = auto()  # by the tensor core, which is exact for integers and doubles
    HELD = auto()  # only as a part of the next group
    ADDED = auto()  # rounded to nearest
    REFINED = auto()  # likewise, with what was cut off
    CORRECTED = auto()  # likewise, but what was cut off joins the first group
    HALVED = auto()  # in two halves, which round alike and so have the error of four roundings
    LOWERED = auto()  # with a bias downward of a quarter of the last place
    CUT = auto()  # rounded toward zero
    CLEARED = auto()  # rounded to nearest, once the accumulator is without its `lost_bits`
    FINISHED = auto()  # nearly exact, and then with the loss that RDNA 3's adder has on the CPU
    SAMPLED = auto()  # with that loss too, once for all of the product's instructions
    FLOORED = auto()  # with eight times what RDNA 4 rounds off its first pair of products


class Group(NamedTuple):
    """Unless it is CLEARED, a sum loses those bits only if the group has made it smaller."""

    length: int
    how: Sum
    lost_bits: int = 0


Groups = tuple[Group, ...]  # they repeat along k


class Chain(NamedTuple):
    """The instructions of a region that add to one accumulator, as one of them sees it."""

    before: int  # products
    length: int
    is_from_zero: bool
    is_carried: bool  # it goes on from what earlier regions or rounds have added


_UNBIASED: dict[type, Sum] = {
    adders.Grouped: Sum.REFINED,
    adders.Wide: Sum.REFINED,
    adders.NearlyExact: Sum.REFINED,
    adders.Paired: Sum.ADDED,  # whose own groups are as rough
}
_BIASED: dict[type, Groups] = {
    adders.Rdna3Half: (Group(16, Sum.FINISHED),),
    adders.Rdna3Bfloat: (Group(16, Sum.FINISHED),),
    adders.Rdna4Half: (Group(8, Sum.LOWERED), Group(8, Sum.REFINED)),
}


def careful_groups(product: Product) -> Groups:
    """Where no product is in a loop. None, if tensor cores cannot have the card's error."""
    adder = type(product.add)
    if product.width < 16 or product.formats[0] not in TYPES:
        return ()
    if adder is Adder:
        return (Group(min(len(product.steps), _deepest(product)), Sum.CARRIED),)
    if adder in _UNBIASED:
        return (Group(product.length, _UNBIASED[adder]),)
    return _BIASED.get(adder, ())


def most_joined(product: Product) -> int:
    """How many products, of instructions that follow each other, may be taken as one sum."""
    if isinstance(product.add, adders.Rdna3):
        return 2 * adders.IN_WMMA
    return _MOST_JOINED * product.length if _has_short_groups(product) else 0


def long_sum(product: Product) -> int:
    return _LONG_SUMS.get(type(product.add), _LONG_SUM)


def quick_groups(product: Product, chain: Chain, may_be_short: bool) -> Groups:
    """For a kernel that multiplies in a loop. What the chain starts from `may_be_short` of a
    `long_sum`."""
    if chain.before >= long_sum(product) or (chain.is_carried and not may_be_short):
        return _long_groups(product)
    if isinstance(product.add, adders.Rdna3):
        return _short_for_rdna3(product, chain)
    how, length = Sum.ADDED if chain.before else Sum.CORRECTED, product.length
    if isinstance(product.add, adders.Paired) or not _has_short_groups(product):
        return _unrefined(product, how)
    if chain.is_from_zero and chain.length >= _DEEP:
        return (Group(2 * length, Sum.ADDED),)
    return Group(length, how), Group(length, how), Group(2 * length, how)


def _long_groups(product: Product) -> Groups:
    """A long sum's error comes from rounding. RDNA 3 loses an ULP for every 16 products as well."""
    adder, depth = type(product.add), len(product.steps)
    if adder is adders.Rdna3Half:
        return _as_one(product, Sum.CLEARED, depth // 8)  # a bit is set half of the time
    if adder is adders.Rdna3Bfloat:
        return _as_one(product, Sum.SAMPLED)
    if adder is adders.Rdna4Half:
        return (Group(16, Sum.FLOORED),)
    is_often_exact = product.formats[0] == "bf16" and product.length < 8  # which halves would spoil
    if _has_short_groups(product) and depth == _MOST_JOINED * product.length and not is_often_exact:
        return _as_one(product, Sum.HALVED)
    return _unrefined(product, Sum.ADDED)


def _deepest(product: Product) -> int:
    return _DEEPEST[TYPES[product.formats[0]]]


def _has_short_groups(product: Product) -> bool:
    """Whether one `mma` can take two of the card's."""
    return type(product.add) in _UNBIASED and 2 * product.length <= _deepest(product)


def _unrefined(product: Product, how: Sum) -> Groups:
    groups = careful_groups(product)
    return tuple(each._replace(how=how) if each.how is Sum.REFINED else each for each in groups)


def _as_one(product: Product, how: Sum, lost_bits: int = 0) -> Groups:
    deepest = _deepest(product)
    held = [Group(deepest, Sum.HELD)] * (len(product.steps) // deepest - 1)
    return *held, Group(deepest, how, lost_bits)


def _short_for_rdna3(product: Product, chain: Chain) -> Groups:
    """Here it loses little but to terms of the other sign. These were fitted to its model."""
    is_half = isinstance(product.add, adders.Rdna3Half)
    if is_half and not chain.is_from_zero:
        return Group(8, Sum.CUT), Group(8, Sum.ADDED, 2), Group(16, Sum.CUT, 3)
    if not chain.is_from_zero or chain.length == adders.IN_WMMA:
        return careful_groups(product)
    if not is_half:
        return Group(16, Sum.CUT), Group(8, Sum.ADDED), Group(8, Sum.ADDED, 1)
    if not chain.before and chain.length >= _DEEP:
        return _as_one(product, Sum.CUT)
    return Group(16, Sum.CUT), Group(16, Sum.CUT, 5 if chain.before else 4)
