"""An access's address, and the call of the routine in `native/wave/routines/` that can make it."""

from collections.abc import Callable, Sequence
from functools import partial

from pumice.isa.instruction import signed
from pumice.native import abi
from pumice.semantics.atomics import COMPOSITES, TWO_OPERANDS
from pumice.semantics.ssa import ONES, Access, Node, Op, Scale, Space, Watch
from pumice.translate.cpu.analysis.ramps import split_constant
from pumice.translate.cpu.frame import WAVE, Frame
from pumice.translate.cpu.memory.gathers import move_lanes, split_offsets
from pumice.translate.cpu.memory.moves import Kind
from pumice.translate.cpu.memory.pages import next_slot
from pumice.translate.cpu.memory.prefetch import Prefetcher, last_address
from pumice.translate.cpu.schedule import array_arguments
from pumice.translate.llvm import Typed, integer

GROUP_BITS = 3  # at least eight lanes move together
Stride = int | Typed
_TOGETHER = 1 << 16  # accesses within this of one address are prefetched from it
_NULL = Typed("ptr", "null")


class Accesses:
    def __init__(
        self,
        frame: Frame,
        scalar: Callable[[Node], Typed],
        array: Callable[[Node], Typed],
        places: dict[Node, int],
        require: Callable[[Typed], None],
    ) -> None:
        self.frame = frame
        self.scalar = scalar
        self._ir = frame.ir
        self._array = array
        self._places = places
        self._require = require
        self.prefetcher = Prefetcher(frame)

    def is_compiled(self, node: Node) -> bool:
        """Rather than a handler's."""
        return node in self._places

    def mark(self, node: Node) -> None:
        """In the first tier, C does that."""
        if self.is_compiled(node):
            self.frame.mark(self._places[node])

    def prefetch(self, node: Node, may_defer: bool = False) -> Typed | None:
        if not is_prefetched(node):
            return None
        (origin, shift), strides = self.origin(node), self.address(node)[1]
        place, writes = self._places[node], node.op is Op.STORE
        return self.prefetcher.prefetch(
            place, self.scalar(origin), shift, strides, writes, may_defer
        )

    def origin(self, node: Node) -> tuple[Node, int]:
        """An affine access's first address, as one that its neighbours share and a distance."""
        start = self.address(node)[0]
        while self.frame.wave_of and start.op is Op.ASSUME:  # waves that lie side by side
            start = start.args[0]
        origin, shift = split_constant(start)
        return (origin, shift) if origin and abs(shift) < _TOGETHER else (start, 0)

    def pointer(self, address: Node) -> Typed:
        return self._ir.cast("inttoptr", self.scalar(address), "ptr")

    def address(self, node: Node) -> tuple[Node, list[Stride]]:
        """An affine access's first address, and its strides."""
        address = node.args[1 if _is_wide(node) else 2]
        if address.op is not Op.RAMP:
            return address, [0] * self.frame.lane_bits
        return address.args[0], [
            self._ir.cast("sext", self.scalar(stride), "i64")
            if stride.constant is None
            else signed(stride.detail, 64 if _is_wide(node) else 32)
            for stride in address.args[1:]
        ]

    def by_routine(self, node: Node, buffer: Typed) -> Typed:
        ir, access = self._ir, node.detail
        common = self._begin_call(node, buffer)
        form, address = self._routine_address(node)
        if not access.watch:
            call = partial(self._call, node, form, common, address)
            if self.is_compiled(node) and form == "lanes" and access.space is not Space.PRIVATE:
                return self._or_else(self._move_lanes(node, buffer, *address), call)
            return call()
        is_fixed = form == "ramp" and all(isinstance(each, int) for each in self.address(node)[1])
        how = integer(access.watch | Watch.FIXED.value * is_fixed)
        result = ir.call(f"pumice_watch_{form}", "ptr", *common, *address, how)
        if node.op is Op.LOAD:
            self._require(ir.op("icmp ne", result, _NULL))
        return result

    def watch_lds_store(self, store: Node, buffer: Typed) -> Typed:
        """Whether it is left for this code to make. It has constant strides."""
        arguments = *self._begin_call(store, buffer), *self._routine_address(store)[1]
        how = integer(store.detail.watch | Watch.FIXED.value)
        is_left = self._ir.call("pumice_watch_lds_store", "i8", *arguments, how)
        return self._ir.op("icmp ne", is_left, 0)

    def watch_lds_loads(self, loads: list[Node]) -> None:
        """They have one mask, and constant strides."""
        ir, frame, how = self._ir, self.frame, Watch.IN_PLACE | Watch.FIXED
        starts, rows = [], []
        for load in loads:
            start, strides = self.address(load)
            starts.append(ir.cast("zext", self.scalar(start), "i64"))
            details = self._places[load], load.detail.size, load.detail.watch | how
            rows.append(abi.LdsLoad(tuple(strides), *details))
        table = ir.table("i64", memoryview(b"".join(map(bytes, rows))).cast("q"))
        buffer = frame.allocate(max(load.detail.size for load in loads) * frame.wave_size)
        common = WAVE, frame.mask(self.scalar(loads[0].args[0])), buffer
        listed = table, frame.array_of(starts), integer(len(loads))
        goes_on = ir.call("pumice_watch_lds_loads", "i8", *common, *listed)
        self._require(ir.op("icmp ne", goes_on, 0))

    def _begin_call(self, node: Node, buffer: Typed) -> tuple[Typed, ...]:
        """Marks the access, and gives the arguments that every routine takes first."""
        self.mark(node)
        kind = integer(abi.access_kind(node.detail.space, node.detail.size, node.detail.atomic))
        return WAVE, kind, self.frame.mask(self.scalar(node.args[0])), buffer

    def _call(self, node: Node, form: str, common: Sequence[Typed], address: list[Typed]) -> Typed:
        if node.detail.scale != Scale():
            address = [address[0], *split_offsets(self.frame, address[1], node.detail.scale)]
        return self._ir.call(f"pumice_{node.op}_{form}", "ptr", *common, *address)

    def _move_lanes(self, node: Node, buffer: Typed, base: Typed, low: Typed, high: Typed) -> Typed:
        ir, frame, mask = self._ir, self.frame, self.scalar(node.args[0])
        kind = Kind(
            node.op is Op.STORE,
            node.detail.size,
            not _is_wide(node),
            node.detail.scale if high == _NULL else None,
            is_full(node.args[0]),
            bool(frame.rounds) and _is_wide(node),
        )
        if kind.is_lds:
            lds = ir.load("ptr", frame.field("lds"), align=8)
            size = ir.load("i32", frame.field("lds_size"), align=4)
            return move_lanes(frame, kind, mask, buffer, low, lds, size)
        memory = next_slot(frame, must_be_allocated=True), last_address(frame, self._places[node])
        return move_lanes(frame, kind, mask, buffer, low, high, base, *memory)

    def _or_else(self, pointer: Typed, otherwise: Callable[[], Typed]) -> Typed:
        ir = self._ir
        before, slow, after = ir.label, ir.fresh("slow"), ir.fresh("moved")
        ir.branch(ir.op("icmp ne", pointer, _NULL), after, slow, likely=True)
        ir.begin(slow)
        other = otherwise()
        ir.do(f"br label %{after}")
        ir.begin(after)
        return ir.let("ptr", f"phi ptr [{pointer.name}, %{before}], [{other.name}, %{slow}]")

    def _routine_address(self, node: Node) -> tuple[str, list[Typed]]:
        """Which of the routines takes this kind of access, and its arguments for it."""
        ir = self._ir
        if node.op is Op.LOAD and not node.varying:
            offset = ir.pair(*map(self.scalar, node.args[2:4]))
            return "uniform", [ir.op("add", self.scalar(node.args[1]), offset)]
        if node.detail.affine:
            start, strides = self.address(node)
            if all(isinstance(stride, int) for stride in strides):
                table = ir.table("i64", [each for each in strides if isinstance(each, int)])
            else:
                table = self.frame.array_of([_typed(stride) for stride in strides])
            return "ramp", [ir.cast("zext", self.scalar(start), "i64"), table]
        low, high = [*map(self._array, array_arguments(node)), _NULL][:2]
        address = [self.scalar(node.args[1]), low, high]
        if node.op is Op.ATOMIC:
            return "update", [*address, self._composite(node.detail)]
        return "lanes", address

    def _composite(self, access: Access) -> Typed:
        ir, atomic, word = self._ir, access.atomic, f"i{8 * access.size}"
        if atomic not in COMPOSITES:
            return _NULL

        def compute(*words: Typed) -> Typed:
            args = words if atomic in TWO_OPERANDS else words[:2]
            new = ir.evaluate(COMPOSITES[atomic], [ir.cast("trunc", x, word) for x in args])
            return ir.cast("zext", new, "i64")

        return ir.subroutine((atomic, word), ["i64"] * 3, compute)


def element(access: Node) -> str:
    return f"i{8 * min(access.detail.size, 4)}"


def is_prefetched(access: Node) -> bool:
    return bool(access.detail.in_place and access.args[1].varying)


def is_spill(access: Node) -> bool:
    return bool(access.detail.in_place and access.detail.space is Space.PRIVATE)


def is_full(mask: Node) -> bool:
    return mask.constant == ONES[mask.type]


def _is_wide(access: Node) -> bool:
    return access.detail.space in (Space.GLOBAL, Space.FLAT)


def _typed(stride: Stride) -> Typed:
    return integer(stride, "i64") if isinstance(stride, int) else stride
