"""What the guards that have failed say about the rest of a unit."""

from collections import Counter

from pumice.semantics.ssa import Op
from pumice.translate.cpu.analysis.rewrites.clamps import may_clamp
from pumice.translate.cpu.analysis.rewrites.exponents import scales, starts_quotient
from pumice.translate.cpu.analysis.rewrites.rows import may_divide
from pumice.translate.flow import Block, Unit

_PER_BLOCK = 4  # after that many a block has no guards, rather than learn one at a time


class Failures:
    """A guess that is wrong once is wrong all over the unit: a hint such as "this buffer is
    scratch", that waves lie away from the edges, that numbers are neither tiny nor huge, or that
    strides are one element."""

    def __init__(self, unit: Unit, failed: frozenset[int]) -> None:
        owners = [(block, each) for block in unit.blocks for each in block.instructions]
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
        # The last instruction has no guard of its own, and so an access keeps its others.
        self.stride_site = None if (last := len(owners) - 1) in failed else last

    def may_guard(self, block: Block) -> bool:
        return self._counts[block.index] < _PER_BLOCK
