"""The decoder against LLVM's disassembler. tests/long/decoding.py does all targets."""

import pytest

from pumice.binary.bundle import embedded_bundles
from pumice.isa.targets import TARGETS, find_target
from tests.isa import listings


@pytest.mark.parametrize("program", ["integers", "floats", "workgroups", "runtime"])
def test_compiled_code_is_decoded_as_llvm_does(rocm, hipcc, target, program, tmp_path):
    with hipcc(f"{program}.hip", "-O3").open("rb") as file:
        (entry,) = (each for each in embedded_bundles(file) if each.target == target)
    (tmp_path / "code").write_bytes(entry.code_object)
    lines = listings.disassemble(tmp_path / "code", target)
    assert len(lines) > 300
    assert listings.disagreements(find_target(target), lines) == []


@pytest.mark.parametrize("name", ["gfx803", "gfx950", "gfx1030", "gfx1151", "gfx1200"])
def test_every_opcode_is_decoded_as_llvm_does(rocm, name):
    lines = listings.of_every_opcode(TARGETS[name])
    assert len(lines) > 3000
    assert listings.disagreements(TARGETS[name], lines) == []
