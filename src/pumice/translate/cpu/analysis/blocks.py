"""Adding blocks to a trace's evaluation, with the guards that have not been seen to fail."""

from pumice.native import abi
from pumice.semantics.ssa import ONES, Exit
from pumice.semantics.state import ROUNDING
from pumice.semantics.values import Value
from pumice.translate.cpu.analysis.failures import Failures
from pumice.translate.cpu.analysis.rewrites.clamps import may_clamp
from pumice.translate.cpu.analysis.rewrites.rows import may_divide
from pumice.translate.cpu.analysis.specialize import Specialized
from pumice.translate.cpu.analysis.tallies import tally
from pumice.translate.cpu.matrices.packing import packed_template
from pumice.translate.flow import Block, Unit
from pumice.translate.liveness import Liveness
from pumice.translate.requests import Assumptions


class Evaluator:
    def __init__(self, unit: Unit, failed: frozenset[int], slice_width: int) -> None:
        self._unit = unit
        self._slice_width = slice_width
        self.liveness = Liveness(unit)
        self.failures = Failures(unit, failed)

    def prepare(self, evaluation: Specialized) -> Specialized:
        evaluation.trusts_hints = self.failures.trusts_hints
        evaluation.graph.slice_width = self._slice_width
        evaluation.graph.stride_site = self.failures.stride_site
        evaluation.range_site = None if self._unit.machine.hook else self.failures.range_site
        evaluation.floats.rounds_to_nearest = (ROUNDING, 0) in self._unit.fixed_mode
        evaluation.floats.exponents.guards_products = not self.failures.scalings
        evaluation.floats.exponents.guards_quotients = not self.failures.quotients
        return evaluation

    def add(self, block: Block, evaluation: Specialized, assumed: Assumptions) -> list[int]:
        """Gives the block's successors, without one that the facts rule out."""
        unit = self._unit
        evaluation.start_block(guards_exec=block.index not in assumed.divergent)
        before = evaluation.exec()
        may_guard = self.failures.may_guard(block)
        is_full = before.constant == ONES[before.type]
        skips_clamps = is_full and assumed.failed.isdisjoint(self.failures.clamps)
        for number, instruction in enumerate(block.instructions, block.first):
            evaluation.clamps.are_skipped = skips_clamps and may_clamp(instruction.form)
            evaluation.rows.is_dividing = may_divide(instruction.form)
            has_guards = may_guard and number not in assumed.failed
            evaluation.graph.guard_site = number if has_guards else None
            place = instruction.place(unit.source.entry)
            meaning = packed_template(unit.machine, instruction.form, unit.fixed_mode)
            evaluation.run(meaning, instruction.operands, place)
        if unit.source.tallies:
            tally(evaluation, block, before, unit.source.tallies)
        if assumed.stress:
            bits = Value(evaluation.graph, evaluation.scalar(evaluation.number(abi.STRESS_BITS)))
            roll = bits * (0x9E3779B1 * (2 * block.index + 1)) >> 28
            evaluation.require(roll.ne(0).node, abi.NO_GUARD)
        evaluation.end_block(self.liveness.at_end(block), self.liveness.widens(block))
        if block.exit is Exit.BRANCH and evaluation.condition and len(block.successors) == 2:
            taken = evaluation.condition.constant
            return block.successors if taken is None else [block.successors[taken]]
        return [] if block.exit is Exit.CALL else block.successors
