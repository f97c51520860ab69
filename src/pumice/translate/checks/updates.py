"""Whether a store writes back a load's value with something added, so that two lose an update."""

import re

from pumice.isa.decoder import Decoder
from pumice.isa.instruction import EXEC, Slot
from pumice.isa.targets import find_target
from pumice.semantics.ssa import Exit, Op
from pumice.translate.requests import Machine
from pumice.translate.template import template

_ACCUMULATES = re.compile(r"_(add|sub|mul|fma|mac|mad|xor|lshl|lshr)")  # unlike max or `or`
_READS = {Op.WRITE_SCALAR: Op.READ_SCALAR, Op.WRITE_VECTOR: Op.READ_VECTOR}
_LOADED, _CHANGED = 1, 2


def accumulates(machine: Machine, code: bytes, store: int) -> bool:
    """The code starts with the load, and is followed straight on to the store's offset."""
    decoder, offset = Decoder(find_target(machine.target)), 0
    states: dict[tuple[Op, int], int] = {}
    while offset < store:
        instruction = decoder.decode(code, offset)
        meaning = template(machine, instruction.form)
        if meaning.exit is Exit.BARRIER:  # it has waited for all to load, so it expects them to
            return False
        uses = [(use.op, use.number(instruction.operands)) for use in meaning.uses]
        state = max((states.get(each, 0) for each in uses), default=0) if offset else _LOADED
        if state and _ACCUMULATES.search(instruction.form.name):
            state = _CHANGED
        states |= {(_READS[op], number): state for op, number in uses if op in _READS}
        states[Op.READ_SCALAR, EXEC] = states[Op.READ_SCALAR, EXEC + 1] = 0
        offset = instruction.end
    data = decoder.decode(code, store).operands[Slot.SRC1]
    return states.get((Op.READ_VECTOR, data)) == _CHANGED
