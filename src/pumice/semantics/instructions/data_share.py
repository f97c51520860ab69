"""The accesses that only LDS has, copies to and from it, and the loads that transpose a tile."""

from collections.abc import Callable

from pumice.isa.instruction import M0, TENSOR_GROUPS, Kind, Slot
from pumice.semantics.addressing import FAMILIES, Addressing, accessor, global_address, lds
from pumice.semantics.instructions.memory import ATOMICS
from pumice.semantics.operands import Operands, UnsupportedError
from pumice.semantics.registry import define, instruction
from pumice.semantics.ssa import Access, Atomic, Op, Space, Type, WaitCounter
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


@instruction("ds_atomic_barrier_arrive_rtn_b64")
def _arrive(wave: Operands) -> None:
    wave.set_registers(lds(wave)(Op.ATOMIC, 8, wave.registers(Slot.SRC1, 2), Atomic.ARRIVE))


@instruction("ds_atomic_async_barrier_arrive_b64")
def _arrive_after_copies(wave: Operands) -> None:
    """It follows the wave's copies, so whoever sees it can count on them as on a wait."""
    wave.make(Op.WAIT, Type.VOID, wave.const(0), detail=WaitCounter.ASYNC)
    lds(wave)(Op.ATOMIC, 8, [wave.const(1), wave.const(0)], Atomic.ARRIVE)


def _copy(wave: Operands, size: int, to_lds: bool) -> None:
    """Each lane has an address in both, and the offset adds to both. A lane whose place is beyond
    any LDS loads nothing, which is how Triton masks it."""
    place = wave.raw(Slot.DST if to_lds else Slot.SRC1) + wave.immediate
    mask = wave.ballot(place < wave.target.lds_size) if to_lds else wave.exec
    offset, base = global_address(wave, size)
    in_memory = Access(Space.GLOBAL, size), mask, base, offset
    in_lds = Access(Space.LDS, size), mask, wave.const(0, U64), place
    source, destination = (in_memory, in_lds) if to_lds else (in_lds, in_memory)
    wave.access(Op.STORE, *destination, *wave.access(Op.LOAD, *source))


def _copy_tensor(wave: Operands, to_lds: bool) -> None:
    """`native/wave/routines/tensors.c` reads the descriptor. A group that is left out is zeros."""
    words = [
        wave.const(0) if wave.form.kinds[slot] is Kind.NONE else wave.scalar(wave.operand(slot) + n)
        for slot, count in zip(TENSOR_GROUPS, (4, 8, 4, 4), strict=True)
        for n in range(count)
    ]
    wave.routine("tensor_load" if to_lds else "tensor_store", *words)


for size in (1, 4, 8, 16):
    define(f"global_load_async_to_lds_b{8 * size}", _copy, size=size, to_lds=True)
    define(f"global_store_async_from_lds_b{8 * size}", _copy, size=size, to_lds=False)
define("tensor_load_to_lds", _copy_tensor, to_lds=True)
define("tensor_store_from_lds", _copy_tensor, to_lds=False)


def _transpose(
    wave: Operands,
    addressing: Addressing,
    bits: int,
    width: int,
    source: Callable[[Value, int], Value],
) -> None:
    """A lane's nth element is one of those that lane `source` has loaded: the lane's own number
    says which. EXEC must be full, or empty."""
    if addressing is not lds and wave.wave_size == 64:
        raise UnsupportedError
    wave.require(wave.exec.eq(-1) | wave.exec.eq(0))
    dwords, count = addressing(wave)(Op.LOAD, bits // 8, [], Atomic.SWAP), bits // width
    elements = []
    for n in range(count):
        theirs = [dword.apply(Op.PERMUTE, source(wave.lane, n)) for dword in dwords]
        chosen, *others = unpack(theirs, width)
        for number, other in enumerate(others, 1):
            chosen = select((wave.lane & count - 1).eq(number), other, chosen)
        elements.append(chosen)
    wave.set_registers(pack(elements, width))


# The names, then the bits of a lane and of an element.
_TRANSPOSES: dict[tuple[str, int, int], Callable[[Value, int], Value]] = {
    ("ds_read_b64_tr_b16", 64, 16): lambda lane, n: (lane & ~15) + 4 * n + (lane >> 2 & 3),
    ("ds_read_b64_tr_b8", 64, 8): lambda lane, n: (lane & ~15) + 2 * n + (lane >> 3 & 1),
    ("ds_read_b64_tr_b4", 64, 4): lambda lane, n: (lane & ~15) + n,
    ("ds_read_b96_tr_b6", 96, 6): lambda lane, n: (lane & ~15) + n,
    ("global_load_tr_b128 global_load_tr16_b128 ds_read_tr16_b128", 128, 16): (
        lambda lane, n: (lane & ~7) + n
    ),
    ("global_load_tr_b64 global_load_tr8_b64 ds_read_tr8_b64", 64, 8): (
        lambda lane, n: (lane & ~15) + (lane >> 1 & 4) + n % 4 + n // 4 * 8
    ),
    ("global_load_tr6_b96 ds_read_tr6_b96", 96, 6): (
        lambda lane, n: (lane >> 2 & 4) + n % 4 + n // 4 * 8
    ),
    ("global_load_tr4_b64 ds_read_tr4_b64", 64, 4): (
        lambda lane, n: (lane >> 1 & 8) + n % 8 + n // 8 * 16
    ),
}
for (names, bits, width), source in _TRANSPOSES.items():
    for name in names.split():
        addressing = lds if name.startswith("ds_") else FAMILIES["global"]
        define(name, _transpose, addressing=addressing, bits=bits, width=width, source=source)
