"""The function being written for the CPU: its stack temporaries, and its loops over lanes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pumice.native import abi
from pumice.translate.llvm import Function, Typed

WAVE = Typed("ptr", "%wave")
_TEMPORARIES = Typed("ptr", "%temporaries")
_BYTES = {"i32": 4, "float": 4, "i64": 8, "double": 8}


class Frame:
    def __init__(self, wave_size: int, slice_width: int) -> None:
        self.ir = Function()
        self.wave_size = wave_size
        self.slice_width = slice_width
        self._used = self._size = 0

    def module(self, second_parameter: Typed) -> str:
        attributes = 'nounwind "no-builtins" "min-legal-vector-width"="512"'
        return self.ir.module(
            f"define i32 @run({WAVE}, {second_parameter}) {attributes}",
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

    def spill(self, values: Sequence[Typed]) -> Typed:
        """An array of 64-bit scalars."""
        array = self.allocate(8 * len(values))
        for index, value in enumerate(values):
            self.ir.store(value, self.ir.at(array, 8 * index), align=8)
        return array

    def field(self, name: str) -> Typed:
        return self.ir.at(WAVE, getattr(abi.Wave, name).offset)

    def mask(self, mask: Typed) -> Typed:
        return self.ir.cast("zext", mask, "i64")

    @contextmanager
    def slices(self) -> Iterator["Slice"]:
        ir = self.ir
        before, head, after = ir.label, ir.fresh("slice"), ir.fresh("sliced")
        ir.do(f"br label %{head}")
        ir.begin(head)
        position = len(ir.lines)
        lanes = Slice(self, Typed("i64", ir.fresh("%lane")))
        yield lanes
        following = ir.op("add nuw nsw", lanes.first, lanes.width)
        ir.branch(ir.op("icmp ne", following, self.wave_size), head, after)
        ir.lines[position:position] = [
            f"{phi.name} = phi {phi.type} [0, %{before}], [{value.name}, %{head}]"
            for phi, value in [(lanes.first, following), *lanes.accumulators]
        ]
        ir.begin(after)


class Slice:
    """The lanes of one iteration: `width` of them, from `first` on."""

    def __init__(self, frame: Frame, first: Typed) -> None:
        self._ir = frame.ir
        self._mask = f"i{frame.wave_size}"
        self.first = first
        self.width = frame.slice_width
        self.accumulators: list[tuple[Typed, Typed]] = []

    def within(self, array: Typed, lane_size: int) -> Typed:
        return self._ir.let("ptr", f"getelementptr [{lane_size} x i8], {array}, {self.first}")

    def load(self, element: str, array: Typed) -> Typed:
        if element == "i1":
            return self._ir.op("icmp slt", self.load("i32", array), 0)
        return self._ir.load(element, self.within(array, _BYTES[element]), self.width, align=32)

    def store(self, value: Typed, array: Typed) -> None:
        if value.element == "i1":
            value = self._ir.cast("sext", value, "i32")
        self._ir.store(value, self.within(array, _BYTES[value.element]), align=32)

    def bits(self, mask: Typed) -> Typed:
        """This slice's part of a lane mask, as a vector of conditions."""
        ir = self._ir
        mine = ir.op("lshr", mask, ir.cast("trunc", self.first, mask.element))
        mine = ir.cast("trunc", mine, f"i{self.width}")
        return ir.let("i1", f"bitcast {mine} to <{self.width} x i1>", self.width)

    def ballot(self, conditions: Typed) -> Typed:
        """The lane mask so far, which is whole once the loop has ended."""
        ir = self._ir
        earlier = Typed(self._mask, ir.fresh("%ballot"))
        mine = ir.let(f"i{self.width}", f"bitcast {conditions} to i{self.width}")
        mine = ir.op(
            "shl", ir.cast("zext", mine, self._mask), ir.cast("trunc", self.first, self._mask)
        )
        self.accumulators.append((earlier, ir.op("or", earlier, mine)))
        return self.accumulators[-1][1]
