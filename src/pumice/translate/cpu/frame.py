"""The function being written for the CPU: its stack temporaries, and its loops over lanes."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count

from pumice.native import abi
from pumice.semantics.ssa import Exit, Node
from pumice.translate.llvm import ATTRIBUTES, Function, Typed, integer
from pumice.translate.requests import Host

WAVE = Typed("ptr", "%wave")
REGISTERS = {128: 8, 256: 16, 512: 32}  # the slices that a host holds, by its vectors' bits
_TEMPORARIES = Typed("ptr", "%temporaries")
_BYTES = {"i32": 4, "float": 4, "i64": 8, "double": 8}


class Frame:
    def __init__(self, wave_size: int, host: Host, most_slices: int = 4) -> None:
        """More slices side by side are quicker to run, and slower to compile."""
        self.ir = Function()
        self._most_slices = most_slices
        self.host = host
        self.wave_size = wave_size
        self.lane_bits = wave_size.bit_length() - 1
        self.vector_bits = host.vector_bits
        self.slice_width = host.slice_width
        self.slice_bits = self.slice_width.bit_length() - 1
        self.has_masks = host.vector_bits == 512
        # Intel's from Sapphire Rapids on. Microcode makes older ones slow, and AMD's.
        self.has_quick_gathers = host.has("avx512fp16")
        self.may_poll = False  # then workers claim the workgroups singly
        self.rounds = 0  # of a loop, that the trace being written takes
        self.wave_of: Callable[[Node], int] | None = None  # in a workgroup trace
        self.prefetchers: dict[Hashable, int] = {}
        self.page_checks = count()
        self._used = self._size = 0

    def module(self, *parameters: Typed) -> str:
        return self.ir.module(
            f"define i32 @run({', '.join(map(str, parameters))}) {ATTRIBUTES}",
            [f"{_TEMPORARIES.name} = alloca [{self._size} x i8], align 64"],
        )

    def reset(self) -> None:
        """Start a block. No temporary outlives one."""
        self._used = 0

    def allocate(self, size: int) -> Typed:
        pointer = self.ir.at(_TEMPORARIES, self._used)
        self._used += -(-size // 64) * 64
        self._size = max(self._size, self._used)
        return pointer

    @contextmanager
    def briefly(self) -> Iterator[None]:
        """Temporaries that are allocated within it are then free again."""
        used = self._used
        yield
        self._used = used

    def array_of(self, values: Sequence[Typed]) -> Typed:
        """An array of 64-bit scalars."""
        array = self.allocate(8 * len(values))
        for index, value in enumerate(values):
            self.ir.store(value, self.ir.at(array, 8 * index), align=8)
        return array

    def field(self, name: str) -> Typed:
        return self.ir.at(WAVE, getattr(abi.Wave, name).offset)

    def scalar_register(self, number: int) -> Typed:
        return self.ir.at(WAVE, abi.SCALARS_OFFSET + 4 * number)

    def vector_register(self, number: int) -> Typed:
        return self.ir.at(WAVE, abi.VECTORS_OFFSET + 4 * self.wave_size * number)

    def mark(self, place: int) -> None:
        """Say which instruction is at work, in case it faults."""
        self.ir.store(integer(place), self.field("pc"), "volatile", 4)

    def leave(self, exit: Exit, block: int) -> None:
        self.ir.store(integer(block), self.field("block"), align=4)
        self.ir.do(f"ret {integer(exit)}")

    def mask(self, mask: Typed) -> Typed:
        return self.ir.cast("zext", mask, "i64")

    def whole_wave(self) -> "Loop":
        return Loop(self, integer(0, "i64"), self.wave_size)

    @contextmanager
    def slices(self, most: int) -> Iterator["Loop"]:
        """A loop over the wave that takes up to `most` slices at a time."""
        ir, step = self.ir, min(min(most, self._most_slices) * self.slice_width, self.wave_size)
        if step == self.wave_size:
            yield self.whole_wave()
            return
        before, head, after = ir.label, ir.fresh("slice"), ir.fresh("sliced")
        ir.do(f"br label %{head}")
        ir.begin(head)
        position = len(ir.lines)
        loop = Loop(self, Typed("i64", ir.fresh("%lane")), step)
        yield loop
        following = ir.op("add nuw nsw", loop.start, step)
        ir.branch(ir.op("icmp ne", following, self.wave_size), head, after)
        ir.lines[position:position] = [
            f"{phi.name} = phi {phi.type} [0, %{before}], [{value.name}, %{ir.label}]"
            for phi, value in [(loop.start, following), *loop.accumulators]
        ]
        ir.begin(after)


class Loop:
    """One iteration. A slice fills one host vector; several side by side hide its latency.

    LLVM would split a wider vector itself, but it then packs and unpacks every condition.
    """

    def __init__(self, frame: Frame, start: Typed, step: int) -> None:
        self.frame = frame
        self.start = start
        self.step = step
        self.slices = [Slice(self, offset) for offset in range(0, step, frame.slice_width)]
        self.accumulators: list[tuple[Typed, Typed]] = []

    def ballot(self, conditions: Sequence[Typed]) -> Typed:
        """The lane mask so far, which is whole once the loop has ended."""
        ir, mask = self.frame.ir, integer(0, f"i{self.frame.wave_size}")
        for lanes, each in zip(self.slices, conditions, strict=True):
            bits = ir.let(f"i{lanes.width}", f"bitcast {each} to i{lanes.width}")
            placed = ir.op("shl", ir.cast("zext", bits, mask.element), lanes.offset)
            mask = ir.op("or", mask, placed)
        if self.step == self.frame.wave_size:
            return mask
        earlier = Typed(mask.element, ir.fresh("%ballot"))
        mask = ir.op("or", earlier, ir.op("shl", mask, ir.cast("trunc", self.start, mask.element)))
        self.accumulators.append((earlier, mask))
        return mask


class Slice:
    """`width` lanes, from `offset` past the start of the loop's iteration."""

    def __init__(self, loop: Loop, offset: int) -> None:
        self._ir = loop.frame.ir
        self._has_masks = loop.frame.has_masks
        self._wave_size = loop.frame.wave_size
        self.start = loop.start
        self.step = loop.step
        self.offset = offset
        self.width = loop.frame.slice_width
        self.is_unrolled = loop.step == loop.frame.wave_size

    def within(self, array: Typed, lane_size: int) -> Typed:
        if self.start.name != "0":
            array = self._ir.let("ptr", f"getelementptr [{lane_size} x i8], {array}, {self.start}")
        return self._ir.at(array, lane_size * self.offset)

    def load(self, element: str, array: Typed) -> Typed:
        if element == "i1":
            return self._ir.op("icmp slt", self.load("i32", array), 0)
        return self._ir.load(element, self.within(array, _BYTES[element]), self.width, align=32)

    def store(self, value: Typed, array: Typed, how: str = "") -> None:
        if value.element == "i1":
            value = self._ir.cast("sext", value, "i32")
        self._ir.store(value, self.within(array, _BYTES[value.element]), how, align=32)

    def known_bits(self, mask: int) -> Typed | None:
        """Of a constant mask, if they are the same in all iterations. LLVM would hide it in a
        register, and compute them."""
        starts = range(self.offset, self._wave_size, self.step)
        first, *others = ([mask >> x + n & 1 for n in range(self.width)] for x in starts)
        if any(each != first for each in others):
            return None
        return Typed("i1", f"<{', '.join(f'i1 {bit}' for bit in first)}>", self.width)

    def bits(self, mask: Typed) -> Typed:
        """This slice's part of a lane mask, as a vector of conditions."""
        ir = self._ir
        mine = ir.op("lshr", mask, ir.cast("trunc", self.start, mask.element))
        if self._has_masks:
            mine = ir.cast("trunc", ir.op("lshr", mine, self.offset), f"i{self.width}")
            return ir.let("i1", f"bitcast {mine} to <{self.width} x i1>", self.width)
        # The slices share one broadcast, and each moves its lanes' bits up to their signs.
        word = ir.splat(ir.cast("trunc", ir.op("lshr", mine, self.offset & 32), "i32"), self.width)
        shifts = ", ".join(f"i32 {31 - (self.offset + lane) % 32}" for lane in range(self.width))
        return ir.op("icmp slt", ir.op("shl", word, Typed("i32", f"<{shifts}>", self.width)), 0)
