"""Where an access goes. Each encoding has its own way to an address."""

from collections.abc import Callable
from functools import partial

from pumice.isa.encodings import Encoding
from pumice.isa.instruction import M0, Kind, Slot
from pumice.isa.targets import Feature, Generation
from pumice.semantics.operands import Operands
from pumice.semantics.ssa import Access, Atomic, Op, Space
from pumice.semantics.state import FLAT_SCRATCH_APERTURE, SCRATCH_ADDS_LANE, SCRATCH_DESCRIPTOR
from pumice.semantics.values import I32, U64, Value, pair, select

# Performs (operation, bytes, data, atomic kind) at an instruction's address; gives the old dwords.
Accessor = Callable[[Op, int, list[Value], Atomic], list[Value]]
_BEYOND_LDS = 1 << 24


def accessor(wave: Operands, space: Space, offset: Value, base: Value | None = None) -> Accessor:
    start = wave.const(0, U64) if base is None else base
    if wave.form.encoding is Encoding.DS and wave.target.generation is Generation.GFX8:
        limit = wave.scalar(M0).field(0, 17)  # which compilers set to all ones
        is_open = (limit >= wave.target.lds_size).apply(Op.LIKELY)
        offset = select(is_open | (offset < limit), offset, _BEYOND_LDS)
    return lambda op, size, data, atomic: wave.access(
        op, Access(space, size, atomic=atomic), wave.exec, start, offset, *data
    )


def displacement(wave: Operands) -> Value:
    return wave.immediate.view(I32).to(U64)


def scaled(wave: Operands, offset: Value, size: int) -> Value:
    """An offset from a register, in bytes, for an access of `size`."""
    if not wave.modifiers.scale_offset:
        return offset
    return offset << size.bit_length() - 1 if size.bit_count() == 1 else offset * size


def global_address(wave: Operands, size: int) -> tuple[Value, Value]:
    """Each lane's part, and the wave's."""
    base = wave.raw(Slot.BASE, U64) + displacement(wave)
    if wave.form.kinds[Slot.BASE] is Kind.NONE:
        return wave.raw(Slot.SRC0, U64), base
    if wave.target.generation < Generation.GFX125:
        return wave.raw(Slot.SRC0), base
    return scaled(wave, wave.raw(Slot.SRC0).view(I32).to(U64), size), base


def _flat_address(wave: Operands, size: int) -> tuple[Value, Value]:
    """On gfx1250 an address in scratch names its lane. Pumice lets a lane reach only its own."""
    offset, base = global_address(wave, size)
    if wave.target.generation >= Generation.GFX125:
        high = (offset + base).high
        is_scratch = (high >> 26).eq(FLAT_SCRATCH_APERTURE >> 58)
        wave.require(wave.ballot(is_scratch & high.field(20, 5).ne(wave.lane)).eq(0))
    return offset, base


def scratch_address(wave: Operands, size: int) -> tuple[Value, Value]:
    offset = scaled(wave, wave.raw(Slot.SRC0), size)
    return offset + wave.raw(Slot.BASE) + wave.immediate, wave.const(0, U64)


def lds(wave: Operands) -> Accessor:
    return accessor(wave, Space.LDS, wave.raw(Slot.SRC0) + wave.immediate)


def lds_by_lane(wave: Operands, stride: int = 4) -> Accessor:
    """The lanes lie side by side from M0 on."""
    start = wave.scalar(M0).field(0, (wave.target.lds_size - 1).bit_length())
    return accessor(wave, Space.LDS, wave.lane * stride + (start + wave.immediate))


def global_by_lane(wave: Operands) -> Accessor:
    offset, base = wave.lane * 4, wave.raw(Slot.BASE, U64) + displacement(wave)
    return accessor(wave, Space.GLOBAL, offset, base)


class BufferDescriptor:
    """The four SGPRs that describe a buffer."""

    def __init__(self, wave: Operands) -> None:
        self.words = [wave.scalar(wave.operand(Slot.BASE) + n) for n in range(4)]
        self._wave = wave
        self.adds_lane = (self.words[3] & SCRATCH_ADDS_LANE).ne(0)  # before gfx1250
        if wave.target.generation >= Generation.GFX125:
            self._read_wide_fields()
            return
        self.base = pair(self.words[0], self.words[1] & 0xFFFF)
        self.stride = self.words[1].field(16, 14)
        self.records = self.words[2]
        self.swizzled = self.words[1].bit(31) | self.adds_lane
        if wave.target.generation >= Generation.GFX11:
            self.swizzled |= self.words[1].bit(30)

    def _read_wide_fields(self) -> None:
        """An address of 57 bits, then a size of 45, which is in bytes whatever the stride."""
        words = self.words
        self.base = pair(words[0], words[1].field(0, 25))
        self.size = pair(words[2], words[3] & 63) << 7 | (words[1] >> 25).to(U64)
        self.records = self.size.min(0xFFFFFFFF).low
        self.stride = words[3].field(12, 14)
        self.swizzled = words[3].bit(28)
        self._wave.require((words[3] >> 30).eq(0))  # else it is no buffer

    @property
    def format(self) -> Value:
        """Before gfx10 it has two fields: the components' sizes go below their kind."""
        word, generation = self.words[3], self._wave.target.generation
        if generation < Generation.GFX10:
            return word.field(15, 4) | word.field(12, 3) << 6
        return word.field(12, 7 if generation is Generation.GFX10 else 6)


class BufferPlace:
    """Where each lane of a vector access lies in its buffer."""

    def __init__(self, wave: Operands, descriptor: BufferDescriptor) -> None:
        self._wave, self._descriptor, modifiers = wave, descriptor, wave.modifiers
        self._index = wave.raw(Slot.SRC0) if modifiers.idxen else wave.const(0)
        self.scalar_offset = wave.raw(Slot.EXTRA)
        self._lane_offset = wave.const(0)
        if modifiers.offen:
            self._lane_offset = wave.vector(wave.operand(Slot.SRC0) + modifiers.idxen)
        self.in_record = wave.immediate + self._lane_offset  # the only sum that wraps at 32 bits
        self._stride = descriptor.stride
        if wave.target.generation >= Generation.GFX125:  # times 1, 4, 8 or 32
            self._stride <<= wave.const(0x5320) >> descriptor.words[3].field(26, 2) * 4 & 15
        self.base = descriptor.base + self.scalar_offset.to(U64)
        self.offset = self.in_record.to(U64)
        if modifiers.idxen:
            self.offset += self._index.to(U64) * self._stride.to(U64)

    def is_in_range(self, size: Value | int) -> Value:
        """Of the first `size` bytes. A buffer whose format is zero is unbound, and holds none."""
        descriptor, generation = self._descriptor, self._wave.target.generation
        if generation >= Generation.GFX125:
            return self._is_in_wide_range(self._wave.const(0).like(size))
        records, stride = descriptor.records, descriptor.stride
        room = records - records.min(self.scalar_offset)
        in_bytes = _fits(self.in_record, size, room)
        in_records, is_indexed = self._index < records, self._wave.modifiers.idxen
        if generation >= Generation.GFX10:
            check, in_stride = descriptor.words[3].field(28, 2), _fits(self.in_record, size, stride)
            structured = in_records & (in_stride | check.eq(1))
            if generation is Generation.GFX10:
                is_raw = check.eq(0) & stride.eq(0)
                structured = select(is_raw, self.in_record < records, structured)
            inside = select(check < 2, structured, select(check.eq(2), records.ne(0), in_bytes))
            return inside & descriptor.format.ne(0)
        if not is_indexed:
            inside = in_bytes
        elif generation is Generation.GFX8:  # where the records are bytes, whatever the stride
            inside = self.offset.high.eq(0) & _fits(self.offset.low, size, room)
        else:
            inside = select(stride.ne(0), in_records, in_bytes)
        return inside & (descriptor.format & 15).ne(0)

    def _is_in_wide_range(self, size: Value) -> Value:
        """No sum wraps."""
        descriptor, reach = self._descriptor, self._wave.immediate + size
        room = descriptor.size - descriptor.size.min(self.scalar_offset.to(U64))
        if self._wave.modifiers.idxen:
            inside = _fits(self.offset, size.to(U64), room)
        else:
            inside = _fits(self._lane_offset, reach, room.min(0xFFFFFFFF).low)
        in_stride = _fits(self._lane_offset, reach + self.scalar_offset, self._stride)
        return inside & (in_stride | ~descriptor.words[3].bit(29))


def _fits(offset: Value, size: Value | int, room: Value) -> Value:
    return (room >= size) & (offset <= room - size)


def buffer(wave: Operands) -> Accessor:
    """Either the wave's scratch, or a linear buffer with a range check for each dword."""
    descriptor = BufferDescriptor(wave)
    # The last word of any other buffer is mostly a constant, which settles it with no guess.
    private = (descriptor.words[1].eq(SCRATCH_DESCRIPTOR) & descriptor.adds_lane).apply(Op.LIKELY)
    if wave.target.generation >= Generation.GFX11 or Feature.CDNA3 in wave.target.features:
        private = wave.truth(False)  # there, scratch has only its own instructions
    wave.require(private | ~descriptor.swizzled)
    place = BufferPlace(wave, descriptor)
    # Scalar offsets into scratch count the whole wave's bytes.
    frame = descriptor.words[0] + place.scalar_offset >> wave.wave_size.bit_length() - 1
    in_scratch = frame + place.in_record
    # Of a raw access that runs over the end, gfx1250 also drops the last dword that fits.
    lost = 4 * (wave.target.generation >= Generation.GFX125 and not wave.modifiers.idxen)

    def perform(op: Op, size: int, data: list[Value], atomic: Atomic) -> list[Value]:
        access, mask = Access(Space.PRIVATE, size, atomic=atomic), select(private, wave.exec, 0)
        from_scratch = wave.access(op, access, mask, wave.const(0, U64), in_scratch, *data)

        def linear(at: int, length: int, inside: Value, data: list[Value]) -> list[Value]:
            access = Access(Space.GLOBAL, length, atomic=atomic)
            mask = select(private, 0, wave.ballot(inside))
            return wave.access(op, access, mask, place.base + at, place.offset, *data)

        whole = place.is_in_range(size).apply(Op.INSIDE)
        from_buffer = [select(whole, dword, 0) for dword in linear(0, size, whole, data)]
        none_straddle = wave.ballot(place.is_in_range(4 + lost) & ~whole).eq(0).apply(Op.SHORTCUT)
        for n in range(0 if op is Op.ATOMIC else size // 4 - 1):  # for lanes that reach the end
            inside = place.is_in_range(4 * n + 4 + lost) & ~whole & ~none_straddle
            for dword in linear(4 * n, 4, inside, data[n : n + 1]):
                from_buffer[n] = select(inside, dword, from_buffer[n])
        return [select(private, *each) for each in zip(from_scratch, from_buffer, strict=True)]

    return perform


Addressing = Callable[[Operands], Accessor]


def _segment(space: Space, address: Callable[[Operands, int], tuple[Value, Value]]) -> Addressing:
    def perform(wave: Operands, op: Op, size: int, data: list[Value], how: Atomic) -> list[Value]:
        return accessor(wave, space, *address(wave, size))(op, size, data, how)

    return lambda wave: partial(perform, wave)


FAMILIES: dict[str, Addressing] = {
    "flat": _segment(Space.FLAT, _flat_address),
    "global": _segment(Space.GLOBAL, global_address),
    "scratch": _segment(Space.PRIVATE, scratch_address),
    "buffer": buffer,
}
