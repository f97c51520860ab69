"""The accesses that only LDS has, and the loads that transpose a tile for a matrix product."""

from collections.abc import Callable

from pumice.isa.instruction import M0, Slot
from pumice.semantics.addressing import FAMILIES, Addressing, accessor, lds
from pumice.semantics.instructions.memory import ATOMICS
from pumice.semantics.operands import Operands, UnsupportedError
from pumice.semantics.registry import define, instruction
from pumice.semantics.ssa import Access, Atomic, Op, Space
from pumice.semantics.values import I32, U32, U64, Value, pack, select, unpack


def _two_addresses(wave: Operands, op: Op, size: int, stride: int) -> None:
    """Two 8-bit offsets, which count elements."""
    old = []
    for at, slot in ((0, Slot.SRC1), (8, Slot.SRC2)):
        address = wave.raw(Slot.SRC0) + wave.immediate.field(at, 8) * (size * stride)
        data = [] if op is Op.LOAD else wave.registers(slot, size // 4)
        old += accessor(wave, Space.LDS, address)(op, size, data, Atomic.SWAP)
    wave.set_registers(old)


def _from_memory(wave: Operands, atomic: Atomic, size: int) -> None:
    """The data lies in LDS too, as far away as the offset says, or the address's top bits."""
    address, is_relative = wave.raw(Slot.SRC0), wave.immediate.bit(15)
    distance = select(is_relative, address.view(I32) >> 17, wave.immediate.view(I32).field(0, 15))
    address = select(is_relative, address.field(0, 17), address)
    data = accessor(wave, Space.LDS, address + distance * 4)(Op.LOAD, size, [], Atomic.SWAP)
    accessor(wave, Space.LDS, address)(Op.ATOMIC, size, data, atomic)


for size in (4, 8):
    for suffix, stride in (("", 1), ("st64", 64)):
        for name, op in (
            ("read2{}", Op.LOAD),
            ("write2{}", Op.STORE),
            ("wrxchg2{}_rtn", Op.ATOMIC),
        ):
            name = f"ds_{name.format(suffix)}_b{8 * size}"
            define(name, _two_addresses, op=op, size=size, stride=stride)
    for atomic, (_, name, letter) in ATOMICS.items():
        if "COMPARE" not in atomic.name:
            name = f"ds_{name.replace('wrxchg', 'write')}_src2_{letter}{8 * size}"
            define(name, _from_memory, atomic=atomic, size=size)


@instruction("ds_condxchg32_rtn_b64")
def _exchange_if_marked(wave: Operands) -> None:
    """Each dword is written only if its top bit is set, and then without that bit."""
    address, old = wave.raw(Slot.SRC0) + wave.immediate & 0xFFF8, []
    for n, dword in enumerate(wave.registers(Slot.SRC1, 2)):
        cleared = dword.view(I32) >> 31
        data = [cleared, dword & cleared & 0x7FFFFFFF]
        old += accessor(wave, Space.LDS, address + 4 * n)(Op.ATOMIC, 4, data, Atomic.MASKED_OR)
    wave.set_registers(old)


def _count_lanes(wave: Operands, atomic: Atomic) -> None:
    """One update for the wave, by the number of active lanes. All get the old value."""
    first, count = wave.exec & -wave.exec, wave.exec.apply(Op.CTPOP).to(U32)
    address = wave.scalar(M0).field(0, 16) + wave.immediate
    access = Access(Space.LDS, 4, atomic=atomic)
    (old,) = wave.access(Op.ATOMIC, access, first, wave.const(0, U64), address, count)
    wave.write_raw(wave.first_lane(old))


define("ds_append", _count_lanes, atomic=Atomic.ADD)
define("ds_consume", _count_lanes, atomic=Atomic.SUB)


def _transpose(
    wave: Operands,
    addressing: Addressing,
    bits: int,
    width: int,
    source: Callable[[Value, int], Value],
) -> None:
    """A lane's nth element is one of those that lane `source` has loaded: the lane's own number
    says which. EXEC must be full."""
    if addressing is not lds and wave.wave_size == 64:
        raise UnsupportedError
    wave.require(wave.exec.eq(-1))
    dwords, count = addressing(wave)(Op.LOAD, bits // 8, [], Atomic.SWAP), bits // width
    elements = []
    for n in range(count):
        theirs = [dword.apply(Op.PERMUTE, source(wave.lane, n)) for dword in dwords]
        chosen, *others = unpack(theirs, width)
        for number, other in enumerate(others, 1):
            chosen = select((wave.lane & count - 1).eq(number), other, chosen)
        elements.append(chosen)
    wave.set_registers(pack(elements, width))


for name, addressing, bits, width, source in (
    ("ds_read_b64_tr_b16", lds, 64, 16, lambda lane, n: (lane & ~15) + 4 * n + (lane >> 2 & 3)),
    ("ds_read_b64_tr_b8", lds, 64, 8, lambda lane, n: (lane & ~15) + 2 * n + (lane >> 3 & 1)),
    ("ds_read_b64_tr_b4", lds, 64, 4, lambda lane, n: (lane & ~15) + n),
    ("ds_read_b96_tr_b6", lds, 96, 6, lambda lane, n: (lane & ~15) + n),
    ("global_load_tr_b128", FAMILIES["global"], 128, 16, lambda lane, n: (lane & ~7) + n),
    (
        "global_load_tr_b64",
        FAMILIES["global"],
        64,
        8,
        lambda lane, n: (lane & ~15) + (lane >> 1 & 4) + n % 4 + n // 4 * 8,
    ),
):
    define(name, _transpose, addressing=addressing, bits=bits, width=width, source=source)
