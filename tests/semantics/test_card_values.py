"""Each row of card_values.txt."""

import re
from functools import partial
from pathlib import Path

import pytest

from tests.semantics.snippets import Snippets

PLAIN, EXACT = Snippets(), Snippets(exact=True)


def registers(text):
    for first, last, value in re.findall(r"v(\d+)(?:-(\d+))?=(\w+)", text):
        yield slice(int(first), int(last or first) + 1), int(value, 16)


def prepare(inputs, state, _):
    state.v[:] = 0
    for numbers, value in registers(inputs):
        state.v[numbers] = value


for line in Path(__file__).with_name("card_values.txt").read_text().splitlines():
    if line.startswith("#"):
        snippets = EXACT if line.endswith("exact") else PLAIN
    elif line:
        targets, assembly, inputs, results = line.split(" | ")
        mode = f"s_setreg_imm32_b32 hwreg(HW_REG_MODE), 0x{inputs.split()[0]}; s_nop 2"
        snippets.add(targets, f"{mode}; {assembly}", results, partial(prepare, inputs))


@pytest.mark.parametrize("snippet", PLAIN.parameters() + EXACT.parameters())
def test_a_published_value_holds(snippet):
    _, after = (EXACT if snippet in EXACT.all else PLAIN).run(snippet)
    for numbers, value in registers(snippet.expect):
        assert {f"{each:x}" for each in after.v[numbers].flat} == {f"{value:x}"}
