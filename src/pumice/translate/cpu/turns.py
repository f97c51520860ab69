"""Going on with another wave of the workgroup, without leaving the compiled code."""

from pumice.native import abi
from pumice.semantics.ssa import Exit
from pumice.translate.cpu.frame import WAVE, Frame
from pumice.translate.cpu.memory.prefetch import Leap
from pumice.translate.llvm import Typed, integer

FIRST_WAVE, FIRST_BLOCK = Typed("ptr", "%first_wave"), Typed("i32", "%first_block")
BLOCK = Typed("i32", "%block")  # at which the wave that has the turn goes on
_NULL = Typed("ptr", "null")


class Turns:
    def __init__(self, frame: Frame, has_pauses: bool) -> None:
        self._frame = frame
        self._has_pauses = has_pauses
        self._ir = frame.ir
        self._ways = [("entry", FIRST_WAVE, FIRST_BLOCK)]  # from where, to which wave and block

    def head(self) -> list[str]:
        """The lines with which the function starts, once all the rest has been written."""
        waves = ", ".join(f"[{wave.name}, %{label}]" for label, wave, _ in self._ways)
        blocks = ", ".join(f"[{block.name}, %{label}]" for label, _, block in self._ways)
        phis = f"{WAVE.name} = phi ptr {waves}", f"{BLOCK.name} = phi i32 {blocks}"
        return ["br label %turn", "turn:", *phis]

    def at_barrier(self, successor: int) -> None:
        self._follow(successor, 0)

    def at_pause(self, successor: int) -> None:
        self._follow(successor, successor + 1)

    def _follow(self, successor: int, place: int) -> None:
        """The follower goes on, if the wave has one and budget left. Else the code that follows."""
        ir, field = self._ir, self._frame.field
        follower = ir.load("ptr", field("follower"), align=8)
        left = ir.op("sub", ir.load("i32", field("budget"), align=4), abi.BARRIER_COST)
        has_follower = ir.op("icmp ne", follower, _NULL)
        onward, alone = ir.fresh("follow"), ir.fresh("pause")
        ir.branch(ir.op("and", has_follower, ir.op("icmp sgt", left, 0)), onward, alone)
        ir.begin(onward)
        if self._has_pauses:
            ir.store(integer(place), field("paused_at"), align=4)
            leader = ir.load("ptr", field("leader"), align=8)
            leaders = ir.load("i32", ir.at(leader, abi.Wave.paused_at.offset), align=4)
            ir.require(ir.op("icmp eq", leaders, place), alone)
        ir.store(left, field("budget"), align=4)
        self._pass(successor, follower)
        ir.begin(alone)

    def has_neighbour(self) -> Typed:
        return self._ir.op("icmp ne", self._neighbour(), _NULL)

    def in_loop(self, successor: int, leap: Leap, label: str) -> None:
        """Where a loop leaps through memory, neighbouring waves take each round in turn, so that
        they touch what lies side by side. A wave on its own goes on at `label`."""
        ir, field = self._ir, self._frame.field
        leaping, onward, alone, waiting = map(ir.fresh, ("leaping", "onward", "alone", "waiting"))
        ir.branch(leap.is_far, leaping, label)
        ir.begin(leaping)
        neighbour = self._neighbour()
        ir.branch(ir.op("icmp ne", neighbour, _NULL), onward, alone)
        ir.begin(onward)
        self._pass(successor, neighbour)
        ir.begin(alone)
        ir.branch(ir.op("icmp ne", ir.load("i32", field("is_alone"), align=4), 0), label, waiting)
        ir.begin(waiting)
        ir.store(leap.address, field("leapt_to"), align=8)
        self._frame.leave(Exit.AWAIT_NEIGHBOURS, successor)

    def _neighbour(self) -> Typed:
        return self._ir.load("ptr", self._frame.field("neighbour"), align=8)

    def _pass(self, successor: int, wave: Typed) -> None:
        """That may be the same wave."""
        ir, field = self._ir, self._frame.field
        ir.store(integer(successor), field("block"), align=4)
        block = ir.load("i32", ir.at(wave, abi.Wave.block.offset), align=4)
        ir.store(block, ir.at(wave, abi.Wave.resumed_at.offset), align=4)
        ir.store(wave, ir.load("ptr", field("running"), align=8), "volatile", 8)
        self._ways.append((ir.label, wave, block))
        ir.do("br label %turn")
