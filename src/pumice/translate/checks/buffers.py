"""Accesses below a tensor, in code that reaches each through a buffer with no real end.

Triton builds such code. A negative offset is out of the buffer's range, so the GPU drops the
access, and the checker would never see it.
"""

from pumice.isa.encodings import Encoding
from pumice.translate.checks.code import Code
from pumice.translate.instrument import probes


def add_probes(code: Code) -> None:
    if any(probes.ENDLESS in step.instruction.operands for step in code):
        for step in code:
            form = step.shape.form
            if (
                form.encoding is Encoding.MUBUF
                and form.modifiers.offen
                and not form.modifiers.idxen
            ):
                step.before.append(probes.underrun(step.instruction))
