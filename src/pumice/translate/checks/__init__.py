"""What `pumice check` finds within one wave.

Each analysis looks at a unit for what may go wrong on some path, and adds probes that tell whether
it does on a path that a wave takes. Most units need none.
"""

from pumice.translate.checks import buffers, coherence, hazards, lanes, nans, unwritten, waits
from pumice.translate.checks.code import Code
from pumice.translate.flow import Unit
from pumice.translate.requests import Source


def unit_of(source: Source) -> Unit:
    """With probes, if its hook is the checker's."""
    unit, hook = Unit(source), source.machine.hook
    if hook.startswith("check"):
        coherence.mark(unit)
        code = Code(unit)
        for analysis in (waits, hazards, unwritten, lanes, buffers, *[nans] * ("nans" in hook)):
            analysis.add_probes(code)
        code.insert_probes()
    return unit
