"""The opcode tables, which scripts/opcode_tables.py derives from LLVM's disassembler.

A generation has one file. A line is `encoding number name operands [trait] [@targets]`, where the
operands are `slot/bits` in assembly order, and no list of targets means all. The traits:
    literal    a literal always follows
    literal64  likewise, of two dwords
    carry      the VOP3B layout, with a lane mask as a second result
    scalar     the destination field names an SGPR
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from pumice.isa.encodings import Encoding
from pumice.isa.instruction import Slot
from pumice.isa.targets import find_target


class Opcode(NamedTuple):
    name: str
    signature: str
    trait: str = ""

    @property
    def operands(self) -> tuple[tuple[Slot, int], ...]:
        """The register operands with their bits, at the default wave size. Only from gfx11 on,
        where it is half a register, does one have 16."""
        return _operands(self.signature)


@cache
def _operands(signature: str) -> tuple[tuple[Slot, int], ...]:
    pairs = (each.split("/") for each in signature.split(",") if each != "-")
    return tuple((Slot[slot.upper()], int(bits)) for slot, bits in pairs)


@cache
def opcode_table(target: str) -> dict[tuple[Encoding, int], Opcode]:
    path = Path(__file__).with_name(f"gfx{find_target(target).generation.value}.txt")
    table = {}
    for line in path.read_text().splitlines()[1:]:
        row, _, targets = line.partition("@")
        if not targets or target.removeprefix("gfx") in targets.split(","):
            encoding, number, *rest = row.split()
            table[Encoding(encoding), int(number)] = Opcode(*rest)
    return table
