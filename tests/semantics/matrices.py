"""Matrix instructions as the tests see them, by AMD's Matrix Instruction Calculator."""

import re

import ml_dtypes
import numpy as np

from pumice.isa.opcodes import opcode_table
from tests.semantics.test_narrow_floats import dtype_of

D, A, B, INDEX, SCALES = 0, 32, 40, 48, 50
DTYPES = {"f32": "f4", "xf32": "f4", "f64": "f8", "i32": "i4", "i8": "i1", "iu8": "i1"}
DTYPES |= {"iu4": ml_dtypes.int4}


class Instruction:
    """Its layouts say which block, row or column, and k each element of each lane is."""

    def __init__(self, target, name, lanes, sources=None):
        (opcode,) = (each for each in opcode_table(target).values() if each.name == name)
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

    def assembly(self, modifiers="", spelled=None):
        text = f"{spelled or self.name} {self.operands()}{modifiers}"
        if "_iu" in self.name:
            return f"{text} neg_lo:[1,1,0]"
        if self.target != "gfx908":
            return text
        registers = range(len(self.result_layout()[0]))  # which must be accumulation registers
        return "; ".join(
            [
                *(f"v_accvgpr_write_b32 a{n}, v{n}" for n in registers),
                text.replace("v[0:", "a[0:"),
                *(f"v_accvgpr_read_b32 v{n}, a{n}" for n in registers),
            ]
        )


def width(name):
    return int(name.lstrip("bfipux"))
