"""Narrow factors stay packed in dwords, as the registers have them and the host's products want.

An instruction's meaning decodes each element in every lane. Here that is undone, once for a form.
Wide factors become dwords too, so that a product can take them from the wave's registers.
"""

from collections.abc import Sequence
from functools import cache

from pumice.isa.instruction import Form
from pumice.semantics.dots.models import Adder
from pumice.semantics.graph import Graph, replay
from pumice.semantics.minifloats import BFLOAT
from pumice.semantics.mode import from_half, to_half
from pumice.semantics.ssa import PLACES, Node, Op, Product, Type, needed_by
from pumice.semantics.values import F32, I32, U32, Value, pack, unpack
from pumice.translate.cpu.matrices.adders import may_be_tiled
from pumice.translate.cpu.matrices.places import A, B, factors_of, result_count
from pumice.translate.requests import Machine
from pumice.translate.template import FixedMode, Template, template

# The format that holds each exactly.
_CARRIERS = {"f16": "f16", "i8": "i8", "i4": "i8", "u8": "u8", "u4": "u8"}
_CARRIERS |= dict.fromkeys(("bf16", "fp8", "bf8", "fp6", "bf6", "fp4"), "bf16")
BITS = {"f16": 16, "bf16": 16, "i8": 8, "u8": 8}


class Packed(Product):
    """A square of 16 or 32, whose arguments and steps are dwords. Its formats are in `BITS`."""

    add: Adder

    @property
    def is_integer(self) -> bool:
        return BITS[self.formats[A]] == 8


class Fused(Product):
    """Of f32s or f64s, whose arguments and elements are dwords."""


@cache
def packed_template(machine: Machine, form: Form, mode: FixedMode) -> Template:
    meaning, graph = template(machine, form, mode), Graph()
    if Op.MATRIX not in meaning.ops:
        return meaning

    def visit(node: Node, args: list[Node]) -> Node:
        if node.op is Op.MATRIX and node.detail.formats[A] in ("f32", "f64"):
            dwords = (dword for arg in args for dword in _pieces(Value(graph, arg).bits))
            return graph.make(node.op, Type.F32, *dwords, detail=Fused(*node.detail))
        if node.op is Op.ELEMENT and node.type is Type.I64:
            numbers = 2 * node.detail, 2 * node.detail + 1
            pieces = (graph.make(node.op, Type.I32, *args, detail=n) for n in numbers)
            return graph.make(Op.JOIN, node.type, *pieces)
        if node.op is Op.MATRIX and not machine.is_exact and (packed := _packed(node.detail)):
            return graph.make(node.op, node.type, *_arguments(graph, packed, args), detail=packed)
        return graph.make(node.op, node.type, *args, detail=node.detail)

    replay(meaning.nodes, visit)
    return meaning._replace(nodes=graph.nodes())


def _pieces(value: Value) -> list[Node]:
    if value.width == 32:
        return [value.node]
    return [value.graph.make(Op.PIECE, Type.I32, value.node, detail=n) for n in range(2)]


def _packed(product: Product) -> Packed | None:
    is_square = product.width >= 16 and len(product.rows) == product.width
    if not (is_square and may_be_tiled(product.add) and {*product.formats} <= {*_CARRIERS}):
        return None
    first, second = (_CARRIERS[each] for each in product.formats)
    count, sums = 32 // BITS[first], result_count(product)
    for step in range(0, len(product.steps), count):
        a, b = product.steps[step]
        in_a_row = tuple((a + PLACES * n, b + PLACES * n) for n in range(count))
        assert product.steps[step : step + count] == in_a_row

    def moved(place: int) -> int:
        number, lane = divmod(place, PLACES)
        return PLACES * (sums + (number - sums) // count) + lane

    _, left, right = product.rows[0]
    rows = tuple((c, moved(a), moved(b)) for c, a, b in product.rows)
    steps = tuple(
        (moved(left + a) - moved(left), moved(right + b) - moved(right))
        for a, b in product.steps[::count]
    )
    return Packed(product.width, rows, steps, product.length, product.add, (first, second))


def _arguments(graph: Graph, product: Packed, args: list[Node]) -> list[Node]:
    sums, count = result_count(product), 32 // BITS[product.formats[A]]
    in_a = factors_of(product, B).arguments[0] - sums
    dwords = [
        _dword(graph, args[first : first + count], product.formats[n >= in_a])
        for n, first in enumerate(range(sums, len(args), count))
    ]
    return [*args[:sums], *dwords]


def _dword(graph: Graph, elements: Sequence[Node], format: str) -> Node:
    """The register that the elements came from, unless they were changed on the way."""
    elements = [each.args[0] if each.op is Op.FPEXT else each for each in elements]
    for source in needed_by(elements[:1]):
        if source.op is Op.READ_VECTOR and _decoded(Value(graph, source), format) == elements:
            return source
    values = [Value(graph, each) for each in elements]
    if elements[0].type is Type.I32:
        return pack([each.view(U32) & 0xFF for each in values], 8).pop().node
    singles = [each.to(F32) for each in values]
    return pack([to_half(x) if format == "f16" else x.bits >> 16 for x in singles], 16).pop().node


def _decoded(dword: Value, format: str) -> list[Node]:
    fields = unpack([dword.view(I32 if format == "i8" else U32)], BITS[format])
    if BITS[format] == 16:
        fields = [*map(from_half if format == "f16" else BFLOAT.decode, fields)]
    return [each.node for each in fields]
