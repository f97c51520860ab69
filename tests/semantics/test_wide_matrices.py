"""gfx1250's WMMA against NumPy, laid out as section 7.12 of the CDNA 5 manual has it."""

import re

import numpy as np
import pytest

from pumice.isa.opcodes import opcode_table
from tests.semantics.matrices import DTYPES, width
from tests.semantics.snippets import Snippets
from tests.semantics.test_narrow_floats import dtype_of

SNIPPETS = Snippets()
D, A, B, INDEX, SCALES = 0, 16, 32, 48, (50, 52)
LANE = np.arange(32)
# A lane has this many elements in a row along K, and the other half of the wave has the next.
RUNS = {32: 2, 16: 8, 8: 8, 6: 32, 4: 32}


def registers(first, bits):
    return f"v{first}" if bits == 32 else f"v[{first}:{first + bits // 32 - 1}]"


def put(state, first, name, values):
    stored = values.astype(DTYPES.get(name) or dtype_of("gfx1250", name))
    state.set_fields(first, width(name), stored.view(f"u{stored.itemsize}"))


def as_factor(matrix, run):
    """From rows along K to elements by lanes. Every 16 rows have registers of their own."""
    n = np.arange(matrix.shape[1] // 2)[:, None]
    k = n // run * 2 * run + LANE // 16 * run + n % run
    return np.concatenate([matrix[row + LANE % 16, k] for row in range(0, len(matrix), 16)])


def as_result(matrix):
    n = np.arange(len(matrix) // 2)[:, None]
    return matrix[n // 8 * 16 + LANE // 16 * 8 + n % 8, LANE % 16]


class Product:
    def __init__(self, name, sources=None):
        pattern = r"v_\w+?_([a-z]+\d+)(f32)?_(\d+)x16x(\d+)_(\w+)"
        self.result, addend, rows, depth, named = re.fullmatch(pattern, name).groups()
        self.addend, self.rows, self.depth = addend or self.result, int(rows), int(depth)
        self.sources = sources or (named.split("_")[0], named.split("_")[-1])
        self.name, self.is_sparse = name, "swmmac" in name
        self.block = 16 if "scale16" in name else 32

    def run_of(self, which):
        """8-bit runs are longer in the mixed formats' product, and by rocjitsu in a sparse one."""
        bits = width(self.sources[which])
        run = 16 if bits == 8 and (self.is_sparse or "f8f6f4" in self.name) else RUNS[bits]
        return run << (self.is_sparse and which)

    def assembly(self):
        a = registers(A, self.rows * self.depth * width(self.sources[0]) >> 5 + self.is_sparse)
        b = registers(B, self.depth * width(self.sources[1]) // 2)
        d, c = (registers(D, self.rows * width(each) // 2) for each in (self.result, self.addend))
        if self.is_sparse:
            d, c = c, registers(INDEX, self.depth // 2)
        return f"{self.name} {d}, {a}, {b}, {c}"

    def prepare(self, state, random):
        self.a, self.b = (random.integers(-3, 4, (n, self.depth)) for n in (self.rows, 16))
        self.c, kept = random.integers(-9, 10, (self.rows, 16)), self.a
        if self.is_sparse:
            pairs = np.sort(random.random((16, self.depth // 4, 4)).argsort()[..., :2])
            places = (pairs + 4 * np.arange(self.depth // 4)[:, None]).reshape(16, -1)
            state.set_fields(INDEX, 2, as_factor(places % 4, self.depth // 4))
            kept, self.a = np.take_along_axis(self.a, places, 1), np.zeros_like(self.a)
            np.put_along_axis(self.a, places, kept, 1)
        put(state, A, self.sources[0], as_factor(kept, self.run_of(0)))
        put(state, B, self.sources[1], as_factor(self.b, self.run_of(1)))
        put(state, D, self.addend, as_result(self.c))
        for first in SCALES:
            state.set_fields(first, 8, random.integers(125, 130, (8, 32)))
        state.s[0] = 0x11223380

    def scales(self, state, which, first_lane=0, decode=lambda code: 2.0 ** (code - 127.0)):
        codes = state.fields(SCALES[which], 8, self.depth // self.block).T
        return decode(codes[first_lane:][: 16 if which else self.rows]).repeat(self.block, 1)


def add(name, modifiers="", change=None, sources=None, before=""):
    it = Product(name, sources)

    def expect(state):
        a, b, c = change(it, state) if change else (it.a, it.b, it.c)
        put(state, D, it.result, as_result(c + a @ b.T))

    SNIPPETS.add("gfx1250", before + it.assembly() + modifiers, expect, it.prepare)


def with_scales(lanes_of_a=0, lanes_of_b=0):
    def change(it, state):
        return it.a * it.scales(state, 0, lanes_of_a), it.b * it.scales(state, 1, lanes_of_b), it.c

    return change


def formats(a, b):
    return f" matrix_a_fmt:MATRIX_FMT_{a.upper()} matrix_b_fmt:MATRIX_FMT_{b.upper()}"


for opcode in opcode_table("gfx1250").values():
    if re.search(r"x16x\d+_(f32|b?f16|fp8_bf8|iu8)$", opcode.name):
        add(opcode.name, " neg_lo:[1,1,0]" * ("iu8" in opcode.name))
add("v_wmma_f32_32x16x128_f4", sources=("fp4", "fp4"))
add("v_wmma_f32_16x16x128_f8f6f4", formats("bf6", "fp8"), sources=("bf6", "fp8"))
ABSOLUTE = " neg_lo:[0,0,1] neg_hi:[0,0,1]"
add("v_wmma_f32_16x16x32_f16", ABSOLUTE, lambda it, _: (it.a, it.b, -abs(it.c)))

SCALED, BY_32 = "v_wmma_scale_f32_16x16x128_f8f6f4", ", v50, v52"
SCALED16, BY_16 = "v_wmma_scale16_f32_16x16x128_f8f6f4", ", v[50:51], v[52:53]"
ROW_A, ROW_B = (f" matrix_{each}_scale:MATRIX_SCALE_ROW1" for each in "ab")
FP4 = "fp4", "fp4"
add(SCALED, BY_32 + formats("bf8", "fp4") + ROW_A, with_scales(16), ("bf8", "fp4"))
add(SCALED16, BY_16 + formats("fp6", "fp8") + ROW_B, with_scales(0, 16), ("fp6", "fp8"))
add("v_wmma_scale_f32_32x16x128_f4", BY_32 + ROW_B, with_scales(0, 16), FP4)
# A scalar's low byte is the scale of all blocks, and the constant zero stands for none.
add(SCALED, ", s24, 0" + formats(*FP4), lambda it, _: (2 * it.a, it.b, it.c), FP4)


def with_e4m3_scales(it, state):
    state.v[50:53:2] &= 0x3F3F3F3F

    def decode(codes):
        return codes.astype("u1").view(dtype_of("gfx1250", "fp8")).astype("f8")

    scales = (it.scales(state, which, decode=decode) for which in (0, 1))
    return it.a * next(scales), it.b * next(scales), it.c


E4M3 = "".join(f" matrix_{each}_scale_fmt:MATRIX_SCALE_FMT_E4M3" for each in "ab")
SMALL = "v_and_b32 v50, 0x3f3f3f3f, v50; v_and_b32 v52, 0x3f3f3f3f, v52; "
add(SCALED, BY_32 + formats(*FP4) + E4M3, with_e4m3_scales, FP4, before=SMALL)


@pytest.mark.parametrize("snippet", SNIPPETS.parameters())
def test_a_product_matches_numpy(snippet):
    SNIPPETS.check(snippet)
