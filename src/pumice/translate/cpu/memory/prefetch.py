"""Prefetching. One wave is already too long for the processor to look past by itself."""

from collections.abc import Hashable, Sequence
from functools import reduce
from typing import NamedTuple

from pumice.native import abi
from pumice.translate.cpu.analysis.ramps import lane_offsets
from pumice.translate.cpu.frame import Frame
from pumice.translate.llvm import Function, Typed, integer

LINE, _ROW, _MOST_LINES = 64, 1024, 16
_NEXT_WAVES = 2048  # how far on in memory the waves are that come soon after this one
_NEXT_ROWS = 384
# The bytes that an access keeps on their way. Long steps tend to fall into few of a cache's sets.
_IN_FLIGHT, _IN_FLIGHT_FAR_APART = 3072, 512
_WORKGROUPS_AHEAD = 3
_LEAP, _TESTED = 8192, 2  # in bytes, and how many of a trace's steps are held against it


class Leap(NamedTuple):
    """Whether a round of a loop has taken an access far forward, and to where."""

    is_far: Typed
    address: Typed


class Ahead(NamedTuple):
    """How far from a gather or a scatter to prefetch."""

    distances: tuple[Typed, Typed]  # by its own steps, and to the next waves' data
    is_steady: Typed  # whether its last two steps were the same, as a tile's are


def last_address(frame: Frame, place: int) -> Typed:
    """Where an instruction's access can note its address, for the next time. Its copies in several
    traces share that, unless they take several rounds at a time."""
    key = (place, len(frame.prefetchers)) if frame.rounds > 1 or frame.wave_of else place
    room = abi.TRACE_PREFETCHERS if frame.wave_of else abi.PREFETCHERS
    slot = frame.prefetchers.setdefault(key, len(frame.prefetchers)) % room
    return frame.ir.at(frame.ir.load("ptr", frame.field("last_addresses"), align=8), 8 * slot)


def prefetch_line(ir: Function, place: Typed, writes: bool) -> None:
    ir.call("llvm.prefetch.p0", "void", place, integer(int(writes)), integer(3), integer(1))


class Prefetcher:
    """An access will move on as it did since the last iteration, or since the last workgroup.

    Those of one trace that start from the same address move together, and share their lines.
    """

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._ahead: dict[Hashable, tuple[Typed, Typed]] = {}
        self._steps: list[tuple[Typed, Typed]] = []  # and the addresses that they led to
        self._done: set[tuple[Hashable, int]] = set()

    def prefetch(
        self, place: int, origin: Typed, shift: int, strides: Sequence[int | Typed], writes: bool
    ) -> None:
        """The first lane's address is `origin` plus `shift`."""
        ir = self._frame.ir
        near = [each for each in strides if isinstance(each, int) and 0 <= each < _ROW]
        far = [each for each in strides if each not in near]
        offsets = lane_offsets(near)
        lines = sorted({offset // LINE * LINE for offset in offsets})
        if len(lines) << len(far) > _MOST_LINES or not any(near):
            return
        if origin not in self._ahead:
            self._ahead[origin] = self._look_ahead(place, origin, LINE * len(lines), far)
        ahead, for_end = (ir.spread(each, far) for each in self._ahead[origin])
        wanted = [(shift + line, ahead) for line in lines]
        if self._frame.rounds:  # the next wave comes too late to fetch the line that this ends in
            wanted.append((shift + max(offsets), for_end))
        for line, rows in wanted:
            if (key := ((origin, len(far), writes), -(-line // LINE))) not in self._done:
                self._done.add(key)
                for row in rows:
                    prefetch_line(ir, ir.at(row, line), writes)

    def leap(self) -> Leap | None:
        """Of the first accesses, if the trace is a loop's."""
        ir, rounds = self._frame.ir, self._frame.rounds
        if not rounds or not self._steps:
            return None
        leaps = [
            Leap(ir.op("icmp sge", step, _LEAP * rounds), address)
            for step, address in self._steps[:_TESTED]
        ]

        def either(a: Leap, b: Leap) -> Leap:
            return Leap(ir.op("or", a.is_far, b.is_far), ir.select(a.is_far, a.address, b.address))

        return reduce(either, leaps)

    def _look_ahead(
        self, place: int, address: Typed, width: int, rows: list[int | Typed]
    ) -> tuple[Typed, Typed]:
        """From where to prefetch the lines that rows start in, and those that they end in.

        Rows of a sparse matrix take uneven steps. What follows them is then the better guess, and
        as they lie end to end, the second prefetch is free to bring the next rows nearer."""
        ir, rounds, length = self._frame.ir, self._frame.rounds, width << len(rows)
        step = _step(ir, address, last_address(self._frame, place))
        self._steps.append((step, address))
        if not rounds:
            ahead = for_end = ir.op("mul", step, _WORKGROUPS_AHEAD)
        elif any(isinstance(each, Typed) for each in rows):
            is_even = ir.op("icmp eq", _step(ir, step, last_address(self._frame, ~place)), 0)
            guess = ir.select(is_even, step, integer(width * rounds, "i64"))
            ahead = _steps_ahead(ir, guess, length, rounds)
            for_end = ir.select(is_even, ahead, integer(_NEXT_ROWS, "i64"))
        else:
            ahead = for_end = _steps_ahead(ir, step, length, rounds)
        pointer = ir.cast("inttoptr", address, "ptr")
        return ir.at(pointer, ahead), ir.at(pointer, for_end)


def look_ahead(ir: Function, offset: Typed, last: Typed, length: int, is_in_loop: bool) -> Ahead:
    """For an access of `length` bytes that is no ramp. `last` keeps its offset and its step."""
    repeats = is_steady(ir, offset, last)
    step = ir.cast("sext", note_step(ir, offset, last), "i64")
    ahead = _steps_ahead(ir, step, length) if is_in_loop else ir.op("mul", step, _WORKGROUPS_AHEAD)
    ahead = ir.select(repeats, ahead, integer(_NEXT_ROWS, "i64"))
    return Ahead((ahead, integer(_NEXT_WAVES, "i64")), repeats)


def is_steady(ir: Function, offset: Typed, last: Typed) -> Typed:
    step = ir.op("sub", offset, ir.load("i32", last))
    return ir.op("icmp eq", step, ir.load("i32", ir.at(last, 4)))


def note_step(ir: Function, offset: Typed, last: Typed) -> Typed:
    ir.store(step := _step(ir, offset, last), ir.at(last, 4))
    return step


def _step(ir: Function, address: Typed, last: Typed) -> Typed:
    step = ir.op("sub", address, ir.load(address.element, last))
    ir.store(address, last)
    return step


def _steps_ahead(ir: Function, step: Typed, length: int, rounds: int = 1) -> Typed:
    """The step is that of so many rounds of a loop, each of which moves `length` bytes."""
    in_flight = _IN_FLIGHT, _IN_FLIGHT_FAR_APART
    counts = (integer(max(each // (length * rounds), 1), "i64") for each in in_flight)
    return ir.op("mul", step, ir.select(ir.op("icmp ult", step, abi.PAGE * rounds), *counts))
