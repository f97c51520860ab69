"""Loads, stores and atomics. An encoding supplies the address; the rest is the same for all."""

from collections.abc import Callable
from typing import NamedTuple

from pumice.isa.encodings import Encoding
from pumice.isa.instruction import Kind, Slot
from pumice.isa.targets import Generation
from pumice.semantics.operands import Operands
from pumice.semantics.registry import define
from pumice.semantics.ssa import Access, Atomic, Op, Space, Type
from pumice.semantics.state import SCRATCH_DESCRIPTOR
from pumice.semantics.values import I32, U32, U64, Value, pair, select

# Performs (operation, bytes, data, atomic kind) at an instruction's address; gives the old dwords.
_Port = Callable[[Op, int, list[Value], Atomic], list[Value]]


def _port(wave: Operands, space: Space, offset: Value, base: Value | None = None) -> _Port:
    start = wave.const(0, U64) if base is None else base
    return lambda op, size, data, atomic: wave.access(
        op, Access(space, size, atomic=atomic), wave.exec, start, offset, *data
    )


def _displacement(wave: Operands) -> Value:
    return wave.immediate.view(I32).to(U64)


def _flat(wave: Operands) -> _Port:
    return _port(wave, Space.FLAT, wave.raw(Slot.SRC0, U64), _displacement(wave))


def _global(wave: Operands) -> _Port:
    offset = wave.raw(Slot.SRC0, U64 if wave.form.kinds[Slot.BASE] is Kind.NONE else U32)
    return _port(wave, Space.GLOBAL, offset, wave.raw(Slot.BASE, U64) + _displacement(wave))


def _scratch(wave: Operands) -> _Port:
    return _port(wave, Space.PRIVATE, wave.raw(Slot.SRC0) + wave.raw(Slot.BASE) + wave.immediate)


def _lds(wave: Operands) -> _Port:
    return _port(wave, Space.LDS, wave.raw(Slot.SRC0) + wave.immediate)


class _Descriptor:
    """The four SGPRs that describe a buffer."""

    def __init__(self, wave: Operands) -> None:
        self.words = [wave.scalar(wave.operand(Slot.BASE) + n) for n in range(4)]
        self.base = pair(self.words[0], self.words[1] & 0xFFFF)
        self.stride = self.words[1].field(16, 14)
        self.records = self.words[2]
        self.swizzled = self.words[1].bit(31) | self.words[3].bit(23)
        self._generation = wave.target.generation

    def holds(self, index: Value, offset: Value, size: int, indexed: bool) -> Value:
        raw = (offset < self.records) & (self.records - offset >= size)
        in_records, in_stride = index < self.records, offset < self.stride
        if self._generation < Generation.GFX10:
            return select(self.stride.ne(0), in_records & in_stride, raw) if indexed else raw
        check = self.words[3].field(28, 2)
        structured = in_records & (in_stride | check.eq(1))
        return select(check < 2, structured, select(check.eq(2), self.records.ne(0), raw))


def _buffer(wave: Operands) -> _Port:
    """Either the wave's scratch, or a linear buffer with a range check for each dword."""
    descriptor, modifiers = _Descriptor(wave), wave.modifiers
    private = descriptor.words[1].eq(SCRATCH_DESCRIPTOR).apply(Op.LIKELY)
    wave.require(private | ~descriptor.swizzled)
    index = wave.raw(Slot.SRC0) if modifiers.idxen else wave.const(0)
    offset = wave.immediate
    if modifiers.offen:
        offset += wave.vector(wave.operand(Slot.SRC0) + modifiers.idxen)
    scalar_offset = wave.raw(Slot.EXTRA)
    # Scalar offsets into scratch count the whole wave's bytes.
    frame = descriptor.words[0] + scalar_offset >> wave.wave_size.bit_length() - 1

    def port(op: Op, size: int, data: list[Value], atomic: Atomic) -> list[Value]:
        access, mask = Access(Space.PRIVATE, size, atomic=atomic), select(private, wave.exec, 0)
        from_scratch = wave.access(op, access, mask, wave.const(0, U64), frame + offset, *data)
        step = size if op is Op.ATOMIC else min(size, 4)
        from_buffer = []
        for at in range(0, size, step):
            inside = descriptor.holds(index, offset + at, step, modifiers.idxen)
            from_buffer += [
                select(inside, dword, 0)
                for dword in wave.access(
                    op,
                    Access(Space.GLOBAL, step, atomic=atomic),
                    select(private, 0, wave.ballot(inside)),
                    descriptor.base + scalar_offset.to(U64),
                    index * descriptor.stride + offset + at,
                    *(data if step == size else data[at // 4 : at // 4 + 1]),
                )
            ]
        return [select(private, *each) for each in zip(from_scratch, from_buffer, strict=True)]

    return port


_Addressing = Callable[[Operands], _Port]


class _Width(NamedTuple):
    size: int
    signed: bool = False
    half: int | None = None  # for the d16 forms, the bit where their half of the register starts


def _registers(wave: Operands, slot: Slot, size: int) -> list[Value]:
    return [wave.vector(wave.operand(slot) + n) for n in range((size + 3) // 4)]


def _set_registers(wave: Operands, dwords: list[Value]) -> None:
    for n, dword in enumerate(dwords):
        wave.set_vector(wave.operand(Slot.DST) + n, dword)


def _load(wave: Operands, addressing: _Addressing, width: _Width) -> None:
    if wave.modifiers.glc:  # an atomic or volatile load, which must not pass an earlier store
        wave.make(Op.FENCE, Type.VOID)
    dwords = addressing(wave)(Op.LOAD, width.size, [], Atomic.SWAP)
    if width.signed:
        dwords[0] = dwords[0].view(I32).field(0, 8 * width.size)
    if width.half is not None:
        dwords[0] = wave.insert((dwords[0] & 0xFFFF) << width.half, width.half, 16)
    _set_registers(wave, dwords)


def _store(wave: Operands, addressing: _Addressing, width: _Width) -> None:
    data = [dword >> (width.half or 0) for dword in _registers(wave, Slot.SRC1, width.size)]
    addressing(wave)(Op.STORE, width.size, data, Atomic.SWAP)


def _atomic(
    wave: Operands, addressing: _Addressing, atomic: Atomic, size: int, returns: bool = False
) -> None:
    if atomic not in (Atomic.COMPARE_SWAP, Atomic.FCOMPARE_SWAP, Atomic.MASKED_OR):
        data = _registers(wave, Slot.SRC1, size)
    elif wave.form.encoding is not Encoding.DS:
        data = _registers(wave, Slot.SRC1, 2 * size)
    else:  # DS has the expected value first
        first, second = (_registers(wave, slot, size) for slot in (Slot.SRC1, Slot.SRC2))
        data = first + second if atomic is Atomic.MASKED_OR else second + first
    old = addressing(wave)(Op.ATOMIC, size, data, atomic)
    if returns or wave.modifiers.glc:
        _set_registers(wave, old)


def _two_addresses(wave: Operands, op: Op, size: int, stride: int) -> None:
    """The DS instructions with two 8-bit offsets, which count elements."""
    old = []
    for at, slot in ((0, Slot.SRC1), (8, Slot.SRC2)):
        address = wave.raw(Slot.SRC0) + wave.immediate.field(at, 8) * (size * stride)
        data = [] if op is Op.LOAD else _registers(wave, slot, size)
        old += _port(wave, Space.LDS, address)(op, size, data, Atomic.SWAP)
    _set_registers(wave, old)


def _scalar_load(wave: Operands, dwords: int, buffer: bool) -> None:
    offset = _displacement(wave) + wave.raw(Slot.EXTRA).to(U64)

    def load(base: Value, size: int, wanted: Value) -> list[Value]:
        mask = select(wanted, wave.const(-1, wave.mask_format), 0)
        access = Access(Space.GLOBAL, size, scalar=True)
        return wave.access(Op.LOAD, access, mask, base + offset & ~3, wave.const(0))

    if buffer:
        descriptor = _Descriptor(wave)
        size = descriptor.records.to(U64) * descriptor.stride.max(1).to(U64)
        inside = {at: offset + at < size for at in range(0, 4 * dwords, 4)}
        values = [select(ok, load(descriptor.base + at, 4, ok)[0], 0) for at, ok in inside.items()]
    else:
        values = load(wave.raw(Slot.BASE, U64), 4 * dwords, wave.truth(True))
    if wave.form.kinds[Slot.DST] is Kind.SGPR:
        for n, value in enumerate(values):
            wave.set_scalar(wave.operand(Slot.DST) + n, value)


# Each row has the name in FLAT and MUBUF, then the name in DS.
_DWORDS = [("dword", "b32", _Width(4))] + [
    (f"dwordx{n}", f"b{32 * n}", _Width(4 * n)) for n in (2, 3, 4)
]
_LOADS = [
    *_DWORDS,
    ("ubyte", "u8", _Width(1)),
    ("sbyte", "i8", _Width(1, signed=True)),
    ("ushort", "u16", _Width(2)),
    ("sshort", "i16", _Width(2, signed=True)),
    *(
        (f"{name}_{suffix}", f"{ds_name}_{suffix}", _Width(size, name == "sbyte", half))
        for name, ds_name, size in (("ubyte", "u8", 1), ("sbyte", "i8", 1), ("short", "u16", 2))
        for suffix, half in (("d16", 0), ("d16_hi", 16))
    ),
]
_STORES = [
    *_DWORDS,
    ("byte", "b8", _Width(1)),
    ("short", "b16", _Width(2)),
    ("byte_d16_hi", "b8_d16_hi", _Width(1, half=16)),
    ("short_d16_hi", "b16_d16_hi", _Width(2, half=16)),
]
# The name in FLAT and MUBUF, then the name in DS and the letter of its type.
_ATOMICS = {
    Atomic.SWAP: ("swap", "wrxchg", "b"),
    Atomic.COMPARE_SWAP: ("cmpswap", "cmpst", "b"),
    Atomic.ADD: ("add", "add", "u"),
    Atomic.SUB: ("sub", "sub", "u"),
    Atomic.REVERSE_SUB: ("rsub", "rsub", "u"),
    Atomic.CLAMPED_SUB: ("csub", "csub", "u"),
    Atomic.SMIN: ("smin", "min", "i"),
    Atomic.SMAX: ("smax", "max", "i"),
    Atomic.UMIN: ("umin", "min", "u"),
    Atomic.UMAX: ("umax", "max", "u"),
    Atomic.AND: ("and", "and", "b"),
    Atomic.OR: ("or", "or", "b"),
    Atomic.XOR: ("xor", "xor", "b"),
    Atomic.MASKED_OR: ("mskor", "mskor", "b"),
    Atomic.INCREMENT: ("inc", "inc", "u"),
    Atomic.DECREMENT: ("dec", "dec", "u"),
    Atomic.FADD: ("fadd", "add", "f"),
    Atomic.FMIN: ("fmin", "min", "f"),
    Atomic.FMAX: ("fmax", "max", "f"),
    Atomic.FCOMPARE_SWAP: ("fcmpswap", "cmpst", "f"),
}
_FAMILIES = {"flat": _flat, "global": _global, "scratch": _scratch, "buffer": _buffer}

for verb, ds_verb, meaning, rows in (
    ("load", "read", _load, _LOADS),
    ("store", "write", _store, _STORES),
):
    for name, ds_name, width in rows:
        define(f"ds_{ds_verb}_{ds_name}", meaning, addressing=_lds, width=width)
        for family, addressing in _FAMILIES.items():
            define(f"{family}_{verb}_{name}", meaning, addressing=addressing, width=width)

for size in (4, 8):
    bits = 8 * size
    for atomic, (name, ds_name, letter) in _ATOMICS.items():
        how = {"atomic": atomic, "size": size}
        define(f"ds_{ds_name}_{letter}{bits}", _atomic, addressing=_lds, **how)
        define(f"ds_{ds_name}_rtn_{letter}{bits}", _atomic, addressing=_lds, returns=True, **how)
        for family, addressing in _FAMILIES.items():
            names = f"{family}_atomic_{name}{'_x2' * (size == 8)}"
            if letter == "f":
                names += f" {family}_atomic_{ds_name}_f{bits}"
            define(names, _atomic, addressing=addressing, **how)
    for suffix, stride in (("", 1), ("st64", 64)):
        define(f"ds_read2{suffix}_b{bits}", _two_addresses, op=Op.LOAD, size=size, stride=stride)
        define(f"ds_write2{suffix}_b{bits}", _two_addresses, op=Op.STORE, size=size, stride=stride)
        define(
            f"ds_wrxchg2{suffix}_rtn_b{bits}",
            _two_addresses,
            op=Op.ATOMIC,
            size=size,
            stride=stride,
        )
for family, addressing in _FAMILIES.items():
    how = {"atomic": Atomic.PACKED_HALF_ADD, "size": 4}
    define(f"{family}_atomic_pk_add_f16", _atomic, addressing=addressing, **how)

for dwords in (1, 2, 4, 8, 16):
    suffix = f"x{dwords}" * (dwords > 1)
    define(f"s_load_dword{suffix}", _scalar_load, dwords=dwords, buffer=False)
    define(f"s_buffer_load_dword{suffix}", _scalar_load, dwords=dwords, buffer=True)
