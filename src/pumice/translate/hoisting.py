"""Arithmetic that can go ahead of a wave's pause at a store to LDS (`lockstep.py`).

Compilers put a tile's loads first, then the stores of the next tile, and the arithmetic last. All
that was loaded would have to be saved for the pause.
"""

from collections.abc import Callable, Iterable

from pumice.isa.encodings import VECTOR_ALU
from pumice.isa.instruction import Instruction
from pumice.semantics.ssa import Op
from pumice.translate.template import Template

_FEWEST = 16  # that are worth it
_WRITES = {Op.WRITE_SCALAR, Op.WRITE_VECTOR}
_OF_VECTORS = {Op.READ_VECTOR, Op.WRITE_VECTOR}
_NOT_PURE = {Op.LOAD, Op.STORE, Op.REQUIRE}


def independent(
    instructions: Iterable[tuple[Instruction, bool]], template: Callable[[Instruction], Template]
) -> list[Instruction]:
    """Those of some straight code that may come before all the others. Each comes with whether it
    is allowed to move."""
    found, touched, written = [], set[tuple[bool, int]](), set[tuple[bool, int]]()
    for instruction, may_move in instructions:
        meaning = template(instruction)
        uses = {
            (use.op in _WRITES, (use.op in _OF_VECTORS, use.number(instruction.operands)))
            for use in meaning.uses
        }
        is_pure = instruction.form.encoding in VECTOR_ALU and meaning.ops.isdisjoint(_NOT_PURE)
        clashes = any(register in (touched if writes else written) for writes, register in uses)
        if may_move and is_pure and not clashes:
            found.append(instruction)
        else:
            touched |= {register for _, register in uses}
            written |= {register for writes, register in uses if writes}
    return found if len(found) >= _FEWEST else []
