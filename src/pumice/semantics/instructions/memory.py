"""Vector loads, stores and atomics. An encoding supplies the address; the rest is the same."""

from typing import NamedTuple

from pumice.isa.encodings import Encoding
from pumice.isa.instruction import M0, Slot
from pumice.isa.targets import Generation
from pumice.semantics.addressing import (
    FAMILIES,
    Addressing,
    buffer,
    global_address,
    global_by_lane,
    lds,
    lds_by_lane,
    scratch_address,
)
from pumice.semantics.atomics import TWO_OPERANDS
from pumice.semantics.operands import Operands
from pumice.semantics.registry import define, instruction
from pumice.semantics.ssa import Access, Atomic, Op, Space, Type
from pumice.semantics.values import I32, U64, select


class Width(NamedTuple):
    size: int
    signed: bool = False
    half: int | None = None  # for the d16 forms, the bit where their half of the register starts


def _load(wave: Operands, addressing: Addressing, width: Width, to_lds: bool = False) -> None:
    # An atomic or volatile load must not pass an earlier store.
    if wave.modifiers.glc or "monitor" in wave.form.name:
        wave.make(Op.FENCE, Type.VOID)
    dwords = addressing(wave)(Op.LOAD, width.size, [], Atomic.SWAP)
    if width.signed:
        dwords[0] = dwords[0].view(I32).field(0, 8 * width.size)
    if to_lds or wave.modifiers.lds:
        stride = 4 if len(dwords) == 1 else 16
        lds_by_lane(wave, stride)(Op.STORE, 4 * len(dwords), dwords, Atomic.SWAP)
    elif width.half is None:
        wave.set_registers(dwords)
    else:
        wave.load_half(dwords[0], width.half)


def _store(wave: Operands, addressing: Addressing, width: Width) -> None:
    data = [dword >> (width.half or 0) for dword in wave.registers(Slot.SRC1, -(-width.size // 4))]
    addressing(wave)(Op.STORE, width.size, data, Atomic.SWAP)


def _atomic(
    wave: Operands, addressing: Addressing, atomic: Atomic, size: int, returns: bool = False
) -> None:
    count = size // 4
    if atomic not in TWO_OPERANDS:
        data = wave.registers(Slot.SRC1, count)
    elif wave.form.encoding is not Encoding.DS:
        data = wave.registers(Slot.SRC1, 2 * count)
    else:  # before gfx11, DS has the expected value first
        first, second = (wave.registers(slot, count) for slot in (Slot.SRC1, Slot.SRC2))
        is_reversed = "COMPARE" in atomic.name and wave.target.generation < Generation.GFX11
        data = second + first if is_reversed else first + second
    old = addressing(wave)(Op.ATOMIC, size, data, atomic)
    if returns or wave.modifiers.glc:
        wave.set_registers(old)


def _block(wave: Operands, space: Space, op: Op) -> None:
    """Any of 32 registers, chosen by the bits of M0, each with its own place."""
    offset, base = (global_address if space is Space.GLOBAL else scratch_address)(wave, 128)
    loaded = []
    for n, register in enumerate(wave.registers(Slot.DST if op is Op.LOAD else Slot.SRC1, 32)):
        chosen, data = wave.scalar(M0).bit(n), [register] * (op is Op.STORE)
        mask = select(chosen, wave.exec, 0)
        dwords = wave.access(op, Access(space, 4), mask, base, offset.to(U64) + 4 * n, *data)
        loaded += [select(chosen, dword, register) for dword in dwords]
    wave.set_registers(loaded)


@instruction("buffer_store_lds_dword")
def _store_from_lds(wave: Operands) -> None:
    buffer(wave)(Op.STORE, 4, lds_by_lane(wave)(Op.LOAD, 4, [], Atomic.SWAP), Atomic.SWAP)


# Each row has the name in FLAT and MUBUF, then the name in DS.
_DWORDS = [("dword", "b32", Width(4))] + [
    (f"dwordx{n}", f"b{32 * n}", Width(4 * n)) for n in (2, 3, 4)
]
LOADS = [
    *_DWORDS,
    ("ubyte", "u8", Width(1)),
    ("sbyte", "i8", Width(1, signed=True)),
    ("ushort", "u16", Width(2)),
    ("sshort", "i16", Width(2, signed=True)),
    *(
        (f"{name}_{suffix}", f"{ds_name}_{suffix}", Width(size, name == "sbyte", half))
        for name, ds_name, size in (("ubyte", "u8", 1), ("sbyte", "i8", 1), ("short", "u16", 2))
        for suffix, half in (("d16", 0), ("d16_hi", 16))
    ),
]
_STORES = [
    *_DWORDS,
    ("byte", "b8", Width(1)),
    ("short", "b16", Width(2)),
    ("byte_d16_hi", "b8_d16_hi", Width(1, half=16)),
    ("short_d16_hi", "b16_d16_hi", Width(2, half=16)),
]
# The name in FLAT and MUBUF, then the name in DS and the letter of its type.
ATOMICS = {
    Atomic.SWAP: ("swap", "wrxchg", "b"),
    Atomic.COMPARE_SWAP: ("cmpswap", "cmpst", "b"),
    Atomic.ADD: ("add", "add", "u"),
    Atomic.SUB: ("sub", "sub", "u"),
    Atomic.REVERSE_SUB: ("rsub", "rsub", "u"),
    Atomic.CLAMPED_SUB: ("csub", "csub", "u"),
    Atomic.CONDITIONAL_SUB: ("cond_sub", "cond_sub", "u"),
    Atomic.WRAP: ("wrap", "wrap", "b"),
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
PACKED_ADDS = {"f16": Atomic.PACKED_HALF_ADD, "bf16": Atomic.PACKED_BFLOAT_ADD}

for verb, ds_verb, meaning, rows in (
    ("load", "read", _load, LOADS),
    ("store", "write", _store, _STORES),
):
    for name, ds_name, width in rows:
        define(f"ds_{ds_verb}_{ds_name}", meaning, addressing=lds, width=width)
        for family, addressing in FAMILIES.items():
            define(f"{family}_{verb}_{name}", meaning, addressing=addressing, width=width)
    define(f"ds_{ds_verb}_addtid_b32", meaning, addressing=lds_by_lane, width=Width(4))
    define(f"global_{verb}_dword_addtid", meaning, addressing=global_by_lane, width=Width(4))
for family, addressing in FAMILIES.items():
    for name, _, width in LOADS:
        define(f"{family}_load_lds_{name}", _load, addressing=addressing, width=width, to_lds=True)
for family in ("flat", "global"):
    for size in (4, 8, 16):
        name = f"{family}_load_monitor_b{8 * size}"
        define(name, _load, addressing=FAMILIES[family], width=Width(size))
for op in (Op.LOAD, Op.STORE):
    define(f"global_{op}_block", _block, space=Space.GLOBAL, op=op)
    define(f"scratch_{op}_block", _block, space=Space.PRIVATE, op=op)


def _atomics(names: list[str], ds_name: str, ds_type: str, atomic: Atomic, size: int) -> None:
    define(f"ds_{ds_name}_{ds_type}", _atomic, addressing=lds, atomic=atomic, size=size)
    returning = f"ds_{ds_name}_rtn_{ds_type}"
    define(returning, _atomic, addressing=lds, atomic=atomic, size=size, returns=True)
    for family, addressing in FAMILIES.items():
        for name in names:
            define(
                f"{family}_atomic_{name}", _atomic, addressing=addressing, atomic=atomic, size=size
            )


for size in (4, 8):
    for atomic, (name, ds_name, letter) in ATOMICS.items():
        names = [name + "_x2" * (size == 8), *[f"{ds_name}_f{8 * size}"] * (letter == "f")]
        _atomics(names, ds_name, f"{letter}{8 * size}", atomic, size)
for name, atomic in PACKED_ADDS.items():
    _atomics([f"pk_add_{name}"], "pk_add", name, atomic, 4)
