"""Many matrix instructions at once, on random numbers."""

import re
from itertools import cycle

import numpy as np

from pumice.isa.opcodes import opcode_table
from tests.semantics.matrices import INDEX, A, B, D, Instruction, width
from tests.semantics.snippets import compile_all

# Each makes A and C, and B, of normally distributed numbers.
DISTRIBUTIONS = {
    "normal": (np.positive, np.positive),
    "positive": (abs, abs),
    "negative": (abs, lambda x: -abs(x)),
    "uniform": (lambda x: x % 1, lambda x: x % 1),
    "symmetric": (lambda x: x % 2 - 1, lambda x: x % 2 - 1),
    "shifted": (lambda x: x + 1, lambda x: x + 1),
    "rectified": (lambda x: np.maximum(x, 0), np.positive),
    "softmax": (lambda x: np.exp(x - 3), np.positive),
}


def floating_instructions(target):
    """Each f8f6f4 instruction comes with a few of its formats."""
    for name in sorted({each.name for each in opcode_table(target).values()}):
        if not re.search(r"x\d+x", name) or "_i32_" in name:
            continue
        lanes = 64 if "mfma" in name else 32
        if "f8f6f4" not in name:
            yield Products(target, name, lanes)
            continue
        for sources in (("fp8", "fp8"), ("bf8", "fp4"), ("bf6", "fp6")):
            a, b = map(["fp8", "bf8", "fp6", "bf6", "fp4"].index, sources)
            yield Products(target, name, lanes, list(sources), f" cbsz:{a} blgp:{b}")


def _bits(values, size):
    """Elements by wave, element and lane, as the dwords of each lane."""
    raw = values.transpose(0, 2, 1).copy().view("u1")
    if size != 8 * values.itemsize:
        bits = np.unpackbits(raw.reshape(*raw.shape[:2], -1, values.itemsize), -1, None, "little")
        bits = np.pad(bits[..., :size], [(0, 0)] * 3 + [(0, max(size - bits.shape[-1], 0))])
        raw = np.packbits(bits.reshape(*raw.shape[:2], -1), -1, "little")
    return raw.view("u4")


class Products(Instruction):
    """Matrices are by wave, block, row or column, and k. A sparse A keeps k = 0 and 1 of four."""

    def __init__(self, target, name, lanes, sources=None, modifiers=""):
        super().__init__(target, name, lanes, sources)
        self.text = self.assembly(modifiers)

    def __str__(self):
        return f"{self.target}-{self.name}-{'-'.join(self.sources)}"

    def operands_of(self, draw, waves):
        """`draw` takes a shape and a dtype."""
        shape = waves, self.blocks, self.size
        a, b = (draw((*shape, self.depth), self.dtype(each)) for each in self.sources)
        if self.is_sparse:
            a[..., np.arange(self.depth) % 4 > 1] = 0
        return a, b, draw((*shape, self.size), self.dtype(self.result))

    def run(self, a, b, c, *, exact, among):
        """`among` are the instructions that it is compiled with."""
        texts = tuple(each.text for each in among)
        gpu, module = compile_all("waves", self.target, False, exact, texts)
        a, b = a[:, *self.factor_layout(0)], b[:, *self.factor_layout(1)]
        if self.is_sparse:
            a = a[:, np.arange(a.shape[1]) % 4 < 2]
        registers = np.zeros((len(c), self.lanes, 64), "u4")
        registers[..., INDEX] = 0x44444444
        layout = self.result_layout()
        sizes = *map(width, self.sources), self.result_bits
        for first, values, size in zip((A, B, D), (a, b, c[:, *layout]), sizes, strict=True):
            dwords = _bits(values, size)
            registers[..., first : first + dwords.shape[-1]] = dwords
        array = gpu.array(registers)
        module[f"waves{texts.index(self.text)}"][len(c), self.lanes](array)
        found = array.numpy().view(c.dtype)[..., :: self.result_bits // width(self.result)]
        result = np.empty_like(c)
        result[:, *layout] = found[..., : len(layout[0])].transpose(0, 2, 1)
        return result

    def error_ratio(self, among, waves, steps, distribution="normal", from_zero=False):
        """The default's RMS error over the model's, over a chain of steps."""
        random, (left, right) = np.random.default_rng(steps), DISTRIBUTIONS[distribution]
        forms = cycle([left, right, np.zeros_like if from_zero else left])

        def draw(shape, dtype):
            return next(forms)(random.standard_normal(shape)).astype(dtype)

        true = fast = model = None
        for _ in range(steps):
            a, b, c = self.operands_of(draw, waves)
            if true is None:
                true, fast, model = c.astype("g"), c, c
            wide = [each.astype("f8") for each in (a, b)]
            if "xf32" in self.sources:
                wide = [(each.view("u4") & 0xFFFFE000).view("f4").astype("f8") for each in (a, b)]
            true = true + wide[0].astype("g") @ wide[1].astype("g").swapaxes(-1, -2)
            fast = self.run(a, b, fast, exact=False, among=among)
            model = self.run(a, b, model, exact=True, among=among)
        errors = (np.mean((each.astype("f8") - true) ** 2) ** 0.5 for each in (fast, model))
        return float(next(errors) / next(errors))
