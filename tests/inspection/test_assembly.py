"""Assembly text against LLVM's, for every opcode."""

import re

import pytest

from pumice.isa.assembly import Printer
from pumice.isa.targets import TARGETS
from tests.isa import listings

pytestmark = pytest.mark.any_rocm
# What docs/inspect.md lists as not spelled out, and bits that LLVM takes from other chips.
APART = re.compile(
    r"^(v_interp|image_bvh|exp|lds_|ds_(param|direct|gws)|tensor_(save|stop))|\b(nv|scale_offset)\b"
    r"|^v_cvt_sr_.f8_f16 .*op_sel:\[.,1"
)


@pytest.mark.parametrize("name", ["gfx803", "gfx950", "gfx1200", "gfx1250"])
def test_the_text_is_llvms_or_assembles_to_the_same_bytes(rocm, name):
    target = TARGETS[name]
    printer = Printer(target, target.wave_sizes[0])
    lines = {
        (text, code) for text, code in listings.of_every_opcode(target) if not APART.search(text)
    }
    ours = {next(printer.lines(code)).text: code for _, code in lines}
    different = {text: code for text, code in ours.items() if (text, code) not in lines}
    assert len(different) < len(lines) // 20
    assembled = {code for _, code in listings.assemble(target, different)}
    assert [text for text, code in different.items() if code not in assembled] == []
