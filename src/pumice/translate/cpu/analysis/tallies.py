"""Counting a block's runs in compiled code, as `tally_block` in `native/wave/wave.c` does."""

from ctypes import sizeof

from pumice.native.tallies import BlockTally
from pumice.semantics.ssa import Exit, Node, Op, Type
from pumice.semantics.values import U64, Value, select
from pumice.translate.evaluation import Evaluation
from pumice.translate.flow import Block


def tally(evaluation: Evaluation, block: Block, first_exec: Node, fields: tuple[str, ...]) -> None:
    """After the block's last instruction."""
    graph = evaluation.graph
    before, after = (Value(graph, each).to(U64) for each in (first_exec, evaluation.exec()))
    if block.exit is Exit.BRANCH and evaluation.condition:
        after = select(Value(graph, evaluation.condition), 0, after)
    amounts = {
        "waves": before.like(1),
        "lanes": before.apply(Op.CTPOP),
        "diverted": (before & ~after).apply(Op.CTPOP),
        "splits": ((before & ~after).ne(0) & (before & after).ne(0)).to(U64),
    }
    may_be_more = {"diverted": block.writes_exec or block.exit is Exit.BRANCH}
    may_be_more["splits"] = block.writes_exec
    for name in fields:
        if may_be_more.get(name, True):
            offset = block.index * sizeof(BlockTally) + getattr(BlockTally, name).offset
            graph.make(Op.TALLY, Type.VOID, amounts[name].node, detail=offset)
