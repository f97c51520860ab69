import re

import pytest

from pumice.binary.bundle import embedded_bundles
from pumice.isa.decoder import Decoder
from pumice.isa.instruction import AGPR0, Kind, Slot
from pumice.isa.targets import find_target

LINE = re.compile(
    r"^\t(\w+?)(?:_e32|_e64|_sdwa|_dpp)?( .*?)?\s*// \w+:((?: [0-9A-F]{8})+)", re.MULTILINE
)
REGISTER = re.compile(r"(?<![\w:])([sva])\[?(\d+)\b")


@pytest.mark.parametrize("program", ["integers", "floats", "workgroups", "runtime"])
def test_names_lengths_and_registers_agree_with_llvm(rocm, hipcc, target, program, tmp_path):
    with hipcc(f"{program}.hip", "-O3").open("rb") as file:
        (entry,) = (each for each in embedded_bundles(file) if each.target == target)
    (tmp_path / "code").write_bytes(entry.code_object)
    lines = set(LINE.findall(rocm.tool("llvm-objdump-22", "-d", tmp_path / "code")))
    decoder = Decoder(find_target(target))
    assert len(lines) > 300
    for name, operands, words in lines:
        code = b"".join(int(word, 16).to_bytes(4, "little") for word in words.split())
        instruction = decoder.decode(code + bytes(8), 0)
        name = name.replace("v_illegal", "unknown")  # padding
        assert (instruction.form.name, instruction.size) == (name, len(code))
        ours = set(zip(instruction.form.kinds, instruction.operands, strict=True))
        for letter, number in REGISTER.findall(operands):
            register = (
                Kind.SGPR if letter == "s" else Kind.VGPR,
                int(number) + AGPR0 * (letter == "a"),
            )
            assert register in ours, (
                f"{name}{operands}: {dict(zip(Slot, instruction.operands, strict=True))}"
            )
