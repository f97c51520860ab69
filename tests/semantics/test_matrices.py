"""MFMA and WMMA in every shape against NumPy. The numbers are small, so that sums are exact."""

import re
from functools import partial

import numpy as np
import pytest

from pumice.isa.opcodes import opcode_table
from tests.semantics.matrices import INDEX, SCALES, A, B, D, Instruction, width
from tests.semantics.snippets import Snippets

SNIPPETS = Snippets()
F8F6F4 = ["fp8", "bf8", "fp6", "bf6", "fp4"]


class SmallIntegers(Instruction):
    def put(self, state, first, name, values, bits=None):
        stored = values.astype(self.dtype(name))
        state.set_fields(first, bits or width(name), stored.view(f"u{stored.itemsize}"))

    def prepare(self, state, random):
        shape = self.blocks, self.size, 2 * self.depth
        self.a, self.b = random.integers(-3, 4, (2, *shape))
        self.a[..., self.depth :] = self.b[..., self.depth :] = 0
        self.c = random.integers(-9, 10, (self.blocks, self.size, self.size))
        if self.is_gfx11 and self.result != "i32":  # where terms of both signs add inexactly
            self.a, self.b, self.c = abs(self.a), abs(self.b), abs(self.c) + 1
        a = self.a[self.factor_layout(0)]
        if self.is_sparse:
            pairs = np.sort(random.random((len(a) // 4, 4, self.lanes)).argsort(1)[:, :2], 1)
            state.set_fields(INDEX, 2, pairs.reshape(-1, self.lanes))
            places = (pairs + 4 * np.arange(len(pairs))[:, None, None]).reshape(-1, self.lanes)
            kept, dense = np.take_along_axis(a, places, 0), np.zeros_like(a)
            np.put_along_axis(dense, places, kept, 0)
            self.a[self.factor_layout(0)], a = dense, kept
        self.put(state, A, self.sources[0], a)
        self.put(state, B, self.sources[1], self.b[self.factor_layout(1)])
        self.put(state, D, self.result, self.c[self.result_layout()], self.result_bits)
        state.v[SCALES : SCALES + 2] = random.integers(125, 130, (2, self.lanes)) << 8

    def expect(self, state, change=None):
        a, b, c = change(self, state) if change else (self.a, self.b, self.c)
        product = c + a @ b.transpose(0, 2, 1)
        self.put(state, D, self.result, product[self.result_layout()], self.result_bits)


def add(target, name, modifiers="", change=None, lanes=64, sources=None, spelled=None):
    it = SmallIntegers(target, name, lanes, sources)
    assembly = it.assembly(modifiers, spelled)
    is_wide = lanes == 64 and not it.is_mfma
    SNIPPETS.add(target, assembly, partial(it.expect, change=change), it.prepare, is_wide)


def scaled(it, state):
    def factors(register):
        exponents = (state.v[register] >> 8).astype(int).reshape(-1, it.size).T - 127
        return np.tile(np.repeat(2.0**exponents, 32, 1), 2)

    return it.a * factors(SCALES), it.b * factors(SCALES + 1), it.c


seen = set()
for target in ("gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1200"):
    for opcode in opcode_table(target).values():
        name = opcode.name
        # fp8 has another meaning on gfx950, and WMMA another layout on gfx12.
        is_new = name not in seen or name.endswith("fp8_bf8") or "wmma" in name
        if re.search(r"x\d+x", name) and "f8f6f4" not in name and is_new:
            seen.add(name)
            for lanes in (64,) if "mfma" in name else (32, 64):
                add(target, name, lanes=lanes)
for name in ("v_mfma_f32_16x16x128_f8f6f4", "v_mfma_f32_32x32x64_f8f6f4"):
    for a, b in ((0, 1), (1, 4), (2, 3), (3, 0), (4, 4)):
        formats, sources = f" cbsz:{a} blgp:{b}", [F8F6F4[a], F8F6F4[b]]
        add("gfx950", name, formats, sources=sources)
        scales = f", v{SCALES}, v{SCALES + 1} op_sel:[1,1,0] op_sel_hi:[0,0,0]{formats}"
        add(
            "gfx950",
            name,
            scales,
            scaled,
            sources=sources,
            spelled=name.replace("mfma", "mfma_scale"),
        )

BLOCKS = "v_mfma_f32_16x16x1f32"
add("gfx90a", BLOCKS, " cbsz:1 abid:1", lambda it, _: (it.a[[1, 1, 3, 3]], it.b, it.c))
add("gfx90a", BLOCKS, " cbsz:2 abid:2", lambda it, _: (it.a[[2, 2, 2, 2]], it.b, it.c))
for blgp, order in ((1, [0, 1, 0, 1]), (2, [2, 3, 2, 3]), (3, [1, 2, 3, 0]), (6, [2, 2, 2, 2])):
    add("gfx90a", BLOCKS, f" blgp:{blgp}", lambda it, _, order=order: (it.a, it.b[order], it.c))
add("gfx942", "v_mfma_f64_16x16x4_f64", " neg:[1,0,1]", lambda it, _: (-it.a, it.b, -it.c))
add(
    "gfx1100",
    "v_wmma_f32_16x16x16_f16",
    " neg_lo:[1,0,1] neg_hi:[1,0,1]",
    lambda it, _: (-it.a, it.b, -abs(it.c)),
    lanes=32,
)


@pytest.mark.parametrize("snippet", SNIPPETS.parameters())
def test_a_product_matches_numpy(snippet):
    SNIPPETS.check(snippet)
