"""The loop over a workgroup's waves, for a kernel that has no barrier.

Where one wave ends, its record is nearly what the next one starts with. So the code puts back the
scalar registers that matter, takes the next ids, and jumps to the entry.
"""

from ctypes import sizeof

from pumice.native import abi
from pumice.semantics.ssa import Op
from pumice.semantics.state import SCALAR_REGISTERS, TTMP6, TTMP8, WAVE_NUMBER_SHIFT
from pumice.translate.cpu.analysis.plan import Plan
from pumice.translate.cpu.frame import Frame
from pumice.translate.llvm import Typed

# A wave that yields lets others overtake it, so each must start with most of a turn's budget.
_LEAST_BUDGET = abi.BUDGET * 9 // 10
_BELOW_NUMBER = (1 << WAVE_NUMBER_SHIFT) - 1


def loops_over_waves(plan: Plan) -> bool:
    return plan.starts_plainly and not plan.has_barrier and not plan.unit.machine.hook


class WaveLoop:
    """Making one writes the code that remembers how the first wave started."""

    def __init__(self, frame: Frame, plan: Plan) -> None:
        self._frame = frame
        self._ir = frame.ir
        self._plan = plan
        self._live = plan.liveness.at_entry[plan.unit.entry].scalars
        # In pairs, or the host would stall where one is loaded as a pointer.
        pairs = sorted({number & ~1 for number in self._spoiled()})
        self._saved = {n: self._ir.load("i64", frame.scalar_register(n), align=8) for n in pairs}

    def _spoiled(self) -> list[int]:
        """The registers that a wave may read as it got them, and may leave changed."""
        bodies = *self._plan.bodies.values(), *self._plan.loop_bodies.values()
        effects = (node for body in bodies for node in body.evaluation.graph.effects)
        written = {node.args[0].constant for node in effects if node.op is Op.WRITE_SCALAR}
        for loop, _ in self._plan.lane_loops.values():
            written.update(n for n in range(SCALAR_REGISTERS) if loop.written.scalars >> n & 1)
        live = (n for n in range(SCALAR_REGISTERS) if self._live >> n & 1)
        given = (n for n in live if n < abi.NO_SGPR or n >= TTMP6)
        return [n for n in given if n in written or None in written]

    def next_wave(self) -> None:
        """The code that follows is for when there is none."""
        ir, field = self._ir, self._frame.field
        ids, last_ids = (ir.load("ptr", field(name), align=8) for name in ("ids", "last_ids"))
        is_fresh = ir.op("icmp sgt", ir.load("i32", field("budget"), align=4), _LEAST_BUDGET)
        onward, done = ir.fresh("next_wave"), ir.fresh("last_wave")
        ir.branch(ir.op("and", ir.op("icmp ult", ids, last_ids), is_fresh), onward, done)
        ir.begin(onward)
        for number, value in self._saved.items():
            ir.store(value, self._frame.scalar_register(number), align=8)
        self._take_ids(ir.at(ids, sizeof(abi.WaveIds)))
        addresses = ir.load("ptr", field("last_addresses"), align=8)
        ir.store(ir.at(addresses, 8 * abi.PREFETCHERS), field("last_addresses"), align=8)
        ir.do(f"br label %block{self._plan.unit.entry}")
        ir.begin(done)

    def _take_ids(self, ids: Typed) -> None:
        ir = self._ir
        ir.store(ids, self._frame.field("ids"), align=8)
        for register in self._plan.facts[self._plan.unit.entry].ramps:
            base = ir.load("i32", ir.at(ids, abi.WaveIds.bases.offset + 4 * register), align=4)
            ir.store(base, self._frame.scalar_register(abi.ramp_registers(register)[0]), align=4)
        if self._live >> TTMP8 & 1:
            number = ir.load("i32", ir.at(ids, abi.WaveIds.number.offset), align=4)
            place = self._frame.scalar_register(TTMP8)
            rest = ir.op("and", ir.load("i32", place, align=4), _BELOW_NUMBER)
            both = ir.op("or", rest, ir.op("shl", number, WAVE_NUMBER_SHIFT))
            ir.store(both, place, align=4)
