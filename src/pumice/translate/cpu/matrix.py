"""A matrix product as a function of its own, in which a row of the result is a vector."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

from pumice.semantics.ssa import BITS, PLACES, Node, Product, Type
from pumice.translate.llvm import NAMES, Function, Typed, integer


def multiplier(ir: Function, node: Node, vector_bits: int) -> Typed:
    """It takes where the result goes, and a pointer to the lanes of each argument."""
    product: Product = node.detail
    lanes = min(product.width, vector_bits // 16)
    rows = [
        (c + column, a, b + column)
        for c, a, b in product.rows
        for column in range(0, product.width, lanes)
    ]
    results = max(c for c, _, _ in rows) // PLACES + 1
    # A and B start in their first arguments, so only a row's lanes differ there.
    starts = [place - place % PLACES for place in rows[0][1:]]
    row_places = [(c, a % PLACES, b % PLACES) for c, a, b in rows]
    step_places = [(a + starts[0], b + starts[1]) for a, b in product.steps]
    sums, factors = node.type, node.args[results].type
    wave_size = max(c % PLACES for c, _, _ in rows) + lanes

    def write(result: Typed, arrays: Typed) -> None:
        def lanes_at(place: Typed, type: Type) -> Typed:
            array = ir.load("ptr", _nth(ir, "ptr", arrays, ir.op("udiv", place, PLACES)))
            return _nth(ir, NAMES[type], array, ir.op("urem", place, PLACES))

        for n in range(results):
            start = ir.load(NAMES[sums], lanes_at(integer(PLACES * n), sums), wave_size)
            ir.store(start, ir.at(result, n * PLACES * BITS[sums] // 8))
        with _each_group(ir, [*chain(*step_places)], 2 * product.length) as places:
            pointers = [lanes_at(place, factors) for place in places]
            with _each_group(ir, [*chain(*row_places)], 3) as (c, a, b):
                element = NAMES[factors]
                left = [ir.load(element, _nth(ir, element, each, a)) for each in pointers[::2]]
                right = [
                    ir.load(element, _nth(ir, element, each, b), lanes) for each in pointers[1::2]
                ]
                row = _nth(ir, NAMES[sums], result, c)
                args = [ir.load(NAMES[sums], row, lanes), *(ir.splat(x, lanes) for x in left)]
                ir.store(ir.evaluate(product.step, [*args, *right]), row)

    return ir.subroutine((product, sums, factors), ["ptr", "ptr"], write)


def _nth(ir: Function, element: str, array: Typed, index: Typed) -> Typed:
    return ir.let("ptr", f"getelementptr {element}, {array}, {index}")


@contextmanager
def _each_group(ir: Function, numbers: Sequence[int], size: int) -> Iterator[list[Typed]]:
    """A loop over the numbers, `size` at a time."""
    table, before, body, after = ir.table("i32", numbers), ir.label, ir.fresh("l"), ir.fresh("l")
    ir.do(f"br label %{body}")
    ir.begin(body)
    index = ir.let("i32", f"phi i32 [0, %{before}], [%{body}.next, %{after}]")
    group = _nth(ir, "i32", table, index)
    yield [ir.load("i32", ir.at(group, 4 * n)) for n in range(size)]
    ir.do(f"br label %{after}")
    ir.begin(after)
    ir.do(f"%{body}.next = add {index}, {size}")
    done = ir.fresh("l")
    ir.branch(ir.op("icmp ult", Typed("i32", f"%{body}.next"), len(numbers)), body, done)
    ir.begin(done)
