"""NaNs and infinities that a function of the maths library picks as constants.

`instrument/nans.py` sees those that arithmetic makes. An infinity counts here only if a comparison
of floats picks it, since a program that masks with one tests an index.
"""

import re

from pumice.isa.instruction import Kind, Slot
from pumice.translate.checks.code import SCALARS, VECTORS, Code, Step, members
from pumice.translate.flow import Block
from pumice.translate.instrument import probes

# Those of floats, of the upper halves of doubles, and of halves.
_NANS = {0x7FC00000, 0xFFC00000, 0x7FF80000, 0xFFF80000}
_INFINITIES = {0x7F800000, 0xFF800000, 0x7FF00000, 0xFFF00000}
_FLOAT_TEST = 0  # in the place of a constant: the register is the outcome of one
_COMPARISON = re.compile(r"v_cmp_\w+_f(16|32|64)")
_LOGIC = re.compile(r"s_(and|or|xor|andn2|orn2)_b")
_Facts = dict[int, frozenset[int]]


def _sources(step: Step, facts: _Facts) -> frozenset[int]:
    kinds, operands = step.shape.form.kinds, step.instruction.operands
    literals = {operands[slot] for slot in Slot if kinds[slot] is Kind.LITERAL}
    held = (facts.get(each, ()) for each in members(step.reads))
    return frozenset(literals & (_NANS | _INFINITIES)).union(*held)


def add_probes(code: Code) -> None:
    picked: dict[Step, frozenset[int]] = {}

    def follow(block: Block, steps: list[Step], before: _Facts) -> _Facts:
        facts = dict(before)
        for step in steps:
            name, new = step.shape.name, frozenset[int]()
            if _COMPARISON.match(name):
                new = frozenset({_FLOAT_TEST})
            elif name[1:] == "_mov_b32" or _LOGIC.match(name) or name.startswith("v_mov_b32 ::"):
                new = _sources(step, facts)
            elif "v_cndmask_b32" in name:
                seen = _sources(step, facts)
                picked[step] = seen & (_NANS | _INFINITIES if _FLOAT_TEST in seen else _NANS)
            for each in members(step.writes & (SCALARS | VECTORS)) if new or facts else ():
                facts.pop(each, None)
                facts |= {each: new} if new else {}
        return facts

    code.forward(_Facts(), follow, lambda old, new: dict(old.items() & new.items()))
    for step, constants in picked.items():
        for register in members(step.writes):
            for bits in sorted(constants):
                step.after.append(probes.after_choice(step.instruction, register - probes.V0, bits))
