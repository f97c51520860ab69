"""One loop over the wave: the lanewise nodes of a phase, and what they are for."""

from collections import defaultdict
from functools import reduce

from pumice.native import abi
from pumice.semantics.ssa import BITS, Node, Op
from pumice.translate.cpu.analysis.ramps import lane_offsets
from pumice.translate.cpu.frame import Frame, Loop, Slice
from pumice.translate.cpu.memory.loads import Loads
from pumice.translate.cpu.memory.stores import Stores
from pumice.translate.cpu.natives import lower
from pumice.translate.cpu.schedule import ARRAYS, SOURCES, Phase, slices_at_once
from pumice.translate.cpu.side_by_side import side_by_side
from pumice.translate.cpu.values import Values
from pumice.translate.llvm import NAMES, Typed, constant


class LoopWriter:
    def __init__(
        self, frame: Frame, values: Values, loads: Loads, stores: Stores, phase: Phase
    ) -> None:
        self._frame = frame
        self._ir = frame.ir
        self._values = values
        self._loads = loads
        self._stores = stores
        self._phase = phase
        self._vectors: dict[tuple[Node, Slice | None], Typed] = {}
        self._shared: dict[Node, Typed] = {}
        self._unread = _registers_needed(phase)

    def write(self) -> None:
        frame, phase = self._frame, self._phase
        # Finish with each value as soon as it exists, to keep few of them in registers.
        finishing = defaultdict(list)
        if frame.wave_of:
            nodes, slices = side_by_side(phase, frame.wave_of, frame.vector_bits)
        else:
            nodes, slices = phase.lanewise, slices_at_once(phase, frame.vector_bits)
        computed = {node: index for index, node in enumerate(nodes)}
        for output in phase.outputs:
            ready = max(output.args, key=lambda arg: computed.get(arg, -1))
            finishing[ready if ready in computed else None].append(output)
        kept = {node: frame.allocate(8 * frame.wave_size) for node in phase.arrays}

        with frame.slices(slices) as loop:
            for node in [*nodes, *(each for each in kept if each not in computed), None]:
                for lanes in loop.slices:
                    if node in computed:
                        args = [self._vector(arg, lanes) for arg in node.args]
                        self._vectors[node, lanes] = lower(self._frame, node, args)
                    if node in kept:
                        self._values.keep_slice(node, self._vector(node, lanes), lanes, kept[node])
                for output in finishing.pop(node, ()):
                    self._output(output, loop)
        self._values.arrays.update(kept)
        if loop.slices[0].is_unrolled:
            self._values.slices |= {
                node: [self._vector(node, s) for s in loop.slices] for node in kept
            }

    def _output(self, node: Node, loop: Loop) -> None:
        if node.op is Op.BALLOT:
            conditions = [self._vector(node.args[0], each) for each in loop.slices]
            self._values.scalars[node] = loop.ballot(conditions)
            return
        for lanes in loop.slices:
            if node.op is Op.WRITE_VECTOR:
                self._write_register(node.args[0], node.args[1], lanes)
            else:
                dwords = [self._vector(arg, lanes) for arg in node.args[4:]]
                self._stores.pack(node, lanes, dwords)

    def _write_register(self, number: Node, content: Node, lanes: Slice) -> None:
        value = self._vector(content, lanes)
        for read in self._unread:
            if number is read.args[0] or None in (number.constant, read.args[0].constant):
                self._vector(read, lanes)
        # LLVM would turn a merge into a masked store, which is slow and stalls the next load.
        merged = content.args[0] if content.op is Op.PIECE else content
        how = "volatile" if merged.op is Op.SELECT else ""
        register = self._values.register(number, abi.VECTORS_OFFSET, 4 * self._frame.wave_size)
        lanes.store(value, register, how)

    def _vector(self, node: Node, lanes: Slice) -> Typed:
        """A node's value in a slice. A uniform one is the same in all."""
        key = node, lanes if node.varying or node in self._values.arrays else None
        if key not in self._vectors:
            self._vectors[key] = self._fetch(node, lanes)
        return self._vectors[key]

    def _fetch(self, node: Node, lanes: Slice) -> Typed:
        ir, element = self._ir, NAMES[node.type]
        if node.op is Op.CONST:
            return constant(node, lanes.width)
        if node in self._values.slices and lanes.is_unrolled:
            return self._values.slices[node][lanes.offset // lanes.width]
        if node in self._values.arrays or (node.varying and node.op in ARRAYS):
            return lanes.load(element, self._values.array(node))
        if not node.varying:
            return ir.splat(self._broadcastable(node), lanes.width)
        assert node.op in SOURCES, node
        if node.op is Op.PART:
            return self._loads.varying_part(node, lanes)
        if node.op is Op.LANE_BIT:
            mask = node.args[0]
            known = mask.op is Op.CONST and lanes.known_bits(mask.detail)
            return known or lanes.bits(self._values.scalar(mask))
        if node.op is Op.LANE:
            return lanes.load(element, ir.table(element, range(self._frame.wave_size)))
        return self._ramp(node, lanes)

    def _broadcastable(self, node: Node) -> Typed:
        """A scalar, loaded again if that is safe: a broadcast from memory needs no register."""
        part = node.args[0] if node.op is Op.BITCAST else node
        if part.op is Op.PART and self._loads.is_stable(part.args[0]):
            return self._ir.cast("bitcast", self._loads.uniform_part(part), NAMES[node.type])
        return self._values.scalar(node)

    def _ramp(self, node: Node, lanes: Slice) -> Typed:
        ir, element = self._ir, NAMES[node.type]
        base, *strides = node.args
        modulus = 1 << BITS[node.type]
        known = [offset % modulus for offset in lane_offsets([s.constant or 0 for s in strides])]
        unknown = [bit for bit, stride in enumerate(strides) if stride.op is not Op.CONST]

        def plus(total: Typed, bit: int) -> Typed:
            has_bit = ir.table(element, [-(lane >> bit & 1) for lane in range(len(known))])
            term = ir.op("and", self._vector(strides[bit], lanes), lanes.load(element, has_bit))
            return ir.op("add", total, term)

        # The slices of an iteration share all but the bits that tell them apart.
        apart = [bit for bit in unknown if lanes.width <= 1 << bit < lanes.step]
        if node not in self._shared:
            shared = (bit for bit in unknown if bit not in apart)
            self._shared[node] = reduce(plus, shared, self._vector(base, lanes))
        total = self._shared[node]
        for bit in apart:
            if lanes.offset >> bit & 1:
                total = ir.op("add", total, self._vector(strides[bit], lanes))
        return ir.op("add", total, lanes.load(element, ir.table(element, known)))


def _registers_needed(phase: Phase) -> list[Node]:
    consumers = (*phase.lanewise, *phase.outputs)
    needed = [*phase.arrays, *(arg for node in consumers for arg in node.args)]
    return [node for node in dict.fromkeys(needed) if node.op is Op.READ_VECTOR]
