"""Where an access goes. Each encoding has its own way to an address."""

from collections.abc import Callable

from pumice.isa.instruction import M0, Kind, Slot
from pumice.isa.targets import Feature, Generation
from pumice.semantics.operands import Operands
from pumice.semantics.ssa import Access, Atomic, Op, Space
from pumice.semantics.state import SCRATCH_DESCRIPTOR
from pumice.semantics.values import I32, U32, U64, Value, pair, select

# Performs (operation, bytes, data, atomic kind) at an instruction's address; gives the old dwords.
Port = Callable[[Op, int, list[Value], Atomic], list[Value]]


def port_to(wave: Operands, space: Space, offset: Value, base: Value | None = None) -> Port:
    start = wave.const(0, U64) if base is None else base
    return lambda op, size, data, atomic: wave.access(
        op, Access(space, size, atomic=atomic), wave.exec, start, offset, *data
    )


def displacement(wave: Operands) -> Value:
    return wave.immediate.view(I32).to(U64)


def _flat(wave: Operands) -> Port:
    return port_to(wave, Space.FLAT, wave.raw(Slot.SRC0, U64), displacement(wave))


def global_address(wave: Operands) -> tuple[Value, Value]:
    """Each lane's part, and the wave's."""
    offset = wave.raw(Slot.SRC0, U64 if wave.form.kinds[Slot.BASE] is Kind.NONE else U32)
    return offset, wave.raw(Slot.BASE, U64) + displacement(wave)


def scratch_address(wave: Operands) -> tuple[Value, Value]:
    return wave.raw(Slot.SRC0) + wave.raw(Slot.BASE) + wave.immediate, wave.const(0, U64)


def lds(wave: Operands) -> Port:
    return port_to(wave, Space.LDS, wave.raw(Slot.SRC0) + wave.immediate)


def lds_by_lane(wave: Operands, stride: int = 4) -> Port:
    """The lanes lie side by side from M0 on."""
    start = wave.scalar(M0).field(0, 18 if Feature.LARGE_LDS in wave.target.features else 16)
    return port_to(wave, Space.LDS, wave.lane * stride + (start + wave.immediate))


def global_by_lane(wave: Operands) -> Port:
    return port_to(wave, Space.GLOBAL, wave.lane * 4, wave.raw(Slot.BASE, U64) + displacement(wave))


class BufferDescriptor:
    """The four SGPRs that describe a buffer."""

    def __init__(self, wave: Operands) -> None:
        self.words = [wave.scalar(wave.operand(Slot.BASE) + n) for n in range(4)]
        self.base = pair(self.words[0], self.words[1] & 0xFFFF)
        self.stride = self.words[1].field(16, 14)
        self.records = self.words[2]
        self.swizzled = self.words[1].bit(31) | self.words[3].bit(23)
        self._wave = wave
        if wave.target.generation >= Generation.GFX11:
            self.swizzled |= self.words[1].bit(30)

    def holds(self, index: Value, offset: Value, size: Value | int) -> Value:
        """Offsets do not wrap around: Tensile puts lanes out of range with an offset of -1."""
        generation, indexed = self._wave.target.generation, self._wave.modifiers.idxen
        is_whole = offset >= self._wave.immediate
        if generation is Generation.GFX8:  # where the records are bytes, whatever the stride
            offset, indexed = index * self.stride + offset, False
        raw = is_whole & (offset < self.records) & (self.records - offset >= size)
        in_records, in_stride = (
            index < self.records,
            (offset < self.stride) & (self.stride - offset >= size),
        )
        if generation < Generation.GFX10:
            return select(self.stride.ne(0), in_records & in_stride, raw) if indexed else raw
        check = self.words[3].field(28, 2)
        structured = in_records & (in_stride | check.eq(1))
        return select(check < 2, structured, select(check.eq(2), self.records.ne(0), raw))


def index_and_offset(wave: Operands) -> tuple[Value, Value]:
    """Each lane's record in a buffer, and its place in that record."""
    modifiers, offset = wave.modifiers, wave.immediate
    if modifiers.offen:
        offset += wave.vector(wave.operand(Slot.SRC0) + modifiers.idxen)
    return wave.raw(Slot.SRC0) if modifiers.idxen else wave.const(0), offset


def buffer(wave: Operands) -> Port:
    """Either the wave's scratch, or a linear buffer with a range check for each dword."""
    descriptor = BufferDescriptor(wave)
    private = descriptor.words[1].eq(SCRATCH_DESCRIPTOR).apply(Op.LIKELY)
    if wave.target.generation >= Generation.GFX11 or Feature.CDNA3 in wave.target.features:
        private = wave.truth(False)  # there, scratch has only its own instructions
    wave.require(private | ~descriptor.swizzled)
    index, offset = index_and_offset(wave)
    scalar_offset = wave.raw(Slot.EXTRA)
    # Scalar offsets into scratch count the whole wave's bytes.
    frame = descriptor.words[0] + scalar_offset >> wave.wave_size.bit_length() - 1

    def port(op: Op, size: int, data: list[Value], atomic: Atomic) -> list[Value]:
        access, mask = Access(Space.PRIVATE, size, atomic=atomic), select(private, wave.exec, 0)
        from_scratch = wave.access(op, access, mask, wave.const(0, U64), frame + offset, *data)

        def linear(at: int, length: int, inside: Value, data: list[Value]) -> list[Value]:
            access, mask = Access(Space.GLOBAL, length, atomic=atomic), wave.ballot(inside)
            base, place = (
                descriptor.base + scalar_offset.to(U64),
                index * descriptor.stride + offset,
            )
            return wave.access(op, access, select(private, 0, mask), base + at, place, *data)

        whole = descriptor.holds(index, offset, size)
        from_buffer = [select(whole, dword, 0) for dword in linear(0, size, whole, data)]
        for n in range(0 if op is Op.ATOMIC else size // 4 - 1):  # for lanes that reach the end
            inside = descriptor.holds(index, offset, 4 * n + 4) & ~whole
            for dword in linear(4 * n, 4, inside, data[n : n + 1]):
                from_buffer[n] = select(inside, dword, from_buffer[n])
        return [select(private, *each) for each in zip(from_scratch, from_buffer, strict=True)]

    return port


Addressing = Callable[[Operands], Port]
FAMILIES: dict[str, Addressing] = {
    "flat": _flat,
    "global": lambda wave: port_to(wave, Space.GLOBAL, *global_address(wave)),
    "scratch": lambda wave: port_to(wave, Space.PRIVATE, *scratch_address(wave)),
    "buffer": buffer,
}
