"""Whether Pumice has a meaning for every instruction of some code."""

from collections.abc import Iterator
from functools import cache

from pumice.isa.decoder import UNKNOWN, Decoder
from pumice.isa.instruction import Form
from pumice.isa.targets import DEFAULT_TARGET, TARGETS, Target
from pumice.semantics.ssa import Exit
from pumice.translate.requests import Machine
from pumice.translate.template import template

CALL, _TRAP = "a call", "a trap"  # remarks that are no instruction's name
# On gfx11 LLVM follows a trap with these, for a card that ignores it. Here no wave reaches them.
_AFTER_TRAP = "s_sendmsg_rtn_b32", "s_sethalt"
_MOST_REMEMBERED = 500_000


def software_gpu(target_id: str) -> Target | None:
    """One that runs code for this target, its features aside."""
    name = target_id.partition(":")[0]
    usual = sorted(TARGETS.values(), key=lambda each: each.name != DEFAULT_TARGET)
    return next((each for each in usual if each.runs(name)), None)


class Checker:
    """Most instructions of a library recur byte for byte, so they are remembered that way."""

    def __init__(self, target: Target, wave_size: int) -> None:
        self._machine = Machine(target.name, wave_size, "")
        self._decoder = Decoder(target)
        self._known: dict[bytes, str] = {}

    def _remark(self, form: Form) -> str:
        try:
            exit = template(self._machine, form).exit
        except Exception:  # on modifiers that no compiler gives; it would stop a run too
            exit = Exit.UNSUPPORTED
        return {Exit.UNSUPPORTED: form.name, Exit.CALL: CALL, Exit.TRAP: _TRAP}.get(exit, "")

    def remarks(self, code: bytes) -> Iterator[str]:
        """The names of the instructions that Pumice lacks, and CALL for what leads elsewhere."""
        known, offset, has_trapped = self._known, 0, False
        if len(known) > _MOST_REMEMBERED:
            known.clear()
        while offset < len(code):
            for size in (4, 8, 12):
                if (remark := known.get(code[offset : offset + size])) is not None:
                    break
            else:
                _, size, form, _ = self._decoder.decode(code, offset)
                remark = self._remark(form)
                if form is not UNKNOWN:  # which may only have been cut short
                    known[code[offset : offset + size]] = remark
            if remark == _TRAP:
                has_trapped = True
            elif has_trapped and remark in _AFTER_TRAP:
                has_trapped = remark != _AFTER_TRAP[-1]
            elif remark:
                yield remark
            offset += size


checker = cache(Checker)
