"""Probes: instructions of the checker's own, which `translate/checks/` puts among a unit's.

They keep their state in scalar registers that follow the ISA's, so compiled code folds most of them
away. A probe has the place of the instruction that it is about. Some share that one's form too, and
so know its address or its source lanes.
"""

from collections.abc import Callable, Iterator

from pumice.isa.decoder import UNKNOWN
from pumice.isa.instruction import VECTOR_REGISTERS, Form, Instruction, Slot
from pumice.isa.targets import Target
from pumice.native import abi
from pumice.semantics import meaning
from pumice.semantics.addressing import BufferDescriptor, BufferPlace
from pumice.semantics.operands import Operands
from pumice.semantics.ssa import (
    ACCESSES,
    Access,
    Node,
    Note,
    Op,
    Space,
    Type,
    Watch,
    needed_by,
)
from pumice.semantics.state import SHARED_APERTURE
from pumice.semantics.values import I32, U32, U64, Value, pair, select

V0, LARGEST_TUPLE = abi.FIRST_VGPR, 32
# For each register, by its number as an operand, the lanes that have not been written.
UNWRITTEN = abi.PROBES
FLAGGED = UNWRITTEN + 2 * (V0 + VECTOR_REGISTERS)  # lanes, from one probe to the next
FREE_REGISTERS = range(FLAGGED + 2, abi.SCALAR_FILE)
ENDLESS = 0x7FFFFFFE  # the size that Triton gives every buffer

_PREFIX = "probe "
_SPARE_SLOTS = Slot.SDST, Slot.SRC2  # on which no address and no source lane depends
_PROBES: dict[str, Callable[..., None]] = {}


def _probe(function: Callable[..., None]) -> Callable[..., Instruction]:
    """Gives what makes the probe, from an instruction and the probe's operands."""
    _PROBES[function.__name__] = function
    form = UNKNOWN._replace(name=_PREFIX + function.__name__)

    def make(about: Instruction, *operands: int) -> Instruction:
        padded = (*(each & 0xFFFFFFFF for each in operands), *[0] * (len(Slot) - len(operands)))
        return about._replace(form=form, operands=padded)

    return make


def _derived_probe(function: Callable[..., None]) -> Callable[..., Instruction]:
    """Its function also takes the instruction's own nodes."""
    _PROBES[function.__name__] = function

    def make(about: Instruction, *spare: int) -> Instruction:
        operands = list(about.operands)
        for slot, value in zip(_SPARE_SLOTS, spare, strict=False):
            operands[slot] = value
        name = f"{_PREFIX}{function.__name__} {about.form.name}"
        return about._replace(form=about.form._replace(name=name), operands=tuple(operands))

    return make


def is_probe(form: Form) -> bool:
    return form.name.startswith(_PREFIX)


def probe_meaning(target: Target, wave_size: int, form: Form) -> list[Node]:
    kind, _, original = form.name.removeprefix(_PREFIX).partition(" ")
    wave, function = Operands(target, wave_size, form), _PROBES[kind]
    count = function.__code__.co_argcount - 1
    if original:
        nodes = meaning(target, wave_size, form._replace(name=original))
        function(wave, nodes, *map(wave.operand, _SPARE_SLOTS[: count - 1]))
    else:
        function(wave, *map(wave.operand, list(Slot)[:count]))
    return wave.finish()


def _copy(wave: Operands, node: Node) -> Value:
    graph = wave.const(0).graph
    needed = needed_by([node])
    return Value(graph, graph.copy(needed)[needed.index(node)])


def _lanes(wave: Operands, register: Value | int) -> Value:
    return wave.scalar(register, wave.wave_size)


def _note(wave: Operands, op: Op, note: Note, lanes: Value, *details: Value | int) -> None:
    a, b = (wave.const(0).like(each) for each in (*details, 0, 0)[:2])
    wave.make(op, Type.I32, lanes, a, b, detail=note)


def _active_or_all(wave: Operands, wants_all: Value) -> Value:
    return select(wants_all.ne(0), -1, wave.exec)


@_probe
def assign(wave: Operands, register: Value, value: Value) -> None:
    wave.set_scalar(register, value)


@_probe
def add(wave: Operands, register: Value, amount: Value) -> None:
    wave.set_scalar(register, wave.scalar(register) + amount)


# A queue of accesses has two registers: how many were issued, and how many may be outstanding.
# An access's ticket is its number in the queue, followed by the lanes that it loads.


@_probe
def issue(wave: Operands, queue: Value, depth: Value) -> None:
    wave.set_scalar(queue, wave.scalar(queue) + 1)
    wave.set_scalar(queue + 1, (wave.scalar(queue + 1) + 1).min(depth))


@_probe
def wait(wave: Operands, queue: Value, count: Value) -> None:
    wave.set_scalar(queue + 1, wave.scalar(queue + 1).min(count))


@_probe
def take_ticket(wave: Operands, ticket: Value, queue: Value, is_scalar: Value) -> None:
    wave.set_scalar(ticket, wave.scalar(queue))
    wave.set_scalar(ticket + 1, _active_or_all(wave, is_scalar))


@_derived_probe
def narrow_ticket(wave: Operands, nodes: list[Node], ticket: Value, wants_lds: Value) -> None:
    """Each lane of a flat access takes one of its two queues."""
    access = next(node for node in nodes if node.op in ACCESSES)
    base, low, high = (_copy(wave, arg) for arg in access.args[1:4])
    is_in_lds = (base + pair(low, high)).high.eq(SHARED_APERTURE >> 32)
    wave.set_scalar(ticket + 1, wave.ballot(is_in_lds ^ wants_lds.eq(0)))


@_probe
def touch(
    wave: Operands, ticket: Value, queue: Value, wants_all: Value, distance: Value, use: Value
) -> None:
    """`use` is twice the register, plus one if it is only written. One report for each load."""
    is_pending = wave.scalar(queue) - wave.scalar(ticket) < wave.scalar(queue + 1)
    loading = _lanes(wave, ticket + 1)
    early = select(is_pending, loading & _active_or_all(wave, wants_all), 0)
    _note(wave, Op.REPORT, Note.EARLY, early, distance, use)
    wave.set_scalar(ticket + 1, select(early.eq(0), loading, 0))


@_derived_probe
def reach_lds(wave: Operands, nodes: list[Node], queue: Value, may_be_late: Value) -> None:
    """Its data is a `struct flight_label`."""
    ops = {node.op for node in nodes}
    is_copy = Op.ROUTINE in ops or ops >= {Op.LOAD, Op.STORE}
    common = queue << 16 | may_be_late << 15 | is_copy << 14
    for node in nodes:
        if node.op is Op.ROUTINE:
            loads = wave.const(node.detail == "tensor_load")
            descriptor = (_copy(wave, arg) for arg in node.args)
            label = common | loads << 13
            wave.routine("tensor_announce", *descriptor, wave.scalar(queue), label, loads)
        elif node.op in ACCESSES and node.detail.space in (Space.LDS, Space.FLAT):
            label = common | (node.op is not Op.LOAD) << 13 | (node.op is Op.ATOMIC) << 12
            access = Access(node.detail.space, 8, watch=int(Watch.STORE | Watch.IN_FLIGHT))
            address = (_copy(wave, arg) for arg in node.args[:4])
            data = wave.scalar(queue), label | node.detail.size
            wave.make(Op.STORE, Type.VOID, *address, *data, detail=access)


@_probe
def land(wave: Operands, queue: Value) -> None:
    done = wave.scalar(queue) - wave.scalar(queue + 1)
    _note(wave, Op.REPORT, Note.LANDED, wave.const(1, wave.mask_format), queue, done)


# A clock counts wait states, as far as the start of the block.


@_probe
def stamp(wave: Operands, register: Value, clock: Value, ahead: Value) -> None:
    wave.set_scalar(register, wave.scalar(clock) + ahead)


@_probe
def follow(
    wave: Operands,
    register: Value,
    clock: Value,
    ahead: Value,
    needed: Value,
    distance: Value,
    counts_states: Value,
) -> None:
    elapsed = wave.scalar(clock) + ahead - wave.scalar(register)
    lanes = select(elapsed < needed, select(wave.exec.eq(0), 1, wave.exec), 0)
    _note(wave, Op.REPORT, Note.HAZARD, lanes, distance, (needed - elapsed) * counts_states)


@_probe
def mark_unwritten(wave: Operands, lanes: Value, is_unwritten: Value) -> None:
    wave.set_scalar(lanes, select(is_unwritten.ne(0), wave.exec, 0))


@_probe
def write(wave: Operands, lanes: Value, is_scalar: Value) -> None:
    wave.set_scalar(lanes, _lanes(wave, lanes) & ~_active_or_all(wave, is_scalar))


@_probe
def copy(wave: Operands, lanes: Value, source: Value, to_scalar: Value, is_scalar: Value) -> None:
    """Compilers copy what they know to be unwritten, which need not taint the wave."""
    written, unwritten = _active_or_all(wave, to_scalar), _lanes(wave, source)
    unwritten = select(is_scalar.ne(0) & unwritten.ne(0), -1, unwritten)
    wave.set_scalar(lanes, _lanes(wave, lanes) & ~written | unwritten & written)


@_probe
def read(wave: Operands, lanes: Value, is_scalar: Value, register: Value) -> None:
    """From here on, the register's shadow knows of those lanes."""
    unwritten, wanted = _lanes(wave, lanes), _active_or_all(wave, is_scalar)
    _note(wave, Op.TAINT, Note.UNWRITTEN, unwritten & wanted, register, -1)
    wave.set_scalar(lanes, unwritten & ~wanted)


def _indexed(wave: Operands, nodes: list[Node], op: Op) -> Iterator[tuple[Value, Value]]:
    """The registers that are named by way of M0, each with its index."""
    for node in nodes:
        parts = needed_by(node.args[:1]) if node.op is op else []
        if any(each.op is Op.READ_SCALAR for each in parts):
            first = next(each for each in parts if each.op is Op.OPERAND)
            number = _copy(wave, node.args[0])
            yield number + V0, number - _copy(wave, first)


@_derived_probe
def index(wave: Operands, nodes: list[Node], minds_unwritten: Value) -> None:
    for op in (Op.READ_VECTOR, Op.WRITE_VECTOR):
        for register, element in _indexed(wave, nodes, op):
            home = register * 2 + UNWRITTEN
            unwritten = _lanes(wave, home)
            if op is Op.WRITE_VECTOR:
                _note(wave, Op.REPORT, Note.INDEXED_WRITE, wave.exec, 0, element)
            else:
                is_known = minds_unwritten.ne(0) & (element < LARGEST_TUPLE)
                lanes = select(is_known, unwritten & wave.exec, 0)
                _note(wave, Op.TAINT, Note.UNWRITTEN, lanes, register, -1)
            wave.set_scalar(home, unwritten & ~wave.exec)


@_derived_probe
def after_index(wave: Operands, nodes: list[Node], result: Value) -> None:
    """A compiler may read any element ahead of the test that guards it, so only a use counts."""
    for _, element in _indexed(wave, nodes, Op.READ_VECTOR):
        _note(wave, Op.TAINT, Note.INDEXED_READ, wave.exec, result, element)


@_derived_probe
def shuffle(wave: Operands, nodes: list[Node]) -> None:
    source = _copy(wave, next(node for node in nodes if node.op is Op.PERMUTE).args[1])
    wave.set_scalar(FLAGGED, select(wave.exec.eq(-1), 0, wave.ballot(~wave.exec.bit(source))))


@_derived_probe
def read_lane(wave: Operands, nodes: list[Node]) -> None:
    source = _copy(wave, next(node for node in nodes if node.op is Op.READ_LANE).args[1])
    wave.set_scalar(FLAGGED, select(wave.exec.eq(-1) | wave.exec.bit(source), 0, wave.exec))


@_probe
def after_shuffle(wave: Operands, result: Value) -> None:
    _note(wave, Op.TAINT, Note.INACTIVE_LANE, _lanes(wave, FLAGGED), result, -1)


@_probe
def keep_upper_half(wave: Operands, kept: Value, mask: Value, place: Value) -> None:
    wave.set_scalar(kept, wave.scalar(mask + 1))
    wave.set_scalar(kept + 1, place)


@_probe
def after_cut(
    wave: Operands, kept: Value, result: Value, is_scc: Value, half: Value, spares_lower: Value
) -> None:
    """If the result is a mask again, `half` is 1 or 2, and only its active lanes are wrong."""
    active = (wave.exec.to(U64) >> (half - 1) * 32).to(U32)
    bits = select(half.ne(0), active, select(is_scc.ne(0), 1, -1))
    lanes = select(spares_lower.ne(0), wave.exec >> 32 << 32, wave.exec)
    lanes = select(wave.scalar(kept).ne(0), lanes, 0)
    _note(wave, Op.TAINT, Note.CUT_MASK, lanes, wave.scalar(kept + 1) << 8 | result, bits)


@_probe
def after_choice(wave: Operands, vgpr: Value, bits: Value) -> None:
    chosen = wave.ballot(wave.vector(vgpr).eq(bits))
    _note(wave, Op.TAINT, Note.NOT_FINITE, chosen, vgpr + V0, -1)


@_derived_probe
def underrun(wave: Operands, nodes: list[Node]) -> None:
    """Lanes that are masked off have an offset of 2**31, and so are far from those that count."""
    descriptor = BufferDescriptor(wave)
    place = BufferPlace(wave, descriptor)
    lanes = wave.ballot(descriptor.records.eq(ENDLESS) & (place.in_record >= 3 << 30))
    first = lanes.apply(Op.CTTZ).to(U32) & wave.wave_size - 1
    address = place.base + place.in_record.apply(Op.READ_LANE, first).view(I32).to(U64)
    access = next(n for n in nodes if n.op in ACCESSES and n.detail.space is Space.GLOBAL)
    how = Watch.LOAD * (access.op is not Op.STORE) | Watch.STORE * (access.op is not Op.LOAD)
    upper = address.high & 0xFFFF | (access.detail.size << 16 | int(how) << 24)
    _note(wave, Op.REPORT, Note.UNDERRUN, lanes, address.low, upper)
