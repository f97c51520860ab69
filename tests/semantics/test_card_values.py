"""Each row of card_values.txt."""

import re
from functools import partial
from pathlib import Path

import numpy as np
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


def spread(a, b, c, state, _):
    """Each 16 lanes take the next factors, as many as they have room for."""
    bands = len(state.lane) // 16
    for first, text in ((0, a), (4, b)):
        factors = np.array([int(each, 16) for each in text.split()]).reshape(bands, -1)
        state.set_fields(first, 16, factors[state.lane // 16].T)
    state.v[8:16] = c


# Recorded on a gfx1201 (rocjitsu). The wave sizes add in another order, and so differ in a bit.
for name, a, b, c, results in (
    (
        "f16",
        "c6e1 b1ea d31d 2d4f 4a45 d1f1 3362 c244 4a75 443e 5623 4ec3 57c7 b82e cf34 3660",
        "d36c c886 2f3d 30a3 d070 b2cb 4759 cf27 4ed4 3c97 ae37 b63f 35f0 3a25 b0d8 405a",
        0xBF6BA3B9,
        ("43dfc44b", "43dfc44a"),
    ),
    (
        "bf16",
        "bfaa 3ed7 3d5c be3a c0f4 4255 c246 40b2 3d20 40f9 bee9 42d9 3eba 3fb4 bd8a bd6d",
        "c028 417c c28c 41e8 bdf2 c057 428f 4029 3e28 bce5 c0c7 3e6f 40cc 3cd8 42a2 be64",
        0x3F4725A9,
        ("c565bd89", "c565bd8a"),
    ),
):
    operands = "v[8:15], v[0:3], v[4:7], v[8:15]", "v[8:11], v[0:1], v[4:5], v[8:11]"
    for wave64, result in enumerate(results):
        assembly = f"v_wmma_f32_16x16x16_{name} {operands[wave64]}"
        EXACT.add("gfx1201", assembly, f"v8-11={result}", partial(spread, a, b, c), bool(wave64))


@pytest.mark.parametrize("snippet", PLAIN.parameters() + EXACT.parameters())
def test_a_published_value_holds(snippet):
    _, after = (EXACT if snippet in EXACT.all else PLAIN).run(snippet)
    for numbers, value in registers(snippet.expect):
        assert {f"{each:x}" for each in after.v[numbers].flat} == {f"{value:x}"}
