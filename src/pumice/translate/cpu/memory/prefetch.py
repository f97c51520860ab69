"""Prefetching. One wave is already too long for the processor to look past by itself."""

from collections.abc import Hashable, Sequence
from functools import reduce
from itertools import product
from typing import NamedTuple

from pumice.native import abi
from pumice.translate.cpu.analysis.ramps import lane_offsets
from pumice.translate.cpu.frame import Frame, Slice
from pumice.translate.llvm import Function, Typed, integer

LINE, _ROW, _MOST_LINES = 64, 1024, 16
_NEXT_WAVES = 2048  # how far on in memory the waves are that come soon after this one
_NEXT_ROWS = 384  # and the rows of a sparse matrix
# The bytes that an access keeps on their way. Long steps tend to fall into few of a cache's sets.
_IN_FLIGHT, _IN_FLIGHT_FAR_APART = 3072, 512
_BURST = 1024  # that a trace outside a loop may prefetch at once
_WORKGROUPS_AHEAD, _WAVES_AHEAD = 3, 2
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


def prefetch_line(ir: Function, place: Typed, writes: bool, level: int = 1) -> None:
    """`level` is that of the cache."""
    locality = integer(4 - level)
    ir.call("llvm.prefetch.p0", "void", place, integer(int(writes)), locality, integer(1))


def prefetch_later_rows(ir: Function, first: Typed, last: Typed) -> None:
    """Where a wave's rows start close together, from the first address to the last, those of later
    waves follow. Nothing says which of their lanes will be active, so all lines are fetched."""
    span, near, done = ir.op("sub", last, first), ir.fresh("near"), ir.fresh("prefetched")
    ir.branch(ir.op("icmp ult", ir.op("add", span, -1), abi.PAGE), near, done)
    ir.begin(near)
    start = ir.at(ir.cast("inttoptr", first, "ptr"), _NEXT_WAVES)

    def one_line(offset: Typed) -> tuple[Typed, list[Typed]]:
        prefetch_line(ir, ir.at(start, offset), writes=False)
        return ir.op("icmp slt", offset, span), [ir.op("add", offset, LINE)]

    ir.do_while(one_line, integer(-_NEXT_ROWS, "i64"))
    ir.do(f"br label %{done}")
    ir.begin(done)


def is_burst(frame: Frame, sizes: Sequence[int]) -> bool:
    """Whether prefetching for all these loads of a trace at once would hold up what follows."""
    return sum(sizes) * frame.wave_size > (_IN_FLIGHT if frame.rounds else _BURST)


def prefetch_slice(
    frame: Frame,
    lanes: Slice,
    groups: Sequence[Typed],
    strides: Sequence[int | Typed],
    ahead: Typed,
) -> None:
    """Beside a slice's loads. `groups` has the address of the first lane of each of its pieces."""
    ir, bits = frame.ir, (lanes.width // len(groups)).bit_length() - 1
    # The rows that a loop takes from a matrix tend to fall into few of the first cache's sets.
    level = 2 if frame.rounds and any(isinstance(each, Typed) for each in strides) else 1
    known = [each if isinstance(each, int) else LINE for each in strides]
    lines = _lines(known[:bits])
    same_line = sum(1 << bit for bit, each in enumerate(known) if abs(each) < LINE)
    for n, group in enumerate(groups):
        for line in () if lanes.offset + (n << bits) & same_line else lines:
            prefetch_line(ir, ir.at(ir.at(group, ahead), line), False, level)


class Prefetcher:
    """An access will move on as it did since the last iteration, or since the last workgroup.

    Those of one trace that start from the same address move together, and share their lines.
    """

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._ahead: dict[Hashable, tuple[Typed, Typed]] = {}
        self._steps: list[tuple[Typed, Typed]] = []  # and the addresses that they led to
        self._done: dict[Hashable, set[int]] = {}

    def prefetch(
        self,
        place: int,
        origin: Typed,
        shift: int,
        strides: Sequence[int | Typed],
        writes: bool,
        may_defer: bool,
    ) -> Typed | None:
        """The first lane's address is `origin` plus `shift`. Where it leaves the lines to the
        caller, it gives how far ahead of the access they are."""
        ir = self._frame.ir
        near = [each for each in strides if isinstance(each, int) and 0 <= each < _ROW]
        far = [each for each in strides if each not in near]
        lines = _lines(near)
        if len(lines) << len(far) > _MOST_LINES or not any(near):
            return None
        if origin not in self._ahead:
            self._ahead[origin] = self._look_ahead(place, origin, LINE * len(lines), far)
        done = self._done.setdefault((origin, len(far), writes), set())

        def take(lines: list[int]) -> list[int]:
            new = {-(-(shift + each) // LINE): shift + each for each in lines}
            taken = [line for number, line in new.items() if number not in done]
            done.update(new)
            return taken

        def fetch(lines: list[int], distance: Typed) -> None:
            rows = ir.spread(ir.at(ir.cast("inttoptr", origin, "ptr"), distance), far)
            for line, row in product(lines, rows):
                prefetch_line(ir, ir.at(row, line), writes)

        (ahead, for_end), new = self._ahead[origin], take(lines)
        defers = may_defer and len(new) == len(lines)
        if not defers:
            fetch(new, ahead)
        if self._frame.rounds:  # the next wave comes too late to fetch the line that this ends in
            fetch(take([sum(near)]), for_end)
        elif self._frame.may_poll:  # in case the last workgroup's guess was wrong
            fetch(new, integer(_WAVES_AHEAD * LINE * len(lines), "i64"))
        return ahead if defers else None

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
        """How far ahead to prefetch the lines that rows start in, and those that they end in.

        Rows of a sparse matrix take uneven steps. What follows them is then the better guess, and
        as they lie end to end, the second prefetch is free to bring the next rows nearer."""
        ir, rounds, length = self._frame.ir, self._frame.rounds, width << len(rows)
        step = _step(ir, address, last_address(self._frame, place))
        self._steps.append((step, address))
        if not rounds and self._frame.may_poll:  # only the next workgroup can be guessed
            ahead = for_end = step
        elif not rounds:
            ahead = for_end = ir.op("mul", step, _WORKGROUPS_AHEAD)
        elif any(isinstance(each, Typed) for each in rows):
            is_even = ir.op("icmp eq", _step(ir, step, last_address(self._frame, ~place)), 0)
            guess = ir.select(is_even, step, integer(width * rounds, "i64"))
            ahead = _steps_ahead(ir, guess, length, rounds)
            for_end = ir.select(is_even, ahead, integer(_NEXT_ROWS, "i64"))
        else:
            ahead = for_end = _steps_ahead(ir, step, length, rounds)
        return ahead, for_end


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


def _lines(strides: Sequence[int]) -> list[int]:
    """The offsets of those that the lanes start in."""
    return sorted({offset // LINE * LINE for offset in lane_offsets(strides)})


def _step(ir: Function, address: Typed, last: Typed) -> Typed:
    step = ir.op("sub", address, ir.load(address.element, last))
    ir.store(address, last)
    return step


def _steps_ahead(ir: Function, step: Typed, length: int, rounds: int = 1) -> Typed:
    """The step is that of so many rounds of a loop, each of which moves `length` bytes."""
    in_flight = _IN_FLIGHT, _IN_FLIGHT_FAR_APART
    counts = (integer(max(each // (length * rounds), 1), "i64") for each in in_flight)
    return ir.op("mul", step, ir.select(ir.op("icmp ult", step, abi.PAGE * rounds), *counts))
