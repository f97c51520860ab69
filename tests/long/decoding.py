"""The decoder against LLVM on every target: `pytest tests/long/decoding.py`.

The libraries come from `scripts/rocm install librocblas0 librocsparse0 librocrand1`.
"""

import random

import pytest

from pumice.binary.bundle import bundles_in, mapped
from pumice.binary.elf import Elf
from pumice.isa.targets import TARGETS
from tests.isa import listings

DEBIANS_TARGETS = ["gfx803", "gfx900", "gfx906", "gfx908", "gfx90a", "gfx1010", "gfx1030"]
DEBIANS_TARGETS += ["gfx1100", "gfx1101", "gfx1102"]
LIBRARIES = ["librocblas.so.0", "librocsparse.so.0", "librocrand.so.1"]
SAMPLE = 6  # code objects of each library for each target


@pytest.mark.parametrize("name", TARGETS)
def test_every_opcode(rocm, name):
    lines = listings.of_every_opcode(TARGETS[name])
    assert len(lines) > 3000
    assert listings.disagreements(TARGETS[name], lines) == []


@pytest.mark.parametrize("name", DEBIANS_TARGETS)
def test_a_sample_of_debians_kernels(rocm, name, tmp_path):
    directory, lines = rocm.ROOT / "usr/lib/x86_64-linux-gnu", set()
    sample = [each.read_bytes() for each in directory.glob(f"rocblas/*/library/*-{name}*.hsaco")][
        :1
    ]
    for library in LIBRARIES:
        with (directory / library).open("rb") as file:
            entries = bundles_in(Elf(mapped(file)))
            objects = [each.code_object for each in entries if each.target == name]
        sample += random.Random(name).sample(objects, min(SAMPLE, len(objects)))
    for code in sample:
        (tmp_path / "code").write_bytes(code)
        lines |= listings.disassemble(tmp_path / "code", name)
    print(f"{name}: {len(lines):,} distinct instructions in {len(sample)} code objects")
    assert len(lines) > 10_000
    assert listings.disagreements(TARGETS[name], lines) == []
