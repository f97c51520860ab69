"""Control flow: the code that a wave can reach from an entry point, cut into blocks.

A block is the least step in which compiled code can deoptimize and be redone by the first tier. So
besides branches it ends at whatever cannot be done twice, and at every change of EXEC.
"""

from dataclasses import dataclass, field
from functools import cache, cached_property

from pumice.isa.decoder import LONGEST_INSTRUCTION, UNKNOWN, Decoder
from pumice.isa.encodings import VECTOR_ALU
from pumice.isa.high_registers import LOW_REGISTERS, Msbs, unpack_msbs, with_msbs
from pumice.isa.instruction import EXEC, Instruction, Slot
from pumice.isa.targets import find_target
from pumice.semantics.ssa import IRREVERSIBLE, Exit, Op, Space
from pumice.semantics.state import split_mode
from pumice.translate import lockstep
from pumice.translate.requests import Machine, Source
from pumice.translate.template import FixedMode, Template, template

_LONGEST_BLOCK = 256  # LLVM's scheduler is quadratic in a block's length
_MOST_REMEMBERED = 100_000
_SIZES = tuple(range(4, LONGEST_INSTRUCTION + 1, 4))
_LONGEST_POLL = 12  # in blocks
_LOOKING = "v_cmp", "v_mov", "v_dual_mov", "v_cndmask", "v_and_", "v_mbcnt", "v_readfirst"
_NO_RETURN = {Exit.JUMP, Exit.END, Exit.TRAP, Exit.UNSUPPORTED}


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
class _Step:
    """What control flow needs to know of an instruction, wherever it stands."""

    instruction: Instruction
    effects: Template
    written: frozenset[int]  # scalar registers
    writes_exec: bool
    is_alone: bool  # in its block
    ends_block: bool
    falls_through: bool
    lds: lockstep.Accesses
    is_plain: bool  # it matters neither to the blocks nor to how later ones are decoded


def _step(machine: Machine, instruction: Instruction) -> _Step:
    effects = template(machine, instruction.form)
    uses = (use for use in effects.uses if use.op is Op.WRITE_SCALAR)
    written = frozenset(use.number(instruction.operands) for use in uses)
    writes_exec = EXEC in written or EXEC + 1 in written
    # Compiled code reorders a block's loads, and cannot follow indirect registers.
    alone = effects.indirect or not effects.ops.isdisjoint((Op.FENCE, Op.ATOMIC, Op.ROUTINE))
    ends = alone or writes_exec or effects.exit is not Exit.NEXT or bool(effects.ops & IRREVERSIBLE)
    goes_on = effects.conditional if effects.exit is Exit.BRANCH else effects.exit not in _NO_RETURN
    lds = lockstep.accesses(machine, instruction)
    plain = not ends and effects.ops.isdisjoint((Op.INDEXING, Op.VGPR_MSBS))
    return _Step(instruction, effects, written, writes_exec, alone, ends, goes_on, lds, plain)


def _under_msbs(machine: Machine, step: _Step, msbs: Msbs) -> _Step:
    """The upper bits of VGPRs' numbers must not depend on the way that a wave has come, and other
    code starts with none."""
    instruction, effects = step.instruction, step.effects
    used = {use.slot for use in effects.uses} | set(Slot if effects.indirect else ())
    moved = with_msbs(instruction, msbs, used)
    if not moved or effects.exit in (Exit.JUMP, Exit.CALL):
        modifiers = instruction.form.modifiers._replace(rare="vgpr_msb")
        moved = instruction._replace(form=instruction.form._replace(modifiers=modifiers))
    return _step(machine, moved)


def _is_coherent(effects: Template) -> bool:
    returns = Op.WRITE_VECTOR in effects.ops
    return any(
        (node.op is Op.FENCE and not node.detail)
        or (node.op is Op.ATOMIC and returns and node.detail.space is not Space.LDS)
        for node in effects.nodes
    )


def _works(step: _Step) -> bool:
    form = step.instruction.form
    computes = form.encoding in VECTOR_ALU and not form.name.startswith(_LOOKING)
    return computes or Op.STORE in step.effects.ops or step.effects.exit is Exit.BARRIER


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
        step = _step(self._machine, instruction := self._decoder.decode(code, offset))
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
        self._instructions: dict[int, Instruction] = {}
        self._starts = {source.entry}
        self._written: set[int] = set()
        self._steps: dict[int, _Step] = {}
        self._msbs: dict[int, Msbs] = {}  # where they are not LOW_REGISTERS
        pending = [(source.entry, LOW_REGISTERS)]
        while pending:
            pending += self._walk(*pending.pop())
        mode = split_mode(source.mode).items()
        self.fixed_mode: FixedMode = tuple(each for each in mode if each[0] not in self._written)
        self._cut_all()
        if stores := self._overtaking_stores():
            self._starts |= stores
            self._cut_all()
            for offset in stores:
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
        return range(max(0, min(self._instructions)), min(end, len(self.source.code)))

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
        steps, code = _steps(self.machine), self.source.code
        targets: list[tuple[int, Msbs]] = []
        indexed = length = 0
        while True:
            if offset in self._steps:  # which is done again if less is now known
                self._starts.add(offset)
                known = self._msbs.get(offset, LOW_REGISTERS)
                msbs = tuple(a if a == b else None for a, b in zip(known, msbs, strict=True))
                if msbs == known:
                    return targets
            step = steps.at(code, offset)
            if msbs != LOW_REGISTERS:
                self._msbs[offset], step = msbs, _under_msbs(self.machine, step, msbs)
            if indexed:
                step = _step(self.machine, self._index(step.instruction, indexed))
            _, size, form, operands = step.instruction
            self._steps[offset] = step
            self._instructions[offset] = instruction = Instruction(offset, size, form, operands)
            self._written |= step.written
            if not step.is_plain:
                if Op.INDEXING in step.effects.ops:
                    ((only_if_on, which),) = step.effects.annotated(Op.INDEXING, operands).items()
                    indexed = which if indexed or not only_if_on else 0
                if Op.VGPR_MSBS in step.effects.ops:
                    msbs = unpack_msbs(step.effects.annotated(Op.VGPR_MSBS, operands)[None])
                if step.is_alone:
                    self._starts.add(offset)
                if step.effects.exit is Exit.BRANCH:
                    targets.append((instruction.branch_target, msbs))
                    self._starts.add(instruction.branch_target)
                if not step.falls_through:
                    return targets
            length = 1 if offset in self._starts else length + 1
            offset += size
            if step.ends_block or length == _LONGEST_BLOCK:
                self._starts.add(offset)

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

    def _overtaking_stores(self) -> set[int]:
        """Their offsets. Waves that never meet at a barrier do not share what is in LDS."""
        if not any(block.exit is Exit.BARRIER for block in self.blocks):
            return set()
        summaries = [
            lockstep.Summary(
                block.successors,
                loads={
                    load for i in block.instructions for load in self._steps[i.offset].lds.loads
                },
                stores=self._steps[block.instructions[-1].offset].lds.stores,
                ends_at_barrier=block.exit is Exit.BARRIER,
            )
            for block in self.blocks
        ]
        found = lockstep.overtaking_stores(summaries, self.entry)
        return {self.blocks[index].instructions[-1].offset for index in found}

    def _cut_all(self) -> None:
        self._indices = {offset: index for index, offset in enumerate(sorted(self._starts))}
        self.entry = self._indices[self.source.entry]
        self.blocks: list[Block] = []
        self.length = 0
        for offset in self._indices:
            self.blocks.append(self._cut(offset))
            self.length += len(self.blocks[-1].instructions)

    def _cut(self, offset: int) -> Block:
        block = Block(len(self.blocks), self.length)
        while True:
            last, step = self._instructions[offset], self._steps[offset]
            block.instructions.append(last)
            offset += last.size
            if offset in self._starts or not step.falls_through:
                break
        block.exit = step.effects.exit
        block.writes_exec = step.writes_exec
        block.is_indirect = step.effects.indirect
        block.is_coherent = step.is_alone and _is_coherent(step.effects)
        block.next = self._indices[offset] if step.falls_through else None
        block.target = self._indices[last.branch_target] if block.exit is Exit.BRANCH else None
        return block
