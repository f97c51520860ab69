"""Where the halves of a register come from."""

from collections.abc import Callable

from pumice.semantics.ssa import ONES, Node, Op, Type
from pumice.translate.cuda.matrices.tiling import ROUND_PAIR
from pumice.translate.cuda.tables import Table

_LOW_HALVES = 0x5410  # as the selectors of a `prmt`
_NEUTRAL = {Op.OR: 0, Op.AND: ONES[Type.I32]}


def halves_of(node: Node) -> tuple[Node, ...]:
    """The low and the high, if it is made of two."""

    def unmasked(half: Node) -> Node:
        is_masked = half.op is Op.AND and half.args[1].constant == 0xFFFF
        return unmasked(half.args[0]) if is_masked else half

    if node.detail == "prmt.b32" and node.args[2].constant == _LOW_HALVES:
        return unmasked(node.args[0]), unmasked(node.args[1])
    for low, high in (node.args, node.args[::-1]) if node.op is Op.OR else ():
        if high.op is Op.SHL and high.args[1].constant == 16:
            return unmasked(low), unmasked(high.args[0])
    return ()


def rounded_single(
    node: Node, lane: int, half: int, by_lane: Callable[[Node], Table]
) -> tuple[Node, int] | None:
    """The single and its lane, of which this half is the f16. `by_lane` has what is known."""
    if node.detail == ROUND_PAIR:
        return node.args[1 - half], lane
    if not node.args or not (table := by_lane(node.args[-1])):
        return None
    if _NEUTRAL.get(node.op) == table[lane]:
        return rounded_single(node.args[0], lane, half, by_lane)
    if node.op is Op.PERMUTE and node.detail is None:
        return rounded_single(node.args[0], table[lane] % len(table), half, by_lane)
    low, high = table[lane] >> 8 * half & 15, table[lane] >> 8 * half + 4 & 15
    if node.detail == "prmt.b32" and low in range(0, 8, 2) and high == low + 1:
        return rounded_single(node.args[low // 4], lane, low // 2 % 2, by_lane)
    return None
