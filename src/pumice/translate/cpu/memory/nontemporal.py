"""Stores that go past the caches, for results that no cache could hold.

An ordinary store first reads its line, which is a third of a copy's traffic. But where a load has
brought the line in anyway, or only a part of it is written, the ordinary store is quicker.
"""

from collections.abc import Iterator, Sequence

from pumice.semantics.ssa import Node, Op, Space
from pumice.translate.cpu.analysis.addresses import is_direct
from pumice.translate.cpu.memory.accesses import GROUP_BITS, Accesses, is_full
from pumice.translate.cpu.memory.prefetch import LINE
from pumice.translate.cpu.memory.strided import dense_bits
from pumice.translate.llvm import Typed

_BESIDE = 1 << 16  # a load within this of a store is taken to be of the same array
_MOST_LOADS = 12  # that are compared


def global_accesses(nodes: Sequence[Node], op: Op) -> list[Node]:
    return [node for node in nodes if node.op is op and node.detail.space is Space.GLOBAL]


def fills_lines(accesses: Accesses, store: Node) -> bool:
    """If its address is aligned."""
    if not (is_direct(store) and is_full(store.args[0])):
        return False
    size = store.detail.size
    bits = dense_bits(accesses.address(store)[1], size)
    return bits >= GROUP_BITS and (size << bits) % LINE == 0


def conditions(
    accesses: Accesses, stores: Sequence[Node], loads: Sequence[Node]
) -> Iterator[Typed]:
    """That all stores are aligned, and that the first updates nothing in place."""
    ir, offsets = accesses.frame.ir, list[Typed | int]()
    for store in stores:
        start, strides = accesses.address(store)
        offsets += accesses.scalar(start), *strides[dense_bits(strides, store.detail.size) :]
    first = together = accesses.scalar(accesses.address(stores[0])[0])
    for offset in dict.fromkeys(offsets):
        together = ir.op("or", together, offset)
    yield ir.op("icmp eq", ir.op("and", together, LINE - 1), 0)
    origins = dict.fromkeys(accesses.origin(load)[0] for load in loads if load.varying)
    for origin in [*origins][:_MOST_LOADS]:
        distance = ir.op("sub", accesses.scalar(origin), first)
        yield ir.op("icmp ugt", ir.op("add", distance, _BESIDE), 2 * _BESIDE)
