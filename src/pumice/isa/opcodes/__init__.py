"""The opcode tables, which scripts/opcode_tables.py derives from LLVM's disassembler.

A line is `encoding number name [trait]`. The traits:
    literal  a literal always follows
    carry    the VOP3B layout, with a lane mask as a second result
    scalar   the destination field names an SGPR
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from pumice.isa.encodings import Encoding


class Opcode(NamedTuple):
    name: str
    trait: str = ""


@cache
def opcode_table(target: str) -> dict[tuple[Encoding, int], Opcode]:
    lines = (Path(__file__).parent / f"{target}.txt").read_text().splitlines()
    rows = (line.split() for line in lines if not line.startswith("#"))
    return {(Encoding(row[0]), int(row[1])): Opcode(*row[2:]) for row in rows}
