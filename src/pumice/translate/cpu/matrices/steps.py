"""How vectors add a few products to a row of the result, and in which form they take them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from pumice.semantics.dots.choice import Step as Meaning
from pumice.translate.cpu.matrices.adders import InPairs
from pumice.translate.llvm import Function, Lazy, Typed, written

BYTES = {"i8": 1, "i16": 2, "half": 2, "bfloat": 2, "i32": 4, "float": 4, "i64": 8, "double": 8}
# Each is a sum, `length` elements of A, and as many rows of B.
Cases = Sequence[Sequence[Typed | Lazy]]


@dataclass(frozen=True)
class Step:
    """An adder from `dots/`, on arguments that are its factors already."""

    source: str  # the type of the arguments
    element: str  # and that of the factors
    length: int
    adder: Meaning
    parts: ClassVar[int] = 1  # factors in each argument

    def unpack(self, ir: Function, values: Typed, which: int) -> list[Typed]:
        return [values]

    def add(self, ir: Function, cases: Cases) -> list[Typed]:
        n = self.length
        return ir.evaluate_each(lambda c, *factors: self.adder(factors[:n], factors[n:], c), cases)


@dataclass(frozen=True)
class Halves(Step):
    """The same, on pairs of f16s or of bf16s."""

    format: str
    parts = 2

    def unpack(self, ir: Function, values: Typed, which: int) -> list[Typed]:
        return [ir.cast("fpext", each, self.element) for each in widened(ir, values, self.format)]


@dataclass(frozen=True)
class Pairs(Step):
    """AVX-512 multiplies pairs of bf16s as they are."""

    adder: InPairs

    def add(self, ir: Function, lazy: Cases) -> list[Typed]:
        cases = [[*map(written, case)] for case in lazy]
        dots = [Typed("float", "zeroinitializer", case[0].lanes) for case in cases]
        for n in range(1, 1 + self.length):
            pairs = zip(dots, cases, strict=True)
            dots = [self._dot(ir, dot, case[n], case[n + self.length]) for dot, case in pairs]
        sums = [
            (case[0], dot, self._first(ir, case)) for case, dot in zip(cases, dots, strict=True)
        ]
        return ir.evaluate_each(self.adder.finish, sums)

    def _first(self, ir: Function, case: Sequence[Typed]) -> Typed:
        return ir.op("fmul", *(widened(ir, each, "bf16")[0] for each in case[1 :: self.length]))

    def _dot(self, ir: Function, *whole: Typed) -> Typed:
        parts = []
        for first in range(0, whole[0].lanes, 16):
            dot, a, b = (ir.shuffle(each, None, range(first, first + 16)) for each in whole)
            factors = (as_elements(ir, each, "bfloat") for each in (a, b))
            name = "llvm.x86.avx512bf16.dpbf16ps.512"
            parts.append(ir.call(name, "float", dot, *factors, lanes=16))
        return ir.concatenate(parts)


@dataclass(frozen=True)
class Bytes(Step):
    """Four bytes become two pairs of words, which `pmaddwd` or VNNI multiplies and adds."""

    formats: tuple[str, str]
    parts = 2

    def unpack(self, ir: Function, values: Typed, which: int) -> list[Typed]:
        words = as_elements(ir, values, "i16")
        shift = "ashr" if self.formats[which] == "i8" else "lshr"
        return [
            as_elements(ir, ir.op(shift, each, 8), "i32")
            for each in (ir.op("shl", words, 8), words)
        ]

    def add(self, ir: Function, cases: Cases) -> list[Typed]:
        totals = [written(case[0]) for case in cases]
        for n in range(1, 1 + self.length):
            dots = [self._dot(ir, *map(written, case[n :: self.length])) for case in cases]
            totals = [ir.op("add", *each) for each in zip(totals, dots, strict=True)]
        return totals

    def _dot(self, ir: Function, a: Typed, b: Typed) -> Typed:
        """As LLVM recognises it."""
        products = ir.op(
            "mul", *(ir.cast("sext", as_elements(ir, x, "i16"), "i32") for x in (a, b))
        )
        halves = (ir.shuffle(products, None, range(n, products.lanes, 2)) for n in (0, 1))
        return ir.op("add", *halves)


def as_elements(ir: Function, vector: Typed, element: str) -> Typed:
    return ir.view(vector, element, vector.lanes * BYTES[vector.element] // BYTES[element])


def widened(ir: Function, dwords: Typed, format: str) -> list[Typed]:
    """The lower f16 or bf16 of each as an f32, and the upper."""
    if format == "bf16":
        bits = ir.op("shl", dwords, 16), ir.op("and", dwords, -1 << 16)
        return [ir.cast("bitcast", each, "float") for each in bits]
    words = as_elements(ir, dwords, "i16")
    halves = (ir.shuffle(words, None, range(n, words.lanes, 2)) for n in (0, 1))
    return [ir.cast("fpext", as_elements(ir, each, "half"), "float") for each in halves]
