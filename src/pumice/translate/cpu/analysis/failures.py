"""What the guards that have failed say about the rest of a unit."""

from collections import Counter

from pumice.native import abi
from pumice.semantics.ssa import Op
from pumice.translate.cpu.analysis.rewrites.clamps import may_clamp
from pumice.translate.cpu.analysis.rewrites.exponents import scales, starts_quotient
from pumice.translate.cpu.analysis.rewrites.rows import may_divide
from pumice.translate.flow import Block, Unit

_PER_BLOCK = 4  # after that many a block has no guards, rather than learn one at a time


class Failures:
    """A guess that is wrong once is wrong all over the unit: a hint such as "this buffer is
    scratch", that waves lie away from the edges, that numbers are neither tiny nor huge, that
    strides are one element, or that whole waves are within their buffers. The last two have sites
    of their own, so that an access keeps its other guards."""

    def __init__(self, unit: Unit, failed: frozenset[int]) -> None:
        owners = [(block, each) for block in unit.blocks for each in block.instructions]
        sites = range(len(owners), len(owners) + abi.UNIT_GUARDS)
        self.stride_site, self.range_site = (None if each in failed else each for each in sites)
        failed = failed.difference(sites)
        ops = {number: unit.template(owners[number][1]).ops for number in failed}
        self.clamps, divisions, self.scalings, self.quotients = (
            frozenset(number for number in failed if is_such(owners[number][1].form))
            for is_such in (may_clamp, may_divide, scales, starts_quotient)
        )
        self.edges = self.clamps | divisions  # which fail only for the waves at an edge
        others = failed - self.edges - self.scalings - self.quotients
        self._counts = Counter(owners[number][0].index for number in others)
        self.loads = frozenset(number for number in failed if Op.LOAD in ops[number])
        self.trusts_hints = not any(Op.LIKELY in each for each in ops.values())

    def may_guard(self, block: Block) -> bool:
        return self._counts[block.index] < _PER_BLOCK
