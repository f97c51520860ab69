"""Where a block's values are: in scalars, in arrays of lanes, or in the wave record."""

from collections import defaultdict
from collections.abc import Callable

from pumice.native import abi
from pumice.semantics.ssa import Node, Op
from pumice.translate.cpu.frame import WAVE, Frame, Slice
from pumice.translate.llvm import NAMES, Typed, constant


class Values:
    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._ir = frame.ir
        self.scalars: dict[Node, Typed] = {}
        self.arrays: dict[Node, Typed] = {}
        self.slices: dict[Node, list[Typed]] = {}  # of arrays that are also still in registers
        self._stores: dict[Node, list[Callable[[], None]]] = defaultdict(list)

    def scalar(self, node: Node) -> Typed:
        return constant(node) if node.op is Op.CONST else self.scalars[node]

    def array(self, node: Node) -> Typed:
        """Where a node's lanes lie in memory."""
        if node in self.arrays:
            for keep in self._stores.pop(node, ()):
                keep()
            return self.arrays[node]
        if node.op is Op.TABLE:
            return self._ir.table(NAMES[node.type], node.detail)
        return self.register(node.args[0], abi.VECTORS_OFFSET, 4 * self._frame.wave_size)

    def keep_slice(self, node: Node, value: Typed, lanes: Slice, array: Typed) -> None:
        """If all slices stay in registers, they are stored only if the array is asked for."""
        if not lanes.is_unrolled:
            lanes.store(value, array)
            return
        with self._ir.optional() as keep:
            lanes.store(value, array)
        self._stores[node].append(keep)

    def register(self, number: Node, start: int, size: int) -> Typed:
        ir = self._ir
        if number.op is Op.CONST:
            return ir.at(WAVE, start + size * number.detail)
        return ir.at(
            ir.at(WAVE, start), ir.op("mul", ir.cast("zext", self.scalar(number), "i64"), size)
        )

    def all_slices(self, node: Node) -> list[Typed]:
        ir, width = self._ir, self._frame.slice_width
        starts = range(0, 4 * self._frame.wave_size, 4 * width)
        if node in self.slices:
            return self.slices[node]
        return [ir.load("i32", ir.at(self.array(node), start), width) for start in starts]
