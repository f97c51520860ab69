"""What each instruction does, as a small SSA program."""

from functools import cache

from pumice.isa.instruction import Form
from pumice.isa.targets import Target
from pumice.semantics import instructions as instructions  # fills the registry
from pumice.semantics.operands import Operands, UnsupportedError
from pumice.semantics.registry import MEANINGS
from pumice.semantics.ssa import Exit, Node


@cache
def meaning(target: Target, wave_size: int, form: Form) -> list[Node]:
    """The form's nodes in program order. What Pumice lacks means "stop the wave and say so"."""
    wave = Operands(target, wave_size, form)
    try:
        if form.name not in MEANINGS or form.modifiers.rare:
            raise UnsupportedError
        MEANINGS[form.name](wave)
    except UnsupportedError:
        wave = Operands(target, wave_size, form)
        wave.leave(Exit.UNSUPPORTED)
    return wave.finish()
