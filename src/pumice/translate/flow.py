"""Control flow: the code that a wave can reach from an entry point, cut into blocks.

A block is the least step in which compiled code can deoptimize and be redone by the first tier. So
besides branches it ends at whatever cannot be done twice, and at every change of EXEC.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache, cached_property, partial

from pumice.isa.decoder import LONGEST_INSTRUCTION, UNKNOWN, Decoder
from pumice.isa.encodings import VECTOR_ALU
from pumice.isa.high_registers import LOW_REGISTERS, Msbs, unpack_msbs, with_msbs
from pumice.isa.instruction import EXEC, Form, Instruction, Slot
from pumice.isa.targets import find_target
from pumice.semantics.ssa import IRREVERSIBLE, Exit, Op, Space
from pumice.semantics.state import split_mode
from pumice.translate import hoisting, lockstep
from pumice.translate.requests import Machine, Source
from pumice.translate.template import FixedMode, Template, Use, template

_LONGEST_BLOCK = 256  # LLVM's scheduler is quadratic in a block's length
_MOST_REMEMBERED = 100_000
_SIZES = tuple(range(4, LONGEST_INSTRUCTION + 1, 4))
_LONGEST_POLL = 12  # in blocks
_LOOKING = "v_cmp", "v_mov", "v_dual_mov", "v_cndmask", "v_and_", "v_mbcnt", "v_readfirst"
_NO_RETURN = {Exit.JUMP, Exit.END, Exit.TRAP, Exit.UNSUPPORTED}
_make_instruction = partial(tuple.__new__, Instruction)  # twice as quick as the class


@dataclass(slots=True)
class Block:
    index: int
    first: int  # its first instruction's number in the unit
    instructions: list[Instruction] = field(default_factory=list)
    exit: Exit = Exit.NEXT
    writes_exec: bool = False
    is_indirect: bool = False  # its instruction names a register through another
    is_coherent: bool = False  # with other workgroups: a fence, or a load or atomic that may poll
    awaits_others: bool = False  # of the workgroup's waves, before it starts
    polls: bool = False  # it heads a loop that only looks at what others write
    next: int | None = None
    target: int | None = None

    @property
    def successors(self) -> list[int]:
        return [index for index in (self.next, self.target) if index is not None]


@dataclass(slots=True)
class _Traits:
    """What control flow needs to know of a form."""

    effects: Template
    scalar_writes: list[Use]
    is_alone: bool  # in its block
    is_coherent: bool
    ends_block: bool
    falls_through: bool
    branches: bool
    is_barrier: bool
    changes_decoding: bool  # of later instructions


@cache
def _traits(machine: Machine, form: Form) -> _Traits:
    effects = template(machine, form)
    ops, exit = effects.ops, effects.exit
    # Compiled code reorders a block's loads, and cannot follow indirect registers.
    is_alone = effects.indirect or not ops.isdisjoint((Op.FENCE, Op.ATOMIC, Op.ROUTINE))
    return _Traits(
        effects,
        scalar_writes=[use for use in effects.uses if use.op is Op.WRITE_SCALAR],
        is_alone=is_alone,
        is_coherent=is_alone and _is_coherent(effects),
        ends_block=is_alone or exit is not Exit.NEXT or bool(ops & IRREVERSIBLE),
        falls_through=effects.conditional if exit is Exit.BRANCH else exit not in _NO_RETURN,
        branches=exit is Exit.BRANCH,
        is_barrier=exit is Exit.BARRIER,
        changes_decoding=not ops.isdisjoint((Op.INDEXING, Op.VGPR_MSBS)),
    )


class _Step:
    """What it needs to know of an instruction, wherever that stands."""

    def __init__(self, machine: Machine, instruction: Instruction) -> None:
        self.instruction = instruction
        self.size = instruction.size
        self.fields = instruction[1:]  # all but its offset
        self.traits = traits = _traits(machine, instruction.form)
        self.written = {use.number(instruction.operands) for use in traits.scalar_writes}
        self.writes_exec = EXEC in self.written or EXEC + 1 in self.written
        self.lds = lockstep.accesses(machine, instruction)
        self.is_plain = not (self.writes_exec or traits.ends_block or traits.changes_decoding)
        self.jump = instruction.branch_target - instruction.offset if traits.branches else 0


@dataclass(slots=True)
class _Stretch:
    """A block before it has a number. Its successors are offsets."""

    instructions: list[Instruction]
    last: _Step
    loads: set[frozenset[int]]  # of LDS
    next: int | None
    target: int | None


def _decoding_after(step: _Step, indexed: int, msbs: Msbs) -> tuple[int, Msbs]:
    effects, operands = step.traits.effects, step.instruction.operands
    for only_if_on, which in effects.annotated(Op.INDEXING, operands).items():
        indexed = which if indexed or not only_if_on else 0
    for bits in effects.annotated(Op.VGPR_MSBS, operands).values():
        msbs = unpack_msbs(bits)
    return indexed, msbs


def _in_common(first: Msbs, second: Msbs) -> Msbs:
    return tuple(a if a == b else None for a, b in zip(first, second, strict=True))


def _under_msbs(machine: Machine, step: _Step, msbs: Msbs) -> _Step:
    """The upper bits of VGPRs' numbers must not depend on the way that a wave has come, and other
    code starts with none."""
    instruction, effects = step.instruction, step.traits.effects
    used = {use.slot for use in effects.uses} | set(Slot if effects.indirect else ())
    moved = with_msbs(instruction, msbs, used)
    if not moved or effects.exit in (Exit.JUMP, Exit.CALL):
        modifiers = instruction.form.modifiers._replace(rare="vgpr_msb")
        moved = instruction._replace(form=instruction.form._replace(modifiers=modifiers))
    return _Step(machine, moved)


def _is_coherent(effects: Template) -> bool:
    returns = Op.WRITE_VECTOR in effects.ops
    return any(
        (node.op is Op.FENCE and not node.detail)
        or (node.op is Op.ATOMIC and returns and node.detail.space is not Space.LDS)
        for node in effects.nodes
    )


def _works(step: _Step) -> bool:
    form, traits = step.instruction.form, step.traits
    computes = form.encoding in VECTOR_ALU and not form.name.startswith(_LOOKING)
    return computes or Op.STORE in traits.effects.ops or traits.is_barrier


class _Steps:
    """Most instructions have been met before, byte for byte, so they are remembered that way."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._decoder = Decoder(find_target(machine.target))
        self._known: dict[bytes, _Step] = {}

    def at(self, code: bytes, offset: int) -> _Step:
        for size in _SIZES if offset >= 0 else ():
            if step := self._known.get(code[offset : offset + size]):
                return step
        step = _Step(self._machine, instruction := self._decoder.decode(code, offset))
        if len(self._known) > _MOST_REMEMBERED:
            self._known = {}
        if instruction.form is not UNKNOWN:  # which may only have been cut short
            self._known[code[offset : instruction.end]] = step
        return step


_steps = cache(_Steps)


class Unit:
    """A kernel or a function: everything reachable without an indirect jump."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.machine = source.machine
        self._starts = {source.entry}
        self._steps: dict[int, _Step] = {}
        self._msbs: dict[int, Msbs] = {}  # where they are not LOW_REGISTERS
        pending = [(source.entry, LOW_REGISTERS)]
        while pending:
            pending += self._walk(*pending.pop())
        written = set[int]().union(*(step.written for step in set(self._steps.values())))
        mode = split_mode(source.mode).items()
        self.fixed_mode: FixedMode = tuple(each for each in mode if each[0] not in written)
        self._stretches = {offset: self._stretch(offset) for offset in self._starts}
        stores = {offset: self._split_off_last(offset) for offset in self._overtaking_stores()}
        for before, store in sorted(stores.items()):
            if source.may_reorder and before != store and self._stretches[before].loads:
                self._hoist(self._stretches[before], stores.values())
        self._indices = {offset: index for index, offset in enumerate(sorted(self._stretches))}
        self.entry = self._indices[source.entry]
        self.blocks: list[Block] = []
        self.length = 0
        for offset in self._indices:
            self._add_block(self._stretches[offset])
        for offset in stores.values():
            self.blocks[self._indices[offset]].awaits_others = True
        for end in self.blocks:
            if end.target is not None and end.index - _LONGEST_POLL < end.target <= end.index:
                self.blocks[end.target].polls |= self._polls(
                    self.blocks[end.target : end.index + 1]
                )

    def template(self, instruction: Instruction) -> Template:
        return template(self.machine, instruction.form, self.fixed_mode)

    @cached_property
    def extent(self) -> range:
        """The offsets that hold its code."""
        end = max(each.end for each in (block.instructions[-1] for block in self.blocks))
        return range(max(0, min(self._starts)), min(end, len(self.source.code)))

    @property
    def return_points(self) -> list[int]:
        calls = (block for block in self.blocks if block.exit is Exit.CALL)
        return [index for block in calls for index in block.successors]

    @property
    def may_poll(self) -> bool:
        """Whether a loop keeps looking at what other workgroups write."""
        latest = -1
        for block in self.blocks:
            latest = block.index if block.is_coherent else latest
            if block.target is not None and block.target <= latest:
                return True
        return False

    def _walk(self, offset: int, msbs: Msbs) -> list[tuple[int, Msbs]]:
        """Decode straight on from `offset`, and give the branch targets that were met."""
        step_at, code = _steps(self.machine).at, self.source.code
        steps, starts = self._steps, self._starts
        targets: list[tuple[int, Msbs]] = []
        indexed = length = 0
        while True:
            if offset in steps:  # which is done again if less is now known
                starts.add(offset)
                known = self._msbs.get(offset, LOW_REGISTERS)
                if msbs == known or (msbs := _in_common(known, msbs)) == known:
                    return targets
            step = step_at(code, offset)
            if msbs != LOW_REGISTERS:
                self._msbs[offset], step = msbs, _under_msbs(self.machine, step, msbs)
            if indexed:
                step = _Step(self.machine, self._index(step.instruction, indexed))
            steps[offset], end = step, offset + step.size
            if not step.is_plain:
                if (traits := step.traits).changes_decoding:
                    indexed, msbs = _decoding_after(step, indexed, msbs)
                if traits.is_alone:
                    starts.add(offset)
                if traits.branches:
                    targets.append((offset + step.jump, msbs))
                    starts.add(offset + step.jump)
                if not traits.falls_through:
                    return targets
                if traits.ends_block or step.writes_exec:
                    starts.add(end)
            length = 1 if offset in starts else length + 1
            if length == _LONGEST_BLOCK:
                starts.add(end)
            offset = end

    def _polls(self, loop: list[Block]) -> bool:
        steps = (self._steps[each.offset] for block in loop for each in block.instructions)
        return any(block.is_coherent for block in loop) and not any(map(_works, steps))

    def _index(self, instruction: Instruction, indexed: int) -> Instruction:
        """Mark an instruction under s_set_gpr_idx_on, which is followed in straight code only."""
        modifiers = instruction.form.modifiers
        if instruction.form.encoding in VECTOR_ALU:
            modifiers = modifiers._replace(indexed=indexed)
        elif template(self.machine, instruction.form).exit not in (Exit.NEXT, Exit.END):
            modifiers = modifiers._replace(rare="gpr_idx")
        return instruction._replace(form=instruction.form._replace(modifiers=modifiers))

    def _stretch(self, offset: int) -> _Stretch:
        steps, starts = self._steps, self._starts
        instructions: list[Instruction] = []
        loads: set[frozenset[int]] = set()
        while True:
            step = steps[offset]
            instructions.append(_make_instruction((offset, *step.fields)))
            if step.lds.loads:
                loads |= step.lds.loads
            offset += step.size
            if offset in starts or not step.traits.falls_through:
                break
        onward = offset if step.traits.falls_through else None
        target = offset - step.size + step.jump if step.traits.branches else None
        return _Stretch(instructions, step, loads, onward, target)

    def _overtaking_stores(self) -> set[int]:
        """The stretches that end with one. Waves that meet at no barrier do not share LDS."""
        barriers = {n for n, each in self._stretches.items() if each.last.traits.is_barrier}
        if not barriers:
            return set()
        summaries = {
            offset: lockstep.Summary(
                [to for to in (each.next, each.target) if to is not None],
                each.loads,
                each.last.lds.stores,
                offset in barriers,
            )
            for offset, each in self._stretches.items()
        }
        return lockstep.overtaking_stores(summaries, self.source.entry)

    def _split_off_last(self, start: int) -> int:
        """Give a stretch's last instruction one of its own. Gives its offset."""
        offset = self._stretches[start].instructions[-1].offset
        self._starts.add(offset)
        self._stretches |= {each: self._stretch(each) for each in (start, offset)}
        return offset

    def _hoist(self, before: _Stretch, pauses: Collection[int]) -> None:
        """From the straight code that follows. Each stretch keeps its last instruction."""
        joins = {self.source.entry, *(each.target for each in self._stretches.values())}
        later, offset = list[_Stretch](), before.next
        while offset is not None and offset not in joins and not (later and offset in pauses):
            later.append(stretch := self._stretches[offset])
            traits = stretch.last.traits
            if traits.is_alone or stretch.last.writes_exec or traits.effects.exit is not Exit.NEXT:
                break
            offset = stretch.next
        straight = (
            (x, x is not each.instructions[-1]) for each in later for x in each.instructions
        )
        moved = hoisting.independent(straight, self.template)
        before.instructions += moved
        offsets = {each.offset for each in moved}
        for stretch in later:
            stretch.instructions = [x for x in stretch.instructions if x.offset not in offsets]

    def _add_block(self, stretch: _Stretch) -> None:
        traits = stretch.last.traits
        block = Block(len(self.blocks), self.length, stretch.instructions, traits.effects.exit)
        block.writes_exec = stretch.last.writes_exec
        block.is_indirect = traits.effects.indirect
        block.is_coherent = traits.is_coherent
        block.next = None if stretch.next is None else self._indices[stretch.next]
        block.target = None if stretch.target is None else self._indices[stretch.target]
        self.blocks.append(block)
        self.length += len(block.instructions)
