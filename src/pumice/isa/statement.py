"""One instruction on its way to assembly text: its operands first, then its modifiers."""

from pumice.isa import notation
from pumice.isa.instruction import Instruction, Kind, Slot
from pumice.isa.opcodes import Opcode
from pumice.isa.targets import Target


class Statement:
    def __init__(self, target: Target, instruction: Instruction, opcode: Opcode, word: int) -> None:
        self.target = target
        self.generation = target.generation
        self.name = instruction.form.name
        self.encoding = instruction.form.encoding
        self.modifiers = instruction.form.modifiers
        self.kinds = instruction.form.kinds
        self.numbers = instruction.operands
        self.widths = dict(opcode.operands)  # in assembly order
        self.word = word  # for the hints that have no meaning, and so are not decoded
        self.suffix = ""
        self.operands: list[str] = []
        self.flags: list[str] = []

    def operand(self, slot: Slot, bits: int | None = None) -> str:
        width = bits or self.widths.get(slot, 32)
        if self.kinds[slot] is Kind.LITERAL64:
            return f"lit64({self.numbers[Slot.BASE] << 32 | self.numbers[slot]:#x})"
        return notation.operand(self.generation, self.kinds[slot], self.numbers[slot], width)

    def has(self, slot: Slot) -> bool:
        return self.kinds[slot] is not Kind.NONE

    def flag(self, text: str, is_set: object = True) -> None:
        if is_set:
            self.flags.append(text)

    def __str__(self) -> str:
        operands = ", ".join(filter(None, self.operands))
        return " ".join(filter(None, (self.name + self.suffix, operands, *self.flags)))
