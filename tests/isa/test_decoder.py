"""The decoder against LLVM's disassembler. tests/long/decoding.py does all targets."""

import pytest

from pumice.binary.files import code_objects_for
from pumice.isa.targets import TARGETS, find_target
from tests.isa import listings

pytestmark = pytest.mark.any_rocm


@pytest.mark.parametrize("program", ["integers", "floats", "workgroups", "runtime"])
def test_compiled_code_is_decoded_as_llvm_does(rocm, hipcc, target, program, tmp_path):
    (code,) = code_objects_for(target, hipcc(f"{program}.hip", "-O3"))
    (tmp_path / "code").write_bytes(code.data)
    lines = listings.disassemble(tmp_path / "code", target)
    assert len(lines) > 300
    assert listings.disagreements(find_target(target), lines) == []


@pytest.mark.parametrize("name", ["gfx803", "gfx950", "gfx1030", "gfx1151", "gfx1200", "gfx1250"])
def test_every_opcode_is_decoded_as_llvm_does(rocm, name):
    lines = listings.of_every_opcode(TARGETS[name])
    assert len(lines) > 3000
    assert listings.disagreements(TARGETS[name], lines) == []
