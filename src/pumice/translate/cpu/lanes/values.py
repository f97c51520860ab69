"""The values of one lane in one round of a lane loop."""

from collections.abc import Callable, Mapping

from pumice.semantics.ssa import Node, Op
from pumice.translate.cpu.analysis.lane_loops import LaneLoop
from pumice.translate.cpu.frame import Frame
from pumice.translate.llvm import Typed, constant

Access = Callable[..., Typed]  # of the node, whether the lane makes it, its address, and its data


def own(frame: Frame, array: Typed, lane: Typed) -> Typed:
    return frame.ir.at(array, frame.ir.op("shl", lane, 2))


class Values:
    """Each is computed when it is first wanted, unless it is `known`."""

    def __init__(
        self,
        frame: Frame,
        loop: LaneLoop,
        access: Access,
        known: Mapping[Node, Typed],
        lane: Typed,
    ) -> None:
        self.lane = lane
        self._frame = frame
        self._loop = loop
        self._access = access
        self._known = dict(known)

    def for_lane(self, lane: Typed, access: Access | None = None) -> "Values":
        lane = self._frame.ir.cast("zext", lane, "i64")
        return Values(self._frame, self._loop, access or self._access, self._known, lane)

    def for_round(self, carried: Mapping[Node, Typed]) -> "Values":
        return Values(self._frame, self._loop, self._access, {**self._known, **carried}, self.lane)

    def firsts(self) -> dict[Node, Typed]:
        """Of what the loop carries."""
        return {node: self._initial(node) for node in self._loop.carried}

    def __call__(self, node: Node) -> Typed:
        if node not in self._known:
            operands = [*map(self, self._loop.operands(node))]
            is_access = node in self._loop.accesses
            self._known[node] = (self._access if is_access else self._lower)(node, *operands)
        return self._known[node]

    def _initial(self, state: Node) -> Typed:
        return self._lower(state, *map(self._initial, state.args))

    def _lower(self, node: Node, *args: Typed) -> Typed:
        ir, frame = self._frame.ir, self._frame
        match node.op:
            case Op.CONST:
                return constant(node)
            case Op.READ_SCALAR:
                return ir.load("i32", frame.scalar_register(node.args[0].detail), align=4)
            case Op.READ_VECTOR:
                register = frame.vector_register(node.args[0].detail)
                return ir.load("i32", own(frame, register, self.lane), align=4)
            case Op.LANE:
                return ir.cast("trunc", self.lane, "i32")
            case Op.LANE_BIT:
                return ir.cast("trunc", ir.op("lshr", frame.mask(args[0]), self.lane), "i1")
            case Op.PART if (size := node.args[0].detail.size) > 4:
                dwords = ir.view(args[0], "i32", size // 4)
                return ir.let("i32", f"extractelement {dwords}, i32 {node.detail}")
            case Op.PART:
                return ir.cast("zext", args[0], "i32")
        return ir.lower(node, args)
