import pytest

from pumice.semantics.graph import Graph
from pumice.semantics.ssa import Op, Type
from pumice.translate.cpu.analysis.ordering import in_best_order


def outer_products(side, steps):
    """The nodes in a card's order, a step of every sum in turn, and the sums."""
    graph, nodes = Graph(), []

    def given(*name):
        return graph.intern(Op.OPERAND, Type.F32, (), name)

    sums = {(i, j): given("c", i, j) for i in range(side) for j in range(side)}
    for k in range(steps):
        for i, j in sums:
            sums[i, j] = graph.make(
                Op.FMA, Type.F32, given("a", i, k), given("b", k, j), sums[i, j]
            )
            nodes.append(sums[i, j])
    return nodes, set(sums.values())


@pytest.mark.parametrize("registers", [16, 32])
def test_more_sums_than_registers_are_finished_a_few_at_a_time(registers):
    nodes, sums = outer_products(side=8, steps=8)
    ordered = in_best_order(nodes, sums, registers)
    assert sorted(map(nodes.index, ordered)) == list(range(len(nodes)))
    assert not any(set(node.args) & set(ordered[n:]) for n, node in enumerate(ordered))
    assert len(sums & set(ordered[: len(nodes) // 2])) == len(sums) // 2


def test_sums_that_fit_keep_their_order():
    nodes, sums = outer_products(side=3, steps=32)
    assert in_best_order(nodes, sums, 16) == nodes
