"""What each instruction does, as a small SSA program."""

from functools import cache

from pumice.isa.instruction import Form
from pumice.isa.targets import Target
from pumice.semantics import instructions as instructions  # fills the registry
from pumice.semantics.operands import Operands, UnsupportedError
from pumice.semantics.registry import find_meaning
from pumice.semantics.spellings import spelling
from pumice.semantics.ssa import Exit, Node


@cache
def meaning(target: Target, wave_size: int, form: Form, is_exact: bool = False) -> list[Node]:
    """The form's nodes in program order. What Pumice lacks means "stop the wave and say so"."""
    wave = Operands(target, wave_size, form, is_exact)
    try:
        for number, name in enumerate(form.name.split(" :: ")):
            if number:
                wave.begin_second_operation()
            perform = find_meaning(spelling(target.generation, name))
            if not perform or form.modifiers.rare:
                raise UnsupportedError
            perform(wave)
    except UnsupportedError:
        wave = Operands(target, wave_size, form)
        wave.leave(Exit.UNSUPPORTED)
    return wave.finish()


def has_meaning(target: Target, name: str) -> bool:
    return find_meaning(spelling(target.generation, name)) is not None
