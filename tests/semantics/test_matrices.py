"""MFMA and WMMA in every shape against NumPy. The numbers are small, so that sums are exact."""

import re
from functools import partial

import ml_dtypes
import numpy as np
import pytest

from pumice.isa.opcodes import opcode_table
from tests.semantics.snippets import Snippets
from tests.semantics.test_narrow_floats import dtype_of

SNIPPETS = Snippets()
D, A, B, INDEX, SCALES = 0, 32, 40, 48, 50
F8F6F4 = ["fp8", "bf8", "fp6", "bf6", "fp4"]
DTYPES = {"f32": "f4", "xf32": "f4", "f64": "f8", "i32": "i4", "i8": "i1", "iu8": "i1"}
DTYPES |= {"iu4": ml_dtypes.int4}


class Instruction:
    """Its layouts say which block, row or column, and k each element of each lane is."""

    def __init__(self, target, opcode, lanes, sources=None):
        pattern = r"v_\w+?_([a-z]+\d+)_(\d+)x\d+x(\d+)_?(?:\d+b_)?(\w+?)(?:_1k)?"
        self.result, size, depth, named = re.fullmatch(pattern, opcode.name).groups()
        self.sources = sources or [named.split("_")[0], named.split("_")[-1]]
        self.target, self.name, self.lanes = target, opcode.name, lanes
        self.size, self.depth = int(size), int(depth)
        self.is_sparse = "smfmac" in self.name or "swmmac" in self.name
        self.is_mfma, self.is_gfx11 = "mfma" in self.name, target.startswith("gfx11")
        results = opcode.operands[0][1] // width(self.result)
        self.blocks = 64 * results // self.size**2 if self.is_mfma else 1
        self.result_bits = 32 if self.is_gfx11 else width(self.result)

    def grid(self, count):
        return np.meshgrid(np.arange(count), np.arange(self.lanes), indexing="ij")

    def result_layout(self):
        n, lane = self.grid(self.blocks * self.size**2 // self.lanes)
        column, band = lane % self.size, lane // self.size
        if self.is_gfx11:
            return 0 * n, n * (self.lanes // 16) + band, column
        if not self.is_mfma:
            return 0 * n, n + 8 * (band % 2) + 4 * (band // 2), column
        if self.result == "f64":
            return (
                (band % 4, lane // 16, column) if self.size == 4 else (0 * n, 4 * n + band, column)
            )
        if self.size == 4:
            return band, n, column
        each = self.size**2 // 64
        return n // each, n % each // 4 * (256 // self.size) + 4 * band + n % 4, column

    def factor_layout(self, which):
        """Of a sparse A, as if it were dense."""
        bits, is_kept = width(self.sources[which]), self.is_sparse and which == 0
        count = self.depth if self.is_gfx11 else self.depth * self.size * self.blocks // self.lanes
        n, lane = self.grid(max(count, 0 if self.is_mfma else 32 // bits << is_kept))
        index, band = lane % self.size, lane // self.size
        if self.is_gfx11:
            return 0 * n, index, n
        if self.is_mfma:
            run = count // 2 if count * bits == 256 and not is_kept else count
            k = band // self.blocks * run + n % run + n // run * (self.depth // 2)
            return band % self.blocks, index, k
        if bits == 16 and self.lanes == 32:
            run = 8 if self.is_sparse else 4
            return 0 * n, index, n // run * 2 * run + band * run + n % run
        if bits != 16 and len(n) * self.lanes // 16 == self.depth and self.lanes == 64:
            band = band % 2 * 2 + band // 2
        return 0 * n, index, band * len(n) + n  # past the end of K in lanes that hold nothing

    def operands(self, result=D):
        def registers(first, bits):
            return f"v{first}" if bits <= 32 else f"v[{first}:{first + bits // 32 - 1}]"

        d = registers(result, len(self.result_layout()[0]) * self.result_bits)
        a, b = (
            registers(
                first,
                len(self.factor_layout(n)[0]) * width(self.sources[n])
                >> (self.is_sparse and not n),
            )
            for n, first in enumerate((A, B))
        )
        return f"{d}, {a}, {b}, {f'v{INDEX}' if self.is_sparse else d}"

    def dtype(self, name):
        return np.dtype(DTYPES.get(name) or dtype_of(self.target, name))

    def put(self, state, first, name, values, bits=None):
        stored = values.astype(self.dtype(name))
        state.set_fields(first, bits or width(name), stored.view(f"u{stored.itemsize}"))

    def prepare(self, state, random):
        shape = self.blocks, self.size, 2 * self.depth
        self.a, self.b = random.integers(-3, 4, (2, *shape))
        self.a[..., self.depth :] = self.b[..., self.depth :] = 0
        self.c = random.integers(-9, 10, (self.blocks, self.size, self.size))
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


def width(name):
    return int(name.lstrip("bfipux"))


def add(target, name, modifiers="", change=None, lanes=64, sources=None, spelled=None):
    (opcode,) = (each for each in opcode_table(target).values() if each.name == name)
    it = Instruction(target, opcode, lanes, sources)
    assembly = f"{spelled or name} {it.operands()}{modifiers}"
    if "_iu" in name:
        assembly += " neg_lo:[1,1,0]"
    if target == "gfx908":  # whose results must be in accumulation registers
        registers = range(len(it.result_layout()[0]))
        assembly = "; ".join(
            [
                *(f"v_accvgpr_write_b32 a{n}, v{n}" for n in registers),
                assembly.replace("v[0:", "a[0:"),
                *(f"v_accvgpr_read_b32 v{n}, a{n}" for n in registers),
            ]
        )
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
    " neg_lo:[1,0,0] neg_hi:[1,0,1]",
    lambda it, _: (-it.a, it.b, abs(it.c)),
    lanes=32,
)


@pytest.mark.parametrize("snippet", SNIPPETS.parameters())
def test_a_product_matches_numpy(snippet):
    SNIPPETS.check(snippet)
